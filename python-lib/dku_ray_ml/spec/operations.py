"""The settings of the macros and the scenario steps."""

from typing import Annotated, Literal

from pydantic import Field

from .fields import Form, Settings
from .settings import MAIN


class StatusSettings(Settings):
    this_project_only: Annotated[
        bool, Form(MAIN, "This project only", "Hide the jobs of other projects and tools.")
    ] = False
    state: Annotated[
        Literal["all", "pending", "running", "succeeded", "failed", "stopped"],
        Form(
            MAIN,
            "State",
            "Show only the jobs in this state.",
            choices=("All", "Pending", "Running", "Succeeded", "Failed", "Stopped"),
        ),
    ] = "all"
    job: Annotated[
        str, Form(MAIN, "Job id", "One of this project's jobs, to see its details and the end of its log.")
    ] = ""
    fail_if_unhealthy: Annotated[
        bool,
        Form(MAIN, "Fail unless healthy", "For scenarios: fail the step when the cluster is degraded or unreachable."),
    ] = False


class StopSettings(Settings):
    job: Annotated[str, Form(MAIN, "Job id", "As the recipe's log and the status macro show it.")] = ""

    def conflicts(self) -> list[str]:
        return [] if self.job.strip() else [f"{self.title('job')} is empty. Copy the id from the status macro."]


class WaitSettings(Settings):
    cpus: Annotated[
        int,
        Field(ge=0, le=100_000),
        Form(MAIN, "CPUs", "The cluster must have this many in all. 0: it need only answer."),
    ] = 0
    gpus: Annotated[int, Field(ge=0, le=10_000), Form(MAIN, "GPUs", "The cluster must have this many in all.")] = 0
    wait_seconds: Annotated[float, Field(gt=0), Form(MAIN, "Deadline (s)", "The step fails after this long.")] = 600


class CheckSettings(Settings):
    folder: Annotated[str, Form(MAIN, "Model folder", "The train recipe's output.", "MANAGED_FOLDER")] = ""
    thresholds: Annotated[
        dict[str, float],
        Form(MAIN, "Thresholds", "The worst value allowed for each metric, such as auc: 0.85 or logloss: 0.4."),
    ] = {}
    compare: Annotated[
        bool, Form(MAIN, "Compare with the model in use", "Both are measured on the new run's validation rows.")
    ] = True
    metric: Annotated[
        str, Form(MAIN, "Metric to compare", "Empty: the one that decided in training.", when=("compare", (True,)))
    ] = ""
    tolerance: Annotated[
        float,
        Field(ge=0),
        Form(
            MAIN,
            "Tolerance",
            "How much worse the new model may be, in the metric's own unit.",
            when=("compare", (True,)),
        ),
    ] = 0
    run: Annotated[
        str, Form("Rollback", "Run id", "An older run to put back in use, with no check. Empty: check the newest run.")
    ] = ""

    def conflicts(self) -> list[str]:
        return [] if self.folder else [f"{self.title('folder')} is empty. Choose the train recipe's output."]
