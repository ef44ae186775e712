"""Having the workers look into every part of a table."""

from ..spec.locations import Entry
from ..table.shares import Part
from ..table.sources.base import TableSource
from ..table.sources.listing import no_rows
from ..table.survey import Survey
from .pool import WorkerPool
from .worker import Worker

_LEAST_BYTES, _PARTS_PER_WORKER = 4 << 20, 32


def survey(pool: WorkerPool, name: str, table: TableSource, files: list[Entry]) -> tuple[list[Part], Survey]:
    """The parts to share out, and what they hold."""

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
        raise no_rows(table.store)
    return parts, whole


def _survey(worker: Worker, parts: list[Part], name: str) -> Survey:
    return worker.tables[name].survey(parts)
