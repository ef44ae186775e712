"""What a cluster has in use and what waits for room, from either of Ray's autoscalers."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ..errors import RayMlError
from .dashboard import Dashboard

_USAGE = re.compile(r"^ ([\d.]+)([KMGT]i)?B?/\S+ (CPU|GPU|memory)\b", re.MULTILINE)
_NODE_TYPES = re.compile(r"^ \d+ (\S+)$", re.MULTILINE)
_UNITS = {"": 1, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


@dataclass(frozen=True)
class Load:
    used: dict[str, float]
    waiting: list[tuple[Mapping[str, float], int]]  # bundles, and how many of each
    failure: str | None  # of the autoscaler; None if it does not tell


def read_load(dashboard: Dashboard) -> Load:
    data = dashboard.get("/api/cluster_status")["data"]
    if not data.get("clusterStatus") and not data.get("autoscalingError"):
        return _from_text(dashboard)
    report = (data.get("clusterStatus") or {}).get("loadMetricsReport", {"usage": {}})
    waiting = [*report.get("resourceDemand", []), *report.get("requestDemand", [])]
    for group, groups in report.get("pgDemand", []):
        waiting += [(bundle, count * groups) for bundle, count in group["bundles"]]
    used = {name: float(amounts[0]) for name, amounts in report["usage"].items()}
    return Load(used, waiting, str(data.get("autoscalingError") or ""))


def autoscales(dashboard: Dashboard) -> bool:
    """Without an autoscaler, Ray gives each node a type that is named after its id."""
    with suppress(RayMlError, LookupError, TypeError):
        types = _NODE_TYPES.findall(_text(dashboard).partition("Pending:")[0])
        return any(not re.fullmatch(r"node_[\da-f]{56}", name) for name in types)
    return False


def _text(dashboard: Dashboard) -> str:
    return str(dashboard.get("/api/cluster_status", format=1)["data"]["clusterStatus"])


def _from_text(dashboard: Dashboard) -> Load:
    """The second autoscaler gives only the text of `ray status`."""
    text = _text(dashboard)
    if not (used := {name: float(amount) * _UNITS[unit] for amount, unit, name in _USAGE.findall(text)}):
        raise LookupError("no load")
    pending: dict[str, Any] = {"filter_keys": "state", "filter_predicates": "=", "filter_values": "PENDING"}
    groups = dashboard.get("/api/v0/placement_groups", detail="true", **pending)["data"]["result"]["result"]
    return Load(used, [(bundle["unit_resources"], 1) for group in groups for bundle in group["bundles"]], None)
