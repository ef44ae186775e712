"""A script's output dataset, which ends up with this run's files or with the earlier ones, never both."""

import threading
import time
from contextlib import suppress

from ..channel.events import say, warn
from ..errors import DataError, JobError, NotFoundError, Problems, StorageError
from ..spec.jobs import FlowItem, ScriptJob, item_key
from ..spec.locations import Entry
from ..spec.settings import JobSettings
from ..storage.credentials import Keyring
from ..storage.s3 import S3Store
from ..table.listing import hive_values, is_hidden
from ..table.reader import Table
from ..table.roles import check_usable
from ..table.schema import reconcile

# Ray Data names its files anew at each run, so ours are known only as those that appear while we hold this lease.
LEASE = ".ray-ml-writer"
_BEAT_SECONDS, _LAPSE_SECONDS = 10, 45


class Output:
    def __init__(self, job: ScriptJob, item: FlowItem, keyring: Keyring) -> None:
        self._job, self._name, self._source = job, item.name, item.source
        self._store = S3Store(item.source.location, item_key(item.name, True), keyring)
        self._prefix = f"{item.source.location.url}/".removeprefix("s3://").partition("/")[2]
        self._is_over = threading.Event()
        self._beating = threading.Thread(target=self._beat, daemon=True)
        self.is_accepted = False

    def __enter__(self) -> "Output":
        self._await_lease()
        self._renew_lease()
        self._earlier = self._versions()
        self._beating.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_over.set()
        self._beating.join()
        try:
            if not self._holds_lease():
                raise StorageError("Another run has taken it over.")
            now, known = self._versions(), {entry.path for entry, _ in self._earlier}
            stale = now & self._earlier if self.is_accepted else {one for one in now if one[0].path not in known}
            self._store.delete([entry.path for entry, _ in stale])
            self._store.delete([LEASE])
        except StorageError as error:
            text = f"The output '{self._name}' may hold the files of two runs. {error} Build it again before using it."
            if self.is_accepted:
                raise StorageError(text) from None
            warn(text)

    def schema(self) -> list[tuple[str, str, str]]:
        """Name, kind and Arrow type of each column. Raises if DSS could not read what was written."""
        files = sorted(
            entry for entry, _ in self._versions() - self._earlier if entry.size and not is_hidden(entry.path)
        )
        if not files:
            raise DataError(
                f"The script wrote no data file to the output '{self._name}', which keeps its earlier rows. Write "
                "below "
                "its `path`, or remove it from the recipe's outputs."
            )
        survey = Table(self._store, self._source.model_copy(update={"schema_kinds": {}}), JobSettings()).survey(files)
        for name in {name for file in files for name in hive_values(file.path)} - survey.columns.keys():
            raise DataError(
                f"In the output '{self._name}', '{name}' is only in folder names, where DSS would not read it. Write "
                "without partition columns."
            )
        schema, problems = reconcile(survey, files, self._source, JobSettings(), {}), Problems()
        check_usable(schema, schema.columns, [], problems)
        problems.raise_any()
        return [
            (name, column.kind, str(column.types[0]) if len(column.types) == 1 else "")
            for name, column in schema.columns.items()
        ]

    def _await_lease(self) -> None:
        """A job whose submitter was killed goes on writing for some minutes."""
        started = changed = time.monotonic()
        if seen := self._lease():
            say(f"Waiting for job {seen.split()[0]} to stop writing to '{self._name}'")
        while seen and time.monotonic() - changed < _LAPSE_SECONDS:
            time.sleep(_BEAT_SECONDS / 5)
            if (lease := self._lease()) != seen:
                seen, changed = lease, time.monotonic()
                if lease and changed - started > self._job.settings.wait_seconds:
                    raise JobError(f"Job {lease.split()[0]} still writes to '{self._name}'. Stop it, or run later.")

    def _lease(self) -> str:
        """Listed first, as AWS refuses a confined role a missing key, which would look like an expiry."""
        with suppress(NotFoundError):
            if next(self._store.dated(self._prefix + LEASE), None):
                return self._store.read(LEASE).decode(errors="replace").strip()
        return ""

    def _holds_lease(self) -> bool:
        return self._lease().startswith(f"{self._job.name} ")

    def _renew_lease(self) -> None:
        self._store.write(LEASE, f"{self._job.name} {time.time()}".encode())

    def _beat(self) -> None:
        while not self._is_over.wait(_BEAT_SECONDS):
            with suppress(StorageError):
                if self._holds_lease():
                    self._renew_lease()

    def _versions(self) -> set[tuple[Entry, object]]:
        """With the time, as a file that is written again with the same bytes keeps its ETag."""
        return {version for version in self._store.dated(self._prefix) if version[0].path != LEASE}
