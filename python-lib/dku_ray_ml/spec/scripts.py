"""The settings of the script recipe, and of the Ludwig recipe, which is a script of ours."""

from .fields import section
from .requirements import for_cluster
from .settings import EXCLUDED, FEATURES, HOLD_OUT, MAIN, RESOURCES, RunSettings

PACKAGES, NETWORK = section("Which packages does it need?"), section("How is the network trained?")
LIBRARY = section("Which library folders are sent?", switch="show_library")


class ScriptSettings(RunSettings):
    script: str = MAIN(
        "Script", "In the project library: a file such as python/train.py, or a package with __main__.py.", ""
    )
    arguments: list[str] = MAIN(
        "Arguments", "One to an entry, passed as typed. The Ray dashboard can show them: no secrets.", []
    )
    code_env: str = PACKAGES(
        "Code env", "Its packages are installed on the cluster. Empty: none.", "", widget="CODE_ENV"
    )
    packages: str = PACKAGES(
        "Package list", "pip requirements, one to a line, in place of a code env or beside it.", "", widget="TEXTAREA"
    )
    library_folders: list[str] = LIBRARY(
        "Library folders to send", "Beside the script's own folder or package. Empty: all of python/.", []
    )

    def conflicts(self) -> list[str]:
        empty = [] if self.script.strip() else [f"{self.title('script')} is empty. Name a file of the project library."]
        return empty + [
            f"{self.title('packages')} has a line that the cluster cannot be given: {line}. Correct or remove it."
            for line in for_cluster(self.packages).unusable
        ]


class LudwigSettings(RunSettings):
    targets: list[str] = MAIN("Targets", "The columns to predict, all with one model.", [], widget="COLUMNS")
    features: list[str] = MAIN(*FEATURES, [], widget="COLUMNS")
    exclude: list[str] = MAIN(*EXCLUDED, [], widget="COLUMNS")
    epochs: int = NETWORK("Epochs", "Most passes over the rows. 0: the config's, else 100, stopping early.", 0, ge=0)
    config: str = NETWORK(
        "Ludwig config",
        "YAML. Its features keep the types and options that it gives. Empty: types are inferred.",
        "",
        widget="TEXTAREA",
    )
    seed: int = NETWORK("Seed", "Decides the hold-out and the network's first weights.", 0, ge=0, lt=2**31)
    validation_fraction: float = HOLD_OUT(
        "Hold-out share", "Rows kept aside to measure the model when there is no validation dataset.", 0.1, gt=0, lt=1
    )
    cpus_per_worker: int = RESOURCES(
        "CPUs for training", "Of the one worker that trains. Reading needs one more.", 1, ge=1
    )
    gpus_per_worker: int = RESOURCES("GPUs for training", "1 trains on a GPU.", 0, ge=0, le=1)

    @property
    def gpus(self) -> int:
        return self.gpus_per_worker
