"""Having the workers look into every part of a table."""

from dataclasses import dataclass

from ..spec.jobs import TableJob
from ..storage.store import Store
from ..table.inference import Hints
from ..table.schema import Schema, reconcile
from ..table.shares import Part, Piece, divide
from ..table.sources.base import open_table
from ..table.sources.listing import no_rows
from ..table.survey import Survey
from .pool import WorkerPool
from .worker import Worker

_LEAST_BYTES, _PARTS_PER_WORKER = 4 << 20, 32


@dataclass(frozen=True)
class SurveyedTable:
    parts: list[Part]
    rows: list[int]  # of each part
    schema: Schema

    def shares(self, count: int, stripes: int = 1) -> list[list[Piece]]:
        return divide(self.parts, self.rows, count, stripes)


def survey(pool: WorkerPool, job: TableJob, name: str, store: Store, hints: Hints) -> SurveyedTable:
    """The job's table of that name. Raises if it has no rows."""
    source, files = job.tables[name], job.inventories[name].files
    table = open_table(store, source, job.settings)

    def attempt() -> Survey:
        whole, count = Survey(), len(pool)
        runs = [parts[len(parts) * rank // count : len(parts) * (rank + 1) // count] for rank in range(count)]
        for found in pool.each(_survey, runs, name):
            whole.merge(found)
        return whole

    size = max(sum(file.size for file in files) // (_PARTS_PER_WORKER * len(pool)), _LEAST_BYTES)
    uncut = set(files) if len(pool) == 1 else set()
    while True:
        parts = [
            one for part in table.parts(files) for one in ([part] if part.file in uncut else table.cut(part, size))
        ]
        if not (whole := pool.with_recovery(attempt)).uncut:
            break
        uncut |= whole.uncut
    if not any(whole.rows):
        raise no_rows(store)
    return SurveyedTable(parts, whole.rows, reconcile(whole, files, source, job.settings, hints))


def _survey(worker: Worker, parts: list[Part], name: str) -> Survey:
    return worker.tables[name].survey(parts)
