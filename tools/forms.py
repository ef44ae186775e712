"""DSS form parameters, from the declared settings. In a condition, `model` is the form's values in JavaScript."""

import json
from itertools import groupby
from typing import Any, get_origin

from dku_ray_ml.spec.fields import Form, Settings

Json = dict[str, Any]

CLUSTER: Json = {
    "name": "cluster",
    "type": "PRESET",
    "parameterSetId": "ray-cluster",
    "label": "Ray cluster",
    "description": "A preset that an administrator has set up.",
    "mandatory": True,
}
_WIDGETS = {int: "INT", float: "DOUBLE", bool: "BOOLEAN", str: "STRING", list: "STRINGS", dict: "MAP"}


def parameters(settings: type[Settings], column_role: str = "", mandatory: tuple[str, ...] = ()) -> list[Json]:
    """Section by section. `Form`, in spec/fields.py, has the options that decide how each setting is shown."""
    forms = settings.forms()
    shown = [name for name in settings.ordered_names() if forms[name].in_dss]
    form_parameters: list[Json] = []
    has_more_settings_heading = False
    for section, members in groupby(shown, key=lambda name: forms[name].section):
        names = list(members)
        first = forms[names[0]]
        if first.switch and not first.open_for and not has_more_settings_heading:
            form_parameters.append({"type": "SEPARATOR", "label": "More settings"})
            has_more_settings_heading = True
        if first.switch:
            form_parameters.append(_switch([forms[name] for name in names]))
        elif section:
            form_parameters.append({"type": "SEPARATOR", "label": section})
        for name in names:
            parameter = _parameter(settings, name) | _shown_if(
                _section_conditions(settings, name) + _conditions(settings, name)
            )
            if parameter["type"].startswith("COLUMN"):
                parameter["columnRole"] = column_role
            form_parameters.append(parameter | {"mandatory": name in mandatory})
    return form_parameters


def _switch(forms: list[Form]) -> Json:
    """The box that unfolds a section. It is labelled with the section's question."""
    first = forms[0]
    box: Json = {"name": first.switch, "type": "BOOLEAN", "label": first.section, "defaultValue": False}
    if first.open_for:
        setting, value = first.open_for
        help = f"A value that you change stays fixed. One left at its default is still chosen by the {setting}."
        return box | {"description": help} | _shown_if([f"model.{setting} != '{value}'"])
    return box | {"description": f"Shows: {'; '.join(form.label for form in forms)}. They apply whether shown or not."}


def _section_conditions(settings: type[Settings], name: str) -> list[str]:
    """A setting applies whether its section is open or not, so one that was changed stays in sight."""
    form, default = settings.forms()[name], _parameter(settings, name).get("defaultValue")
    if not form.switch:
        return []
    reasons = [f"model.{form.switch}"]
    if form.open_for:
        reasons.append(f"model.{form.open_for[0]} == '{form.open_for[1]}'")
    if default is not None:
        reasons.append(f"model.{name} != null && model.{name} != {json.dumps(default)}".replace('"', "'"))
    elif get_origin(settings.model_fields[name].annotation) is not dict:  # a condition cannot count a map's keys
        reasons.append(f"model.{name} && model.{name}.length")
    return [f"({' || '.join(reasons)})"]


def _parameter(settings: type[Settings], name: str) -> Json:
    form, field, choices = settings.forms()[name], settings.model_fields[name], settings.choices(name)
    kind: Any = get_origin(field.annotation) or field.annotation
    default = field.default
    if field.annotation == bool | None:  # a box cannot be left unset
        choices, default = ("auto", "true", "false"), "auto"
    widget = form.widget or ("SELECT" if choices else _WIDGETS[kind])
    parameter: Json = {"name": name, "type": widget, "label": form.label, "description": form.help}
    if form.is_picked:
        # DSS asks again only when a trigger changes, and not at every edit. A list starts with its own saved values.
        triggers = ["folder", "partition"] if name == "run" and "folder" in settings.model_fields else [name]
        parameter |= {"getChoicesFromPython": True, "triggerParameters": triggers}
        parameter["type"] = "MULTISELECT" if kind is list else "SELECT"
    if default not in (None, "", [], {}):
        parameter["defaultValue"] = str(default) if widget == "STRING" else default
    if choices:
        parameter["selectChoices"] = [
            {"value": v, "label": label} for v, label in zip(choices, form.choices, strict=True)
        ]
    for bound in field.metadata if widget == "INT" else []:
        parameter |= {
            key: getattr(bound, limit) for key, limit in (("minI", "ge"), ("maxI", "le")) if hasattr(bound, limit)
        }
    return parameter


def _conditions(settings: type[Settings], name: str) -> list[str]:
    if not (when := settings.forms()[name].when):
        return []
    # A form saved before a box was added has no value for it, which JavaScript does not take as equal to false.
    either = " || ".join(
        f"!model.{when[0]}" if value is False else f"model.{when[0]} == {json.dumps(value)}" for value in when[1]
    )
    return [*_conditions(settings, when[0]), f"({either})".replace('"', "'")]


def _shown_if(conditions: list[str]) -> Json:
    return {"visibilityCondition": " && ".join(conditions)} if conditions else {}
