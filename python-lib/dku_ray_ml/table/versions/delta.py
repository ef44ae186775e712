"""A Delta table, through `deltalake`.

The library reads a copy of the log. So it never sees a credential, and our client, which renews them, does the I/O.
"""

import base64
import posixpath
import re
import string
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable, __version__
from deltalake.exceptions import DeltaError
from packaging.version import Version

from ...columns.arrays import flat
from ...errors import DataError, listed
from ...spec.locations import DeleteFile, Source, TableVersion
from ...storage.store import Store
from ..sources.listing import listed_entries
from .columns import PROBLEM, column, packed, values_as_text, with_fields
from .deletion_vectors import FRAME_BYTES
from .files import plain_url

_LOG = "_delta_log"
_NUMBERED = re.compile(rf"{_LOG}/(\d{{20}})\.(json|checkpoint\.[^/]+)")
_UNDERSTOOD = {
    *("timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "columnMapping", "deletionVectors"),
    *(feature + stage for feature in ("typeWidening", "variantType", "variantShredding") for stage in ("", "-preview")),
}
# Z85 is base 85 with another alphabet. Python reads it by itself only from 3.13.
_LETTERS = string.ascii_lowercase, string.ascii_uppercase
_FROM_Z85 = str.maketrans(
    string.digits + "".join(_LETTERS) + ".-:+=^!/*?&<>()[]{}@%$#",
    string.digits + "".join(reversed(_LETTERS)) + "!#$%&()*+-;<=>?@^_`{|}~",
)
_UUID_CHARACTERS = 20  # in Z85


def pinned(store: Store, source: Source, wanted: str) -> Source:
    log = store.paths(_LOG)
    numbers = {path: int(found[1]) for path in log if (found := _NUMBERED.fullmatch(path))}
    version = int(wanted) if wanted else max(numbers.values(), default=0)
    if version not in numbers.values():
        have = f"from {min(numbers.values())} to {max(numbers.values())}" if numbers else "none"
        raise DataError(
            f"The Delta table {store.url()} has no version {version}, or its log was cleaned or vacuumed. The versions "
            f"in its log are {have}."
        )
    # The newest checkpoint may still be being written, so the one before it is copied too.
    checkpoints = sorted({number for path, number in numbers.items() if ".checkpoint." in path and number <= version})
    first = checkpoints[-2] if len(checkpoints) > 1 else 0
    needed = [
        path for path in log if first <= numbers.get(path, -1) <= version or path.startswith(f"{_LOG}/_sidecars/")
    ]
    with tempfile.TemporaryDirectory(prefix="ray-ml-") as folder:
        Path(folder, _LOG, "_sidecars").mkdir(parents=True)
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(lambda path: Path(folder, path).write_bytes(store.read(path)), needed))
        try:
            return _described(DeltaTable(folder, version), store, source)
        except (DeltaError, OSError) as error:
            cause = str(error).splitlines()[0].replace(f"file://{folder}", folder).replace(folder, store.url())
            raise DataError(
                f"Version {version} of the Delta table {store.url()} cannot be read ({cause}). If its log was cleaned "
                "or vacuumed, choose a later version."
            ) from error


def _described(table: DeltaTable, store: Store, source: Source) -> Source:
    url, actions = store.url(), pa.table(table.get_add_actions())
    if unknown := set(table.protocol().reader_features or ()) - _UNDERSTOOD:
        raise DataError(
            f"The Delta table {url} uses {listed(sorted(unknown))}, which cannot be read. Copy it to Parquet."
        )
    if "deletionVectors" in (table.protocol().reader_features or ()) and Version(__version__) < Version("1.7"):
        raise DataError(  # an older library lists the files as if no row were deleted
            f"The Delta table {url} may have deletion vectors, which deltalake {__version__} does not report. Install "
            "deltalake 1.7, on Python 3.11 or later."
        )
    columns = _columns(table)
    version = TableVersion(format="Delta", id=str(table.version()), columns=packed(columns))
    if not len(actions):
        return Source(location=source.location, paths=[], version=version)
    paths = [_relative(path, url) for path in actions["path"].to_pylist()]
    if len(set(paths)) < len(paths):
        raise DataError(f"The Delta table {url} lists one file twice. Rewrite its data files.")
    values: dict[str, dict[str, str | None]] = {path: {} for path in paths}
    for name in table.metadata().partition_columns:
        for path, text in zip(paths, values_as_text(flat(actions["partition"]).field(name)), strict=True):
            values[path][name] = text
    described = actions["deletion_vector"].to_pylist() if "deletion_vector" in actions.column_names else []
    vectors = {path: vector for path, vector in zip(paths, described, strict=False) if vector and vector["storageType"]}
    return Source(
        location=source.location,
        paths=paths,
        dimension_values=values,
        version=version,
        delete_files=_delete_files(list(vectors.values()), store, version),
        deletes={path: [index] for index, path in enumerate(vectors)},
    )


def _columns(table: DeltaTable) -> list[pa.Field]:
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none")

    def described(field: pa.Field) -> pa.Field:
        known = {key.decode(): value.decode() for key, value in (field.metadata or {}).items()}
        stored = field.name if mapping == "none" else known.get("delta.columnMapping.physicalName", field.name)
        id = mapping == "id" and known.get("delta.columnMapping.id")
        return column(field.name, with_fields(field.type, described), id, [stored])

    columns = []
    for field, declared in zip(pa.schema(table.schema().to_arrow()), table.schema().fields, strict=True):
        columns.append(one := described(field))
        if re.search(r'"(type|elementType|keyType|valueType)": ?"variant"', declared.to_json()):
            problem = f"Column '{field.name}' holds variants, which cannot be read. Store it as JSON text."
            columns[-1] = one.with_metadata(one.metadata | {PROBLEM: problem})
    return columns


def _relative(path: str, url: str) -> str:
    """A path in the log is a URI, which may be absolute."""
    if not re.match(r"/|\w+:/", path):
        return unquote(path)
    if not (absolute := plain_url(unquote(path))).startswith(f"{url}/"):
        raise DataError(f"The Delta table {url} is a shallow clone: {absolute} lies outside it. Make a deep clone.")
    return absolute.removeprefix(f"{url}/")


def _delete_files(vectors: list[dict[str, Any]], store: Store, version: TableVersion) -> list[DeleteFile]:
    paths = [_vector_path(vector, store.url()) for vector in vectors]
    entries, found = listed_entries(store, [path for path in paths if path], version), []
    for vector, path in zip(vectors, paths, strict=True):
        start, size = vector["offset"] or 0, vector["sizeInBytes"]
        if path:
            found.append(DeleteFile("vector", entries[path], (start, start + size + FRAME_BYTES)))
        else:
            inline = _from_z85(vector["pathOrInlineDv"])[:size]
            found.append(DeleteFile("vector", None, inline=base64.b64encode(inline).decode()))
    return found


def _vector_path(vector: dict[str, Any], url: str) -> str:
    """Empty for one that the log itself holds."""
    kind, text = vector["storageType"], vector["pathOrInlineDv"]
    if kind == "u":  # a folder's name, if any, and then a UUID
        folder, id = text[:-_UUID_CHARACTERS], uuid.UUID(bytes=_from_z85(text[-_UUID_CHARACTERS:]))
        return posixpath.join(folder, f"deletion_vector_{id}.bin")
    return _relative(text, url) if kind == "p" else ""


def _from_z85(text: str) -> bytes:
    return base64.b85decode(text.translate(_FROM_Z85))
