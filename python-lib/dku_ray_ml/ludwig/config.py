"""Reading the user's Ludwig config, and refusing what cannot be honoured."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from ..errors import Problems, SettingsError, suggest
from ..spec.ludwig import LudwigSettings

Config = dict[str, Any]
Feature = dict[str, Any]

CONFIG = LudwigSettings.title("config")
SIDES = ("input_features", "output_features")
_OUTPUT_TYPES = ("number", "binary", "category", "sequence", "text", "set", "vector", "timeseries")
_TYPES = {"input_features": (*_OUTPUT_TYPES, "bag", "date", "h3"), "output_features": _OUTPUT_TYPES}
_MAPPINGS = ("combiner", "trainer", "preprocessing", "defaults")
_SECTIONS = ("model_type", *SIDES, *_MAPPINGS, "backend", "ludwig_version")
_SECRET = re.compile(r"(\w+_)?(auth|hf|access|api)_token|token|credentials|\w*(secret|password|api_key)\w*", re.I)
_USES_NEIGHBOURS = "would make a row's prediction depend on the rows around it"
_RESAMPLES = "would drop or repeat rows. Do that in an earlier recipe"
# By key, the reason why no value of it can be honoured.
_REFUSED = {
    "trust_remote_code": "runs a stranger's code",
    "split": "would replace the hold-out, which the other settings or a validation dataset decide",
    **dict.fromkeys(("sample_size", "oversample_minority", "undersample_majority"), _RESAMPLES),
    **dict.fromkeys(("window_size", "prompt"), _USES_NEIGHBOURS),
    "datetime_format": "is not used: dates are read as in the train recipe",
    **dict.fromkeys(("calibration", "model_soup", "cache_encoder_embeddings"), "is not supported"),
}


def user_config(settings: LudwigSettings) -> Config:
    """The parsed YAML, with a `column` for each feature. Raises for every fault that shows without the data."""
    try:
        config = yaml.safe_load(settings.config) or {}
    except yaml.YAMLError as error:
        raise SettingsError(f"{CONFIG} is not YAML: {' '.join(str(error).split())}. Correct it.") from error
    if not isinstance(config, dict):
        raise SettingsError(f"{CONFIG} must be a mapping, with keys such as input_features and trainer.")
    problems = Problems()
    for section, content in config.items():
        with problems.gather():
            _check_section(str(section), content)
    for key, value in _entries(config):
        if value and (reason := _reason_to_refuse(key, value)):
            problems.add(SettingsError(f"{CONFIG} has {key}, which {reason}. Remove it."))
    problems.raise_any()
    config = {section: content for section, content in config.items() if content and section != "backend"}
    for side in SIDES:
        config[side] = [
            feature | {"name": str(feature["name"]), "column": str(feature.get("column") or feature["name"])}
            for feature in config.get(side, [])
        ]
    for conflict in _conflicts(config, settings):
        problems.add(SettingsError(conflict))
    problems.raise_any()
    return config


def needs_one_worker(config: Config) -> bool:
    """Whether the trainer acts on each batch's own loss, which differs between workers."""
    trainer = config.get("trainer", {})
    optimizer = trainer.get("optimizer")
    is_lbfgs = isinstance(optimizer, dict) and optimizer.get("type") == "lbfgs"
    return is_lbfgs or trainer.get("loss_balancing") not in (None, "none")


def _entries(content: object, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each key with its value, at any level. The depth is limited, since YAML aliases can form a cycle."""
    if depth > 20:
        raise SettingsError(f"{CONFIG} is nested too deeply. Correct it.")
    for key, value in content.items() if isinstance(content, dict) else ():
        yield str(key), value
        if key != "class_weights":  # its keys are the user's classes
            yield from _entries(value, depth + 1)
    for item in content if isinstance(content, list) else ():
        yield from _entries(item, depth + 1)


def _reason_to_refuse(key: str, value: object) -> str:
    if _SECRET.fullmatch(key):
        return (
            "would be shown on the Ray dashboard and stored with the run (an environment variable on the nodes is not)"
        )
    if key in ("missing_value_strategy", "outlier_strategy") and value in ("ffill", "bfill"):
        return _USES_NEIGHBOURS
    if key == "sample_ratio" and value != 1:
        return _RESAMPLES
    if key == "loss" and isinstance(value, dict) and value.get("type") == "corn":
        return "is of the type corn, and so gives no probability for each class"
    return _REFUSED.get(key, "")


def _check_section(section: str, content: Any) -> None:
    if section not in _SECTIONS:
        raise SettingsError(f"{CONFIG} has '{section}', which cannot be honoured. {suggest(section, _SECTIONS)}")
    if section == "model_type" and content != "ecd":
        raise SettingsError(f"{CONFIG} has the model type {content}, and only ecd is supported. Remove it.")
    if section in SIDES and content:
        if not isinstance(content, list) or not all(isinstance(item, dict) and "name" in item for item in content):
            raise SettingsError(f"In {CONFIG}, {section} must be a list, each entry with a name. Correct it.")
        for feature in content:
            if (given := feature.get("type")) and given not in _TYPES[section]:
                raise SettingsError(
                    f"In {CONFIG}, '{feature['name']}' has the type {given}, which {section} cannot have here. "
                    f"{suggest(str(given), _TYPES[section])}"
                )
            if not isinstance(feature.get("preprocessing") or {}, dict):
                raise SettingsError(f"In {CONFIG}, the preprocessing of '{feature['name']}' must be a mapping.")
    if section in _MAPPINGS and not isinstance(content or {}, dict):
        raise SettingsError(f"In {CONFIG}, {section} must be a mapping. Correct it.")


def _conflicts(config: Config, settings: LudwigSettings) -> Iterator[str]:
    if not (settings.targets or config["output_features"]):
        yield f"{settings.title('targets')} is empty. Choose the columns to predict."
    if settings.epochs and config.get("trainer", {}).keys() & {"epochs", "train_steps"}:
        yield f"{settings.title('epochs')} and {CONFIG} both say how long to train. Clear one."
    if settings.workers > 1 and needs_one_worker(config):
        yield f"Workers cannot share lbfgs or loss_balancing. Remove it, or set {settings.title('workers')} to 1."
    on_inputs = _entries([config["input_features"], config.get("defaults")])
    if any(key.endswith("_strategy") and value == "drop_row" for key, value in on_inputs):
        yield f"{CONFIG} has drop_row, which would leave rows unscored. Remove it: missing values are marked."
    for feature in config["output_features"]:
        if feature.get("type") == "vector" and "softmax_cross_entropy" in str(feature.get("loss")):
            yield f"In {CONFIG}, the vector '{feature['name']}' has a loss that Ludwig fails to train. Remove the loss."
    if len({feature["column"] for feature in config["output_features"]}) < len(config["output_features"]):
        yield f"{CONFIG} has two output features for one column. Remove one."
