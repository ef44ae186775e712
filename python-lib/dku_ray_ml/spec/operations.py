"""The settings of the macros and the scenario steps."""

from typing import Literal

from .fields import Settings, section
from .settings import MAIN

ROLLBACK = section("Rollback")


class StatusSettings(Settings):
    this_project_only: bool = MAIN("This project only", "Hide the jobs of other projects and tools.", False)
    state: Literal["all", "pending", "running", "succeeded", "failed", "stopped"] = MAIN(
        "State",
        "Show only the jobs in this state.",
        "all",
        choices=("All", "Pending", "Running", "Succeeded", "Failed", "Stopped"),
    )
    job: str = MAIN("Job id", "One of this project's jobs, to see its details and the end of its log.", "")
    fail_if_unhealthy: bool = MAIN(
        "Fail unless healthy",
        "For scenarios: fail the step when the cluster is degraded or unreachable, or fails the setup check.",
        False,
    )
    doctor: bool = MAIN("Check the setup", "Run one small job that tries all that a training needs.", False)
    dataset: str = MAIN("Dataset to read", "Optional.", "", widget="DATASET", when=("doctor", (True,)))
    folder: str = MAIN(
        "Folder to write in", "Optional. Nothing stays there.", "", widget="MANAGED_FOLDER", when=("doctor", (True,))
    )


class StopSettings(Settings):
    job: str = MAIN("Job id", "As the recipe's log and the status macro show it.", "")

    def conflicts(self) -> list[str]:
        return [] if self.job.strip() else [f"{self.title('job')} is empty. Copy the id from the status macro."]


class WaitSettings(Settings):
    cpus: int = MAIN("CPUs", "The cluster must have this many in all. 0: it need only answer.", 0, ge=0, le=100_000)
    gpus: int = MAIN("GPUs", "The cluster must have this many in all.", 0, ge=0, le=10_000)
    wait_seconds: float = MAIN("Deadline (s)", "The step fails after this long.", 600, gt=0)


class FolderSettings(Settings):
    folder: str = MAIN("Model folder", "The train recipe's output.", "", widget="MANAGED_FOLDER")
    partition: str = MAIN("Partition", "For a folder with a model for each: its id, such as 2025-01-14|France.", "")

    def conflicts(self) -> list[str]:
        return [] if self.folder else [f"{self.title('folder')} is empty. Choose the train recipe's output."]


class CheckSettings(FolderSettings):
    thresholds: dict[str, float] = MAIN(
        "Thresholds", "The worst value allowed for each metric, such as auc: 0.85 or logloss: 0.4.", {}
    )
    compare: bool = MAIN(
        "Compare with the model in use", "Fail if the new run is clearly worse than the model in use.", True
    )
    metric: str = MAIN(
        "Metric to compare", "Empty: the one that training compared.", "", is_picked=True, when=("compare", (True,))
    )
    tolerance: float = MAIN(
        "Tolerance",
        "How much worse the new model may be, in the metric's own unit. 0: 2% of the error of the model in use.",
        0,
        when=("compare", (True,)),
        ge=0,
    )
    run: str = ROLLBACK(
        "Run id", "An older run to put back in use, with no check. Empty: check the newest run.", "", is_picked=True
    )


class RunsSettings(FolderSettings):
    run: str = MAIN("Run to put in use", "Its id, or previous. Empty: only show the runs.", "", is_picked=True)
    reason: str = MAIN("Why", "It is recorded with the change.", "")


class PublishSettings(Settings):
    run: str = MAIN("Run", "The id of the run to publish. Empty: the model in use.", "", is_picked=True)


class ServeSettings(Settings):
    model: str = MAIN("Model", "A model folder, whose model in use is served; or one run in it.", "", in_dss=False)
    role_arn: str = MAIN("Role", "An IAM role to assume for S3.", "", in_dss=False)
    replicas: int = MAIN("Replicas", "Processes that answer, each with one CPU.", 1, ge=1, in_dss=False)
    refresh_seconds: float = MAIN(
        "Refresh (s)", "How often a replica looks for another model in use.", 5, gt=0, in_dss=False
    )
    max_rows: int = MAIN("Rows per request", "A request with more gets status 413.", 10_000, ge=1, in_dss=False)
    max_megabytes: float = MAIN("Request size (MB)", "A larger request gets status 413.", 10, gt=0, in_dss=False)

    def conflicts(self) -> list[str]:
        return [] if self.model else ["No model is named. Add model=FOLDER to the command."]


class PredictSettings(Settings):
    """The query of a request to the Serve application."""

    explain: int = MAIN("Explain", "Reasons to give for each row.", 0, ge=0, le=1000)
    threshold: float | None = MAIN("Threshold", "For two classes. It replaces the run's.", None, gt=0, lt=1)
