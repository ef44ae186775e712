"""The settings of the script recipe, and of the Ludwig recipe, which is a script of ours."""

from typing import Annotated

from pydantic import Field

from .fields import Form
from .requirements import for_cluster
from .settings import MAIN, MODEL, RESOURCES, VALIDATION, Excluded, Features, RunSettings

PACKAGES = "Packages"


class ScriptSettings(RunSettings):
    script: Annotated[
        str,
        Form(MAIN, "Script", "In the project library: a file such as python/train.py, or a package with __main__.py."),
    ] = ""
    arguments: Annotated[
        list[str],
        Form(MAIN, "Arguments", "One to an entry, passed as typed. The Ray dashboard can show them: no secrets."),
    ] = []
    code_env: Annotated[
        str, Form(PACKAGES, "Code env", "Its packages are installed on the cluster. Empty: none.", "CODE_ENV")
    ] = ""
    packages: Annotated[
        str,
        Form(
            PACKAGES,
            "Package list",
            "pip requirements, one to a line, in place of a code env or beside it.",
            "TEXTAREA",
        ),
    ] = ""
    library_folders: Annotated[
        list[str],
        Form(
            "Advanced: library",
            "Library folders to send",
            "Beside the script's own folder or package. Empty: all of python/.",
        ),
    ] = []

    def conflicts(self) -> list[str]:
        empty = [] if self.script.strip() else [f"{self.title('script')} is empty. Name a file of the project library."]
        return empty + [
            f"{self.title('packages')} has a line that the cluster cannot be given: {line}. Correct or remove it."
            for line in for_cluster(self.packages).unusable
        ]


class LudwigSettings(RunSettings):
    targets: Annotated[list[str], Form(MAIN, "Targets", "The columns to predict, all with one model.", "COLUMNS")] = []
    features: Features = []
    exclude: Excluded = []
    epochs: Annotated[
        int, Field(ge=0), Form(MODEL, "Epochs", "Most passes over the rows. 0: the config's, else 100, stopping early.")
    ] = 0
    config: Annotated[
        str,
        Form(
            MODEL,
            "Ludwig config",
            "YAML. Its features keep the types and options that it gives. Empty: types are inferred.",
            "TEXTAREA",
        ),
    ] = ""
    seed: Annotated[
        int, Field(ge=0, lt=2**31), Form(MODEL, "Seed", "Decides the hold-out and the network's first weights.")
    ] = 0
    validation_fraction: Annotated[
        float,
        Field(gt=0, lt=1),
        Form(VALIDATION, "Hold-out share", "Rows kept aside to measure the model when there is no validation dataset."),
    ] = 0.1
    cpus_per_worker: Annotated[
        int, Field(ge=1), Form(RESOURCES, "CPUs for training", "Of the one worker that trains. Reading needs one more.")
    ] = 1
    gpus_per_worker: Annotated[int, Field(ge=0, le=1), Form(RESOURCES, "GPUs for training", "1 trains on a GPU.")] = 0

    @property
    def gpus(self) -> int:
        return self.gpus_per_worker
