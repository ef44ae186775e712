"""The files of a table that a job writes, and what they may replace."""

import io
import re
from collections.abc import Iterable

import pyarrow as pa

from ..columns.values import kind_of
from ..errors import SettingsError, listed
from ..spec.jobs import WritingJob
from ..spec.locations import Dialect
from ..storage.store import Store
from ..table.dss_types import ARROW_TYPES, DATE_TYPES, dss_column, same_storage
from ..table.writers import write_csv, write_parquet

SUCCESS = "_SUCCESS"
EXTERNAL_REMEDY = "The dataset is external: write to a managed one, give it a folder of its own, or append to it."
_OURS = re.compile(rf"part-\d{{5,}}-\d{{8}}-\d{{6}}-\w+\.(snappy\.parquet|csv|csv\.gz)|{SUCCESS}")


def part_name(job: WritingJob, number: int) -> str:
    ending = "snappy.parquet" if not job.output_dialect else "csv.gz" if job.output_dialect.gzip else "csv"
    return f"part-{number:05d}-{job.id}.{ending}"


def check_output(job: WritingJob, store: Store) -> list[str]:
    """The files that the job would replace. Raises unless they are all its own to replace."""
    if job.appends:
        return []
    paths = [path for path in store.paths("") if not path.startswith(".")]
    if not job.owns_output and (foreign := [path or store.url() for path in paths if not _OURS.fullmatch(path)]):
        remedy = "Choose an empty folder." if job.declared_types is None else EXTERNAL_REMEDY
        raise SettingsError(
            f"{store.url()} holds files that ray-ml did not write ({listed(foreign, 3)}), and its content would be "
            f"replaced. {remedy}"
        )
    return paths


def write_part(
    dialect: Dialect | None, sink: io.RawIOBase, schema: pa.Schema, batches: Iterable[pa.Table], uses_int96: bool
) -> None:
    if dialect:
        write_csv(sink, schema, batches, dialect)
    else:
        write_parquet(sink, schema, batches, uses_int96)


def fitted_to_output(job: WritingJob, types: dict[str, pa.DataType], is_certain: bool) -> dict[str, pa.DataType]:
    """The columns in the order and the types of the rows that the output already has, if it has any."""
    if not job.kept_types:
        return types
    remedy = "Clear the output, or build it once without append mode."
    if new := [name for name in types if name not in job.kept_types]:
        raise SettingsError(f"The rows to append have the column(s) {listed(new)}, which the output has not. {remedy}")
    fitted = {}
    for name, kept in job.kept_types.items():
        ours = types.get(name)
        if ours is None and kept in ("array", "map", "object") and not job.output_dialect:
            raise SettingsError(f"The rows to append lack the output's nested column '{name}'. {remedy}")
        if ours is None or not is_certain:
            fitted[name] = (ARROW_TYPES | DATE_TYPES).get(kept, pa.string())
        elif kept in ((own := dss_column(name, ours)["type"]), *same_storage(own, job.output_dialect is not None)):
            fitted[name] = ours
        elif (own, kept) == ("dateonly", "date"):
            fitted[name] = pa.timestamp("ms", "UTC")
        elif _can_hold(kept, ours):
            fitted[name] = ARROW_TYPES[kept]
        else:
            raise SettingsError(f"Column '{name}' is {own} in the rows to append, but {kept} in the output. {remedy}")
    return fitted


def _can_hold(kept: str, kind: pa.DataType) -> bool:
    """A cast between these keeps each value, or fails."""
    if kept == "string":
        return not pa.types.is_nested(kind)
    return kept in ARROW_TYPES and kept not in ("boolean", "float") and kind_of(kind) in ("integer", "float")
