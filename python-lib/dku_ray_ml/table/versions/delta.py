"""A Delta table, through `deltalake`.

The library reads a copy of the log. So it never sees a credential, and our client, which renews them, does the I/O.
"""

import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError

from ...errors import DataError, listed
from ...spec.locations import Source, TableVersion
from ...storage.store import Store
from .columns import column, packed

_LOG = "_delta_log"
_NUMBERED = re.compile(rf"{_LOG}/(\d{{20}})\.(json|checkpoint\.[^/]+)")
_UNDERSTOOD = {
    "timestampNtz",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "columnMapping",
    "deletionVectors",
    "typeWidening",
}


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
            return _described(DeltaTable(folder, version), store.url(), source)
        except (DeltaError, OSError) as error:
            cause = str(error).splitlines()[0].replace(f"file://{folder}", folder).replace(folder, store.url())
            raise DataError(
                f"Version {version} of the Delta table {store.url()} cannot be read ({cause}). If its log was cleaned "
                "or vacuumed, choose a later version."
            ) from error


def _described(table: DeltaTable, url: str, source: Source) -> Source:
    features, actions = set(table.protocol().reader_features or ()), pa.table(table.get_add_actions())
    if unknown := features - _UNDERSTOOD:
        raise DataError(
            f"The Delta table {url} uses {listed(sorted(unknown))}, which cannot be read. Copy it to Parquet."
        )
    if "deletionVectors" in features and _has_deletion_vectors(actions):
        raise DataError(
            f"The Delta table {url} has deletion vectors, which cannot be read.",
            "Apply them first, with REORG TABLE ... APPLY (PURGE), or copy the table to Parquet.",
        )
    mapping, columns = table.metadata().configuration.get("delta.columnMapping.mode", "none"), []
    for field in pa.schema(table.schema().to_arrow()):
        known = {key.decode(): value.decode() for key, value in (field.metadata or {}).items()}
        stored = field.name if mapping == "none" else known["delta.columnMapping.physicalName"]
        columns.append(column(field.name, field.type, mapping == "id" and known["delta.columnMapping.id"], [stored]))
    paths = [unquote(path) for path in actions["path"].to_pylist()] if len(actions) else []
    if outside := [path for path in paths if re.match(r"/|\w+:/", path)]:
        raise DataError(f"The Delta table {url} is a shallow clone: {outside[0]} lies outside it. Make a deep clone.")
    values: dict[str, dict[str, str | None]] = {path: {} for path in paths}
    for name in table.metadata().partition_columns if paths else []:
        parts = actions["partition"].combine_chunks().field(name).cast(pa.string())
        for path, value in zip(paths, parts.to_pylist(), strict=True):
            values[path][name] = value
    version = TableVersion(format="Delta", id=str(table.version()), columns=packed(columns))
    return Source(location=source.location, paths=paths, dimension_values=values, version=version)


def _has_deletion_vectors(actions: pa.Table) -> bool:
    """A release of the library that does not tell is taken to have some."""
    if "deletion_vector" not in actions.column_names:
        return len(actions) > 0
    return any(vector and any(vector.values()) for vector in actions["deletion_vector"].to_pylist())
