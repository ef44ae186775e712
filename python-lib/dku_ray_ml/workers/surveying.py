"""Having the workers look into every part of a table."""

from ..storage.store import Store
from ..table.shares import Part
from ..table.sources.listing import no_rows
from ..table.survey import Survey
from .pool import WorkerPool
from .worker import Worker


def survey(pool: WorkerPool, name: str, parts: list[Part], store: Store) -> Survey:
    def attempt() -> Survey:
        whole, count = Survey(), len(pool)
        runs = [parts[len(parts) * rank // count : len(parts) * (rank + 1) // count] for rank in range(count)]
        for found in pool.each(_survey, runs, name):
            whole.merge(found)
        return whole

    whole = pool.with_recovery(attempt)
    if not any(whole.rows):
        raise no_rows(store)
    return whole


def _survey(worker: Worker, parts: list[Part], name: str) -> Survey:
    return worker.tables[name].survey(parts)
