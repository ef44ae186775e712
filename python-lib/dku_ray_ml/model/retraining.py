"""The settings with which to train again as a run was trained."""

from collections.abc import Mapping
from typing import Any

from ..spec.fields import Settings
from ..spec.ludwig import LudwigSettings
from ..spec.settings import TrainSettings
from .runs import Run

# The first would pin the old rows. Only the DSS recipe can honour the others.
_NOT_REPEATED = ("table_version", "insight", "saved_model", "saved_model_code_env")


def settings_of(run: Run, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Those that its user gave, and then the `overrides`. An empty override clears a setting.

    The others stay unset, since a given setting stays fixed where an effort would choose it.
    """
    kind = LudwigSettings if run.is_ludwig else TrainSettings
    settings = {name: value for name, value in _given(run, kind).items() if name not in _NOT_REPEATED}
    if overrides.get("target", settings.get("target")) != settings.get("target"):
        settings.pop("positive_class", None)
    for name, form in kind.forms().items():  # such as the quantile, once the loss is another
        if form.when and form.when[0] in overrides and overrides[form.when[0]] not in form.when[1]:
            settings.pop(name, None)
    return settings | {name: None if value in ("", [""]) else value for name, value in overrides.items()}


def _given(run: Run, kind: type[Settings]) -> dict[str, Any]:
    stored: dict[str, Any] = dict(run.record["settings"])
    if "given_settings" in run.record:
        return {name: stored[name] for name in run.record["given_settings"]}
    # An older run does not say which were given. Release 0.1 had only the effort manual.
    stored = stored if run.is_ludwig else {"effort": "manual"} | stored
    if stored.get("promote") == "always" and stored.get("validation_fraction"):  # the default of 0.1 and 0.2
        stored["promote"] = "unless_worse"
    fields = kind.model_fields
    return {name: value for name, value in stored.items() if name in fields and value != fields[name].default}
