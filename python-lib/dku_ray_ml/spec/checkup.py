"""The steps of a check of a cluster, and what each found."""

from typing import Literal, NamedTuple, TypedDict

from ..errors import RayMlError


class Step(NamedTuple):
    title: str
    remedy: str  # for a failure that brings none of its own


STEPS = {
    "dashboard": Step("Dashboard and token", "Check the preset's connection."),
    "versions": Step("Versions", "Give every node the same Python and the packages of cluster-requirements.txt."),
    "packages": Step("Packages", "Install cluster-requirements.txt on every node, or correct the pip options."),
    "channel": Step("Sealed channel", "Have any gateway before the dashboard allow PUT requests to /api/packages/."),
    "workers": Step("Workers", "See that the cluster has nodes with CPUs, or that its autoscaler can add them."),
    "reading": Step("Reading the data", "Check the connection's rights, and that this side and every node reach S3."),
    "writing": Step("Writing the folder", "Check the connection's rights, and that this side and every node reach S3."),
    "connections": Step("Connections between workers", "Allow all TCP between the worker nodes."),
    "disk": Step("Free disk", "Point the node's TMPDIR at a disk, not a tmpfs, of which over 15% stays free."),
    "gpus": Step("GPUs", "Check the GPU nodes' NVIDIA driver, and that their build of XGBoost suits it."),
}


class Finding(TypedDict):
    name: str  # of its step
    state: Literal["passed", "failed", "skipped"]
    detail: str
    remedy: str


def passed(name: str, detail: str) -> Finding:
    return {"name": name, "state": "passed", "detail": detail, "remedy": ""}


def skipped(name: str, detail: str) -> Finding:
    return {"name": name, "state": "skipped", "detail": detail, "remedy": ""}


def failed(name: str, error: RayMlError, where: str = "") -> Finding:
    detail = f"On {where}: {error.cause}" if where else error.cause
    return {"name": name, "state": "failed", "detail": detail, "remedy": error.remedy or STEPS[name].remedy}
