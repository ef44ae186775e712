"""The settings of a Ludwig training."""

from typing import Any, Literal

from pydantic import field_validator

from .fields import section
from .settings import HOLD_OUT, MAIN, JobSettings, TrainSettings

NETWORK = section("How is the network trained?")


def _as_in_training(name: str) -> Any:
    return TrainSettings.model_fields[name]


class LudwigSettings(JobSettings):
    targets: list[str] = MAIN("Targets", "The columns to predict, all with one model.", [], widget="COLUMNS")
    features: list[str] = MAIN(
        "Features",
        "Columns to learn from. Empty: the config's input_features, or else all usable columns.",
        [],
        widget="COLUMNS",
    )
    exclude: list[str] = _as_in_training("exclude")

    epochs: int = NETWORK(
        "Epochs",
        "At most so many passes over the rows. 0: as the config says, or else 100. Training may stop early.",
        0,
        ge=0,
    )
    config: str = NETWORK(
        "Ludwig config",
        "Ludwig's YAML, for feature types, encoders and the trainer. What it does not set is inferred.",
        "",
        widget="TEXTAREA",
    )
    seed: int = NETWORK("Seed", "Decides the hold-out and the network's first weights.", 0, ge=0, lt=2**31)

    split: Literal["auto", "random"] = _as_in_training("split")
    time_column: str = _as_in_training("time_column")
    split_by: str = _as_in_training("split_by")
    validation_fraction: float = HOLD_OUT(
        "Hold-out share", "Rows kept aside to measure the model when there is no validation dataset.", 0.1, gt=0, lt=1
    )

    segments: list[str] = _as_in_training("segments")
    promote: Literal["auto", "always", "unless_worse", "after_check"] = _as_in_training("promote")
    keep_runs: int = _as_in_training("keep_runs")
    gpus_per_worker: int = _as_in_training("gpus_per_worker")
    resume: bool = _as_in_training("resume")

    @field_validator("config", mode="before")
    @classmethod
    def _as_yaml(cls, config: object) -> object:
        """In Python it may be a dict."""
        import yaml

        try:
            return yaml.safe_dump(config, sort_keys=False) if isinstance(config, dict) else config
        except yaml.YAMLError as error:
            raise ValueError("give only plain dicts, lists, strings and numbers") from error

    @property
    def gpus(self) -> int:
        return self.gpus_per_worker

    def as_train_settings(self, **changed: object) -> TrainSettings:
        """For the code that reads, splits and measures the rows of any training."""
        shared = self.model_dump(include=set(TrainSettings.model_fields))
        return _WithLudwigTitles.model_validate(shared | changed)


class _WithLudwigTitles(TrainSettings):
    @classmethod
    def title(cls, name: str) -> str:
        """A remedy must name a setting that a Ludwig training has. A column's type is set in the config."""
        return LudwigSettings.title(
            "targets" if name == "target" else name if name in LudwigSettings.model_fields else "config"
        )
