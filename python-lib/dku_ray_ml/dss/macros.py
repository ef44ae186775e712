"""The status and stop macros."""

from collections.abc import Mapping
from typing import Any

from ..errors import ClusterError, DssError, Problems, RayMlError, SettingsError
from ..launch.operations import status_of, stop
from ..launch.status import Status
from ..pages import render
from ..spec.checkup import STEPS, Finding, failed
from ..spec.cluster import Cluster
from ..spec.jobs import Owner
from ..spec.locations import Source
from ..spec.operations import StatusSettings, StopSettings
from ..spec.settings import RunSettings
from .calls import start_logging, this_node
from .forms import read_form, read_preset


def status_page(project: str, config: Mapping[str, Any]) -> str:
    problems = Problems()
    cluster, settings = read_preset(config, problems), read_form(StatusSettings, config, problems)
    findings: list[Finding] = []
    try:
        problems.raise_any()
        viewer = Owner(project=project, node=this_node(seconds=1.5))
        findings = _check_setup(cluster, settings, viewer) if settings.doctor else []
        status = status_of(cluster, settings, viewer)
    except (DssError, SettingsError) as error:
        status = Status(cluster.address, "unreachable", str(error))
    if settings.fail_if_unhealthy and status.verdict != "healthy":
        raise ClusterError(f"The cluster is {status.verdict}. {status.reason} {status.remedy}")
    if settings.fail_if_unhealthy and (faults := [one for one in findings if one["state"] == "failed"]):
        raise ClusterError("The setup check failed. " + " ".join(f"{one['detail']} {one['remedy']}" for one in faults))
    return render("status.html", status=status, findings=findings, steps=STEPS)


def _check_setup(cluster: Cluster, settings: StatusSettings, viewer: Owner) -> list[Finding]:
    from ..launch.doctor import check_up  # the plain page loads no pyarrow
    from ..launch.submission import log_event
    from .flow import Flow

    start_logging()
    flow, data, folder, refused = Flow(cluster), None, None, {}
    try:
        data = Source(location=flow.dataset("data", settings.dataset)[2]) if settings.dataset else None
    except RayMlError as error:
        refused["reading"] = failed("reading", error)
    try:
        folder = flow.managed_folder("folder", settings.folder)[2] if settings.folder else None
    except RayMlError as error:
        refused["writing"] = failed("writing", error)
    owner = viewer.model_copy(update={"recipe": "setup check"})
    findings = check_up(cluster, owner, data, folder, flow.providers, RunSettings().wait_seconds, log_event)
    return [refused.get(finding["name"], finding) for finding in findings]


def stop_page(project: str, config: Mapping[str, Any]) -> str:
    problems = Problems()
    cluster, settings = read_preset(config, problems), read_form(StopSettings, config, problems)
    problems.raise_any()
    return render("message.html", text=stop(cluster, settings.job.strip(), Owner(project=project, node=this_node())))
