"""From what a DSS form hands over to validated settings."""

from collections.abc import Mapping
from typing import Any, TypeVar

from ..errors import Problems, SettingsError
from ..spec.cluster import Cluster
from ..spec.fields import Settings
from .clusters import with_project_kubeconfig

Chosen = TypeVar("Chosen", bound=Settings)


def read_form(kind: type[Chosen], config: Mapping[str, Any], problems: Problems, **given: object) -> Chosen:
    """Fields that are hidden keep stale values, and every field arrives whether the user set it or not."""
    forms, fields = kind.forms(), kind.model_fields

    def is_shown(name: str) -> bool:
        when = forms[name].when
        if not when:
            return True
        value = config.get(when[0])
        return is_shown(when[0]) and (fields[when[0]].default if value in (None, "") else value) in when[1]

    values = {}
    for name, value in config.items():
        if name in forms and is_shown(name):
            if isinstance(value, list) and isinstance(fields[name].default, dict):
                value = {pair.get("from", ""): pair.get("to", "") for pair in value}
            if isinstance(value, dict):
                value = {key: item for key, item in value.items() if key}
            if value not in ("", [], fields[name].default):
                values[name] = value
    return kind.read(values | given, problems)


def read_preset(config: Mapping[str, Any], problems: Problems) -> Cluster:
    preset = config.get("cluster") or {}
    preset = preset.get("inlinedConfig") or preset
    if not (str(preset.get("address") or "").strip() or preset.get("kubernetes")):
        problems.add(
            SettingsError(
                "No Ray cluster is chosen. Pick a 'Ray cluster' preset that has an address or starts Ray on "
                "Kubernetes; an administrator adds presets in the plugin's settings."
            )
        )
    cluster = read_form(Cluster, preset, problems)
    with problems.gather():
        return with_project_kubeconfig(cluster)
    return cluster.model_copy(update={"kubernetes": False})  # so that no other cluster is looked at
