"""The status and stop macros."""

from collections.abc import Mapping
from typing import Any

from ..errors import ClusterError, DssError, Problems, SettingsError
from ..launch.operations import status_of, stop
from ..launch.status import Status
from ..pages import render
from ..spec.jobs import Owner
from ..spec.operations import StatusSettings, StopSettings
from .calls import this_node
from .forms import read_form, read_preset


def status_page(project: str, config: Mapping[str, Any]) -> str:
    problems = Problems()
    cluster, settings = read_preset(config, problems), read_form(StatusSettings, config, problems)
    try:
        problems.raise_any()
        status = status_of(cluster, settings, Owner(project=project, node=this_node(seconds=1.5)))
    except (DssError, SettingsError) as error:
        status = Status(cluster.address, "unreachable", str(error))
    if settings.fail_if_unhealthy and status.verdict != "healthy":
        raise ClusterError(f"The cluster is {status.verdict}. {status.reason} {status.remedy}")
    return render("status.html", status=status)


def stop_page(project: str, config: Mapping[str, Any]) -> str:
    problems = Problems()
    cluster, settings = read_preset(config, problems), read_form(StopSettings, config, problems)
    problems.raise_any()
    return render("message.html", text=stop(cluster, settings.job.strip(), Owner(project=project, node=this_node())))
