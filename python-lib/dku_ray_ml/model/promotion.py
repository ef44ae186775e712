"""Whether a new run goes in use at once, as `promote` asks."""

from collections.abc import Mapping
from typing import NamedTuple

from ..errors import ModelError, NotFoundError, listed
from ..spec.ludwig import LudwigSettings
from ..spec.settings import JobSettings, TrainSettings
from ..storage.store import Folder
from .comparison import compare_with_in_use
from .documents import RunMetrics, held_out
from .runs import Run, id_in_use

_ONLY_MEASURE = ("folds", "segments")


class Promotion(NamedTuple):
    is_promoted: bool
    is_held_back: bool  # the comparison went against it
    reason: str


def decide_promotion(settings: TrainSettings | LudwigSettings, metrics: RunMetrics, folder: Folder) -> Promotion:
    in_use = id_in_use(folder)
    if settings.promote == "after_check":
        found = compare_with_in_use(metrics, in_use) if in_use else None
        reason = f"It is not put in use until it passes the check. {found.reason if found else ''}".strip()
        return Promotion(False, bool(found and not found.is_acceptable), reason)
    if not in_use:
        return Promotion(True, False, "It is put in use, since no other model is in use.")
    replaces = f"It is put in use in place of {in_use}"
    if settings.promote == "always":
        return Promotion(True, False, f"{replaces}, since {settings.title('promote')} is always.")
    if settings.promote == "auto" and (changed := _changed_settings(settings, Run(folder, in_use))):
        return Promotion(True, False, f"{replaces}, since the setting(s) {listed(changed, 5)} changed.")
    if not held_out(metrics):
        return Promotion(True, False, f"{replaces}. With no validation rows, the two cannot be compared.")
    is_acceptable, reason = compare_with_in_use(metrics, in_use)
    if is_acceptable:
        return Promotion(True, False, f"{replaces}. {reason}")
    remedy = "To put it in use all the same, give its id to the macro 'Runs of a model', or to `dku-ray use`."
    return Promotion(False, True, f"It is held back, and {in_use} stays in use. {reason} {remedy}")


def _changed_settings(settings: JobSettings, run: Run) -> list[str]:
    """Those that shape the model. How the files are read does not, nor does what is only measured."""
    try:
        before: Mapping[str, object] = run.record["settings"]
    except (ModelError, NotFoundError):
        before = {}
    forms, now = settings.forms(), settings.model_dump(mode="json")
    shaping = [name for name in now if forms[name].affects_model and name not in (*JobSettings.forms(), *_ONLY_MEASURE)]
    return [name for name in shaping if _comparable(now[name]) != _comparable(before.get(name))]


def _comparable(value: object) -> object:
    """A form and a flag give a parameter as text, and the order of columns means nothing."""
    if isinstance(value, dict):
        return {name: str(item) for name, item in value.items()}
    return sorted(value) if isinstance(value, list) else value
