"""DSS form parameters, from the declared settings."""

import json
from typing import Any, get_origin

from dku_ray_ml.spec.fields import Settings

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
_ADVANCED: Json = {
    "name": "show_advanced",
    "type": "BOOLEAN",
    "label": "Show advanced settings",
    "description": "They apply whether shown or not.",
    "defaultValue": False,
}
_MORE: Json = _ADVANCED | {
    "name": "show_more",
    "label": "Show more settings",
    "description": "Columns, model, validation and publishing. They apply whether shown or not.",
    "visibilityCondition": "model.effort != 'manual'",
}


def parameters(settings: type[Settings], column_role: str = "", mandatory: tuple[str, ...] = ()) -> list[Json]:
    form_parameters: list[Json] = []
    section, forms = "", settings.forms()
    switch: list[str] = []  # the condition under which this section is shown
    for name in settings.ordered_names():
        if not forms[name].in_dss:
            continue
        if forms[name].section != section:
            if forms[name].section.startswith("Advanced") and not section.startswith("Advanced"):
                form_parameters += [{"type": "SEPARATOR", "label": "Advanced"}, _ADVANCED]
                switch = ["model.show_advanced"]
            elif not section and "effort" in forms:  # an effort chooses the rest, unless it is manual
                form_parameters.append(_MORE)
                switch = ["(model.show_more || model.effort == 'manual')"]
            section = forms[name].section
            heading = section.removeprefix("Advanced: ")
            form_parameters.append({"type": "SEPARATOR", "label": heading[0].upper() + heading[1:]} | _shown_if(switch))
        parameter = _parameter(settings, name) | _shown_if(switch + _conditions(settings, name))
        if parameter["type"].startswith("COLUMN"):
            parameter["columnRole"] = column_role
        form_parameters.append(parameter | {"mandatory": name in mandatory})
    return form_parameters


def _parameter(settings: type[Settings], name: str) -> Json:
    form, field, choices = settings.forms()[name], settings.model_fields[name], settings.choices(name)
    kind: Any = get_origin(field.annotation) or field.annotation
    default = field.default
    if field.annotation == bool | None:  # a box cannot be left unset
        choices, default = ("auto", "true", "false"), "auto"
    widget = form.widget or ("SELECT" if choices else _WIDGETS[kind])
    parameter: Json = {"name": name, "type": widget, "label": form.label, "description": form.help}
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
