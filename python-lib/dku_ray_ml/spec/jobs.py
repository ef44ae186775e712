"""The documents that cross from a submitter to the cluster."""

import secrets
import socket
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from .cluster import Ceilings
from .fields import Record
from .forecast import ForecastSettings
from .locations import Dialect, Entry, Location, Source
from .ludwig import LudwigSettings
from .scripts import ScriptSettings
from .settings import EvaluateSettings, JobSettings, RunSettings, ScoreSettings, TrainSettings

SomeJob = TypeVar("SomeJob", bound="Job")
ID_PATTERN = r"\d{8}-\d{6}-[0-9a-f]{9}"
REPORT_FOLDER = "output-report"  # the name of a forecast's second output
VERSIONED_TABLES = ("train", "data", "history")  # those that the setting table_version applies to


def new_id() -> str:
    """A unique id that sorts by time."""
    now = datetime.now(timezone.utc)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03d}{secrets.token_hex(3)}"


def time_of(id: str) -> datetime:
    """When the job with this id was started."""
    return datetime.strptime(id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=timezone.utc)


class Owner(Record):
    """Who submitted a job. Design and automation nodes share project keys, hence `node`."""

    project: str = ""
    recipe: str = ""
    user: str = ""
    node: str = ""


class Inventory(Record):
    """A table's files, and its size as estimated from a sample of them."""

    files: list[Entry]
    rows: int
    columns: int
    is_parquet: bool = False


class Job(Record):
    kind: str
    id: str = Field(default_factory=new_id)
    owner: Owner = Owner()
    ceilings: Ceilings = Ceilings()
    host: str = Field(default_factory=socket.gethostname)
    settings: RunSettings
    inventories: dict[str, Inventory] = {}  # empty when the submitter has no credentials to list with
    autoscales: bool = False  # as far as the dashboard tells
    in_driver: bool = False  # the driver is given a CPU, and is the only worker

    @property
    def locations(self) -> dict[str, Location]:
        """Each location that the job touches, under the name that its credentials have."""
        return {}

    def with_tables(self: SomeJob, changed: Mapping[str, Source]) -> SomeJob:
        """With these in place of its tables of the same names."""
        if sources := getattr(self, "sources", None):
            return self.model_copy(update={"sources": {**sources, **changed}})
        return self.model_copy(update=changed)

    @property
    def least_asked(self) -> tuple[int, int]:
        """Workers, and the CPUs of each."""
        return 0, 0

    @property
    def name(self) -> str:
        """The job's id on the cluster."""
        return f"ray-ml-{self.kind}-{self.id}"

    @property
    def age_seconds(self) -> float:
        """Since the submitter made it, if the two clocks agree."""
        return (datetime.now(timezone.utc) - time_of(self.id)).total_seconds()

    @property
    def timeout_message(self) -> str:
        is_own = self.time_limit_seconds == 60 * self.settings.timeout_minutes
        setting = self.settings.title("timeout_minutes") if is_own else "the preset's max_minutes"
        return (
            f"The job was stopped at its time limit of {self.time_limit_seconds / 60:g} min. Raise {setting}, or give "
            "it more resources."
        )

    @property
    def time_limit_seconds(self) -> float:
        limits = (self.settings.timeout_minutes, self.ceilings.max_minutes)
        return 60 * min((limit for limit in limits if limit), default=float("inf"))


class TableJob(Job):
    """One whose work our own workers do."""

    settings: JobSettings
    applies_ludwig: bool = False  # its model is a Ludwig run, as far as the submitter could see

    @property
    def tables(self) -> dict[str, Source]:
        """Those that its workers read."""
        return {}

    @property
    def least_asked(self) -> tuple[int, int]:
        return max(self.settings.workers, 1), max(self.settings.cpus_per_worker, 1)


class TrainingJob(Job):
    """One that adds a run to a model folder."""

    sources: dict[str, Source]  # "train", and perhaps "validation"
    output: Location

    @property
    def locations(self) -> dict[str, Location]:
        return {**{name: source.location for name, source in self.sources.items()}, "output": self.output}


class TrainJob(TableJob, TrainingJob):
    kind: Literal["train"] = "train"
    settings: TrainSettings

    @property
    def tables(self) -> dict[str, Source]:
        return self.sources


class WritingJob(TableJob):
    """One whose output is a table."""

    output: Location
    output_dialect: Dialect | None = None  # None: Parquet
    declared_types: dict[str, str] | None = None  # the input's, as DSS names them; None outside DSS
    owns_output: bool = False  # all that lies there is the job's to replace
    appends: bool = False
    kept_types: dict[str, str] = {}  # of the rows that it appends to


class ScoreJob(WritingJob):
    kind: Literal["score"] = "score"
    settings: ScoreSettings
    model: Location
    data: Source
    output_file: str = ""  # set: it writes only this CSV file, in the folder `output`

    def with_one_file(self) -> "ScoreJob":
        """With `output` as the path of a CSV file. The byte order mark tells Excel that it is UTF-8."""
        folder, _, name = self.output.url.rpartition("/")
        dialect = Dialect(separator=",", encoding="utf-8-sig", is_for_spreadsheets=True)
        output = self.output.model_copy(update={"url": folder or "/"})
        return self.model_copy(update={"output": output, "output_file": name, "output_dialect": dialect})

    @property
    def parts_folder(self) -> str:
        """Where the parts of `output_file` lie until they are joined."""
        return f".parts-{self.id}"

    @property
    def locations(self) -> dict[str, Location]:
        return {"model": self.model, "data": self.data.location, "output": self.output}

    @property
    def tables(self) -> dict[str, Source]:
        return {"data": self.data}


class EvaluateJob(TableJob):
    kind: Literal["evaluate"] = "evaluate"
    settings: EvaluateSettings
    model: Location
    sources: dict[str, Source]  # "data", and perhaps "reference"
    output: Location | None  # for the report

    @property
    def locations(self) -> dict[str, Location]:
        tables = {name: source.location for name, source in self.sources.items()}
        return {"model": self.model, **tables, **({"output": self.output} if self.output else {})}

    @property
    def tables(self) -> dict[str, Source]:
        return self.sources


class ForecastJob(WritingJob):
    kind: Literal["forecast"] = "forecast"
    settings: ForecastSettings
    sources: dict[str, Source]  # "history", and perhaps "future"
    report: Location | None

    @property
    def locations(self) -> dict[str, Location]:
        tables = {name: source.location for name, source in self.sources.items()}
        return {**tables, "output": self.output, **({REPORT_FOLDER: self.report} if self.report else {})}

    @property
    def tables(self) -> dict[str, Source]:
        return self.sources


class DoctorJob(TableJob):
    """Tries on the nodes all that a training needs of them."""

    kind: Literal["doctor"] = "doctor"
    data: Source | None = None
    folder: Location | None = None
    submitter: str  # its versions, in words

    @property
    def locations(self) -> dict[str, Location]:
        return ({"data": self.data.location} if self.data else {}) | ({"folder": self.folder} if self.folder else {})


class ReserveJob(Job):
    """Asks for resources, so that an autoscaler adds them, and does nothing with them."""

    kind: Literal["reserve"] = "reserve"
    cpus: int
    gpus: int


class FlowItem(Record):
    """An input or output of a script."""

    name: str
    is_output: bool
    format: str  # a dataset's, as DSS names it; empty for a folder
    source: Source
    root: Location | None = None  # set if the output holds files to keep: the script then writes in a new folder of it
    appends: bool = False
    kept_types: dict[str, str] = {}  # of the rows that it appends to
    partitions: list[str] = []  # of an input folder, those that DSS asks for


class ScriptJob(Job):
    kind: Literal["script"] = "script"
    settings: ScriptSettings
    entry: str  # the file to run, by its path in the library
    requirements: list[str]
    items: list[FlowItem]

    @property
    def locations(self) -> dict[str, Location]:
        return {item_key(item.name, item.is_output): item.root or item.source.location for item in self.items}


def item_key(name: str, is_output: bool) -> str:
    return f"{'output' if is_output else 'input'} {name}"


def is_output(key: str) -> bool:
    """Whether a job writes to the location of that name."""
    return key.startswith("output")


class LudwigJob(TableJob, TrainingJob):
    kind: Literal["ludwig"] = "ludwig"
    settings: LudwigSettings

    @property
    def tables(self) -> dict[str, Source]:
        return self.sources


AnyJob = Annotated[
    TrainJob | ScoreJob | EvaluateJob | DoctorJob | ReserveJob | ScriptJob | LudwigJob | ForecastJob,
    Field(discriminator="kind"),
]
