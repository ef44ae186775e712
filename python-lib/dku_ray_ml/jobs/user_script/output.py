"""A script's output dataset, which gets all of this run's files or none, and loses none that it must keep."""

import re
from contextlib import ExitStack

import pyarrow as pa

from ...channel.events import say, warn
from ...checks.output_files import EXTERNAL_REMEDY
from ...errors import DataError, JobError, Problems, SettingsError, StorageError, listed
from ...spec.jobs import FlowItem, ScriptJob, item_key
from ...spec.locations import Entry
from ...spec.settings import JobSettings
from ...storage.credentials import Keyring
from ...storage.lease import LOCK_PREFIX, WriteLock
from ...storage.s3.store import S3Store
from ...table.dss_types import DssColumn, dss_column
from ...table.roles import check_usable
from ...table.schema import Column, reconcile
from ...table.sources.base import open_table
from ...table.sources.listing import hive_values, is_hidden

_OUR_FOLDERS = re.compile(r"ray-ml-\d{8}-\d{6}-\w+/")
_OF_SEVERAL = {"integer": pa.int64(), "float": pa.float64(), "timestamp": pa.timestamp("us")}  # where files differ
_WIDER = {
    "tinyint": ("smallint", "int", "bigint"),
    "smallint": ("int", "bigint"),
    "int": ("bigint",),
    "float": ("double",),
    "date": ("datetimenotz",),
    "dateonly": ("date",),
}


class Output:
    def __init__(self, job: ScriptJob, item: FlowItem, keyring: Keyring) -> None:
        self._job, self._item, self._name, self._source = job, item, item.name, item.source
        root = item.root or item.source.location
        self._store = S3Store(root, item_key(item.name, True), keyring)
        self._prefix = f"{root.url}/".removeprefix("s3://").partition("/")[2]
        self._own_folder = f"{item.source.location.url}/".removeprefix(f"{root.url}/")
        self._lock, self._stack = WriteLock(self._store, job.name), ExitStack()
        self.is_accepted = False

    def __enter__(self) -> "Output":
        """Ray Data names its files anew at each run, so ours are known only as those that appear under our lock."""
        self._check_ownership()
        with ExitStack() as stack:
            # A job whose submitter was killed goes on writing for some minutes.
            stack.enter_context(self._lock.held(self._job.settings.wait_seconds, self._log_waiting))
            self._earlier = self._versions()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self._remove_other_run()

    def _log_waiting(self, writer: str) -> None:
        say(f"Waiting for job {writer} to stop writing to '{self._name}'")

    def _remove_other_run(self) -> None:
        """The earlier files after a success, and the new ones after a failure."""
        try:
            self._lock.check()
            now, known = self._versions(), {entry.path for entry, _ in self._earlier}
            if self.is_accepted:
                stale = [entry.path for entry, _ in now & self._earlier if self._replaces(entry.path)]
            else:
                stale = [entry.path for entry, _ in now if entry.path not in known and self._is_own(entry.path)]
            self._store.delete(stale)
        except (StorageError, JobError) as error:
            text = f"The output '{self._name}' may hold the files of two runs. {error} Build it again before using it."
            if self.is_accepted:
                raise StorageError(text) from error
            warn(text)

    def schema(self) -> list[DssColumn]:
        """As DSS takes it. Raises if DSS could not read what was written."""
        new = (entry for entry, _ in self._versions() - self._earlier if self._is_own(entry.path))
        files = sorted(entry for entry in new if entry.size and not is_hidden(entry.path))
        if not files:
            raise DataError(
                f"The script wrote no data file to the output '{self._name}', which keeps its earlier rows. Write "
                "below its `path`, or remove it from the recipe's outputs."
            )
        table = open_table(self._store, self._source.model_copy(update={"schema_kinds": {}}), JobSettings())
        survey = table.survey(table.parts(files))
        for name in {name for file in files for name in hive_values(file.path)} - survey.columns.keys():
            raise DataError(
                f"In the output '{self._name}', '{name}' is only in folder names, where DSS would not read it. Write "
                "without partition columns."
            )
        schema, problems = reconcile(survey, files, self._source, JobSettings()), Problems()
        check_usable(schema, schema.columns, [], problems)
        problems.raise_any()
        columns = [self._described(name, column) for name, column in schema.columns.items()]
        for column in columns if self._item.kept_types else []:
            name, own, kept = column["name"], column["type"], self._item.kept_types.get(column["name"], "absent")
            if kept not in (own, *_WIDER.get(own, ())) and (kept == "absent" or schema.columns[name].kind != "empty"):
                raise DataError(
                    f"Column '{name}' is {own} in the rows to append, but {kept} in the output '{self._name}', which "
                    "keeps its earlier rows. Write the same columns, or build it once without append mode."
                )
        return columns

    def _described(self, name: str, column: Column) -> DssColumn:
        kinds = column.types if len(column.types) == 1 else [_OF_SEVERAL.get(column.kind, column.types[0])]
        if pa.types.is_decimal(kinds[0]) or pa.types.is_time(kinds[0]) or pa.types.is_unsigned_integer(kinds[0]):
            warn(f"DSS has no type for '{name}' of '{self._name}' ({kinds[0]}), and may misread it. Cast it.")
        return dss_column(name, kinds[0])

    def _is_own(self, path: str) -> bool:
        return path.startswith(self._own_folder)

    def _replaces(self, path: str) -> bool:
        return not self._item.appends and (not self._item.root or bool(_OUR_FOLDERS.match(path)))

    def _check_ownership(self) -> None:
        if self._item.root and not self._item.appends:
            foreign = [path for path in self._store.paths("") if not (is_hidden(path) or self._replaces(path))]
            if foreign:
                raise SettingsError(
                    f"The output '{self._name}' holds files that this recipe is not known to have written "
                    f"({listed(foreign, 3)}), and its content would be replaced. {EXTERNAL_REMEDY}"
                )

    def _versions(self) -> set[tuple[Entry, object]]:
        """With the time, as a file that is written again with the same bytes keeps its ETag."""
        return {version for version in self._store.dated(self._prefix) if not version[0].path.startswith(LOCK_PREFIX)}
