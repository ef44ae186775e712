"""The files of a scored table, and what they may replace."""

import io
import re
from collections.abc import Iterable

import pyarrow as pa

from ..errors import SettingsError, listed
from ..spec.jobs import ScoreJob
from ..storage.store import Store
from ..table.writers import write_csv, write_parquet

SUCCESS = "_SUCCESS"
EXTERNAL_REMEDY = "The dataset is external: write to a managed one, give it a folder of its own, or append to it."
_OURS = re.compile(rf"part-\d{{5,}}-\d{{8}}-\d{{6}}-\w+\.(snappy\.parquet|csv|csv\.gz)|{SUCCESS}")


def part_name(job: ScoreJob, number: int) -> str:
    ending = "snappy.parquet" if not job.output_dialect else "csv.gz" if job.output_dialect.gzip else "csv"
    return f"part-{number:05d}-{job.id}.{ending}"


def check_output(job: ScoreJob, store: Store) -> list[str]:
    """The files that the job would replace. Raises unless they are all its own to replace."""
    if job.appends:
        return []
    paths = [path for path in store.paths("") if not path.startswith(".")]
    if not job.owns_output and (foreign := [path or store.url() for path in paths if not _OURS.fullmatch(path)]):
        remedy = "Choose an empty folder." if job.declared_types is None else EXTERNAL_REMEDY
        raise SettingsError(
            f"{store.url()} holds files that scoring did not write ({listed(foreign, 3)}), and its content would be "
            f"replaced. {remedy}"
        )
    return paths


def write_part(
    job: ScoreJob, sink: io.RawIOBase, schema: pa.Schema, batches: Iterable[pa.Table], has_int96: bool
) -> None:
    if job.output_dialect:
        write_csv(sink, schema, batches, job.output_dialect)
    else:
        write_parquet(sink, schema, batches, has_int96 or job.data.dialect is not None)
