"""What every kind of worker has."""

from collections.abc import Callable

import pyarrow as pa

from ..spec.jobs import TableJob
from ..spec.locations import Entry, Source
from ..storage.backends import open_store
from ..storage.credentials import Keyring
from ..table.sources.folder import Table
from ..table.survey import Survey


class Worker:
    def __init__(
        self, job: TableJob, sources: dict[str, Source], threads: int, keyring: Keyring, tick: Callable[[], None]
    ) -> None:
        pa.set_cpu_count(threads)
        self.threads, self.tick = threads, tick
        self.tables = {
            name: Table(open_store(name, source.location, keyring), source, job.settings, tick)
            for name, source in sources.items()
        }

    def survey(self, name: str, files: list[Entry]) -> Survey:
        return self.tables[name].survey(files)

    def rest(self) -> None:
        """Let go of the other workers."""
