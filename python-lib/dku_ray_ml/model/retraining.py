"""The settings with which to train again as a run was trained."""

from typing import Any

from ..spec.ludwig import LudwigSettings
from ..spec.settings import TrainSettings
from .runs import Run

# The first would pin the old rows. Only the DSS recipe can honour the others.
_NOT_REPEATED = ("table_version", "insight", "saved_model", "saved_model_code_env")


def settings_of(run: Run) -> dict[str, Any]:
    """Only those that its user gave, since a given setting stays fixed where an effort would choose it."""
    fields = (LudwigSettings if run.is_ludwig else TrainSettings).model_fields
    stored: dict[str, Any] = dict(run.record["settings"])
    if not run.is_ludwig:
        stored.setdefault("effort", "manual")  # all that release 0.1 had
    # Older runs do not say which were given.
    changed = [name for name in stored if name in fields and stored[name] != fields[name].default]
    return {name: stored[name] for name in run.record.get("given_settings", changed) if name not in _NOT_REPEATED}
