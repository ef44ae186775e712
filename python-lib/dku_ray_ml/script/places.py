"""A script's inputs and outputs."""

from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import Any

from ..errors import JobError, listed
from ..spec.jobs import FlowItem, ScriptJob, item_key
from ..spec.locations import Dialect
from .keyring import keyring_of


@dataclass(frozen=True)
class Place:
    """A dataset or a managed folder on S3. It holds no secret, so it can be passed to tasks and actors."""

    name: str
    url: str
    """`s3://bucket/prefix`. For a partitioned output, the partition that DSS asks for.

    For an output that is appended to or external, a new folder within it.
    """
    _item: FlowItem = field(repr=False)
    _job: str = field(repr=False)

    @property
    def path(self) -> str:
        """`bucket/prefix`, as `filesystem()` takes it."""
        return self.url.removeprefix("s3://")

    @property
    def bucket(self) -> str:
        return self.path.partition("/")[0]

    @property
    def prefix(self) -> str:
        return self.path.partition("/")[2]

    @property
    def format(self) -> str:
        """A dataset's, such as "parquet" or "csv". Empty for a folder."""
        return self._item.format

    @property
    def files(self) -> list[str]:
        """The files of an input dataset or of a partitioned input folder, as `filesystem()` takes them.

        Only those of the partitions that DSS asks for.
        """
        if self._item.is_output or self.format in ("delta", "iceberg") or self._item.source.paths is None:
            raise JobError(
                f"Only an input dataset of plain files, or a folder's partitions, have `files`. Read '{self.name}' "
                "from its `path`."
            )
        return [f"{self.path}/{path}".rstrip("/") for path in self._item.source.paths]

    @property
    def partitions(self) -> list[str]:
        """Of a partitioned input folder, the ids that DSS asks for. `filesystem()` lists only their files."""
        return self._item.partitions

    @property
    def columns(self) -> list[str]:
        """An input dataset's columns. DSS's CSV files usually have no header."""
        return list(self._item.source.schema_kinds or [])

    @property
    def csv(self) -> Dialect | None:
        """A CSV dataset's `separator`, `quote`, `escape`, `encoding`, `header` and `gzip`. None for all else."""
        return self._item.source.dialect

    def filesystem(self) -> Any:
        """A `pyarrow.fs.FileSystem`. It pickles without secrets, and renews its credentials."""
        from pyarrow.fs import PyFileSystem

        from ..storage.s3.filesystem import S3Handler

        source = self._item.source
        shown = frozenset(source.paths or []) if self.partitions else None
        return PyFileSystem(S3Handler(source.location, self._key, keyring_of(self._job), source.paths == [""], shown))

    def s3_client(self) -> Any:
        """A boto3 client that renews its credentials. None can be pickled: pass the place, and call this there."""
        from ..storage.s3.renewing_client import renewing_client

        return renewing_client(self._item.source.location, self._key, keyring_of(self._job))

    @property
    def _key(self) -> str:
        return item_key(self.name, self._item.is_output)


class _Places(dict[str, Place]):
    def __missing__(self, name: str) -> Place:
        raise KeyError(f"The recipe has no '{name}' on that side. It has {listed(self) or 'nothing'} there.")


def job_document() -> bytes:
    try:
        return (files("ray_ml_job") / "job.json").read_bytes()
    except ModuleNotFoundError as error:
        raise JobError(
            "Inputs and outputs exist only in a job. Run this with the recipe 'Run a script on Ray'."
        ) from error


@cache
def places(is_output: bool) -> dict[str, Place]:
    job = ScriptJob.model_validate_json(job_document())
    return _Places(
        (item.name, Place(item.name, item.source.location.url, item, job.name))
        for item in job.items
        if item.is_output == is_output
    )
