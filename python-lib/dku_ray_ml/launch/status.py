"""Can I train now, and what happened to my job? Answered by a deadline, whatever the cluster does."""

import re
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ..errors import ClusterError, RayMlError, UnreachableError
from ..spec.jobs import Owner
from ..spec.operations import StatusSettings
from .dashboard import Dashboard, JobState
from .deadline import in_background
from .job_list import JobView, is_owned, job_id, view, with_log
from .load import Load, read_load

_SECONDS = 6.0
_JOBS_SHOWN, _LOGS_READ, _DEMANDS_SHOWN = 100, 25, 8
_RECENT_MINUTES = 30
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, OSError)
NodeState = dict[str, Any]  # as the state API gives it


@dataclass
class ClusterView:
    """One that a run started on Kubernetes."""

    name: str
    state: str
    job: str
    recipe: str
    user: str
    started: str
    detail: str = ""


@dataclass
class Status:
    address: str
    verdict: str = "healthy"
    reason: str = ""
    remedy: str = ""
    ray_version: str = ""
    nodes_alive: int | None = None
    nodes_dead: int | None = None
    resources: dict[str, dict[str, float | None]] = field(default_factory=dict)  # "used" and "total"
    waiting: list[str] = field(default_factory=list)
    jobs: list[JobView] = field(default_factory=list)
    jobs_matching: int = 0
    chosen: JobView | None = None
    notes: list[str] = field(default_factory=list)
    namespace: str = ""
    clusters: list[ClusterView] = field(default_factory=list)

    def degrade(self, reason: str, remedy: str) -> None:
        if self.verdict == "healthy":
            self.verdict, self.reason, self.remedy = "degraded", reason, remedy


def read_nodes(dashboard: Dashboard) -> list[NodeState]:
    try:
        return [
            dict(node)
            for node in dashboard.get("/api/v0/nodes", limit=10_000, detail="true")["data"]["result"]["result"]
        ]
    except _MALFORMED as error:
        raise UnreachableError(
            f"The Ray dashboard at {dashboard.address} does not list its nodes. Check the head node."
        ) from error


def total_of(resource: str, nodes: list[NodeState]) -> float:
    return float(sum(node["resources_total"].get(resource, 0) for node in nodes if node["state"] == "ALIVE"))


def unreachable(address: str, error: RayMlError) -> Status:
    return Status(address, "unreachable", error.cause, error.remedy)


def look(dashboard: Dashboard, settings: StatusSettings, viewer: Owner | None, seconds: float = _SECONDS) -> Status:
    """Never raises for what the cluster does."""
    deadline, status = time.monotonic() + seconds, Status(dashboard.address)
    dashboard.timeout = seconds
    version, nodes = in_background(dashboard.version), in_background(partial(read_nodes, dashboard))
    load, jobs = in_background(partial(read_load, dashboard)), in_background(partial(dashboard.get, "/api/jobs/"))
    try:
        status.ray_version = _awaited(version, deadline, dashboard)[:40]
    except ClusterError as error:
        return unreachable(dashboard.address, error)
    parts: list[tuple[str, Future[Any], Callable[[Any], None]]] = [
        ("nodes", nodes, partial(_add_nodes, status)),
        ("load", load, partial(_add_load, status)),
        ("jobs", jobs, partial(_list_jobs, status, settings, viewer)),
    ]
    for name, reply, use in parts:
        try:
            use(_awaited(reply, deadline, dashboard))
        except (RayMlError, *_MALFORMED):
            status.notes.append(f"The cluster did not report its {name}.")
            if name != "load":  # that comes from the autoscaler's monitor, which is optional
                status.degrade(
                    f"The dashboard answers, but did not report its {name} in time.",
                    "Check the load and memory of the head node.",
                )
    _add_logs(status, dashboard, deadline)
    if status.verdict == "healthy":
        has_cpus = status.resources["CPU"]["total"]
        status.reason = (
            "The cluster answers and takes jobs."
            if has_cpus
            else "The cluster takes jobs. It has no workers now; an autoscaler adds them when a job asks."
        )
    return status


def _awaited(reply: "Future[Any]", deadline: float, dashboard: Dashboard) -> Any:
    if not wait([reply], max(deadline - time.monotonic(), 0)).done:
        raise UnreachableError(
            f"The Ray dashboard at {dashboard.address} does not answer in time.",
            "Check the head node, and the network path to it.",
        )
    return reply.result()


def _add_nodes(status: Status, nodes: list[NodeState]) -> None:
    dead = [node for node in nodes if node["state"] != "ALIVE"]
    status.resources = {name: {"used": None, "total": total_of(name, nodes)} for name in ("CPU", "GPU", "memory")}
    status.nodes_alive, status.nodes_dead = len(nodes) - len(dead), len(dead)
    since = (time.time() - 60 * _RECENT_MINUTES) * 1000
    scaled_down = re.compile("Expected termination|idle")
    if lost := [
        node
        for node in dead
        if (node.get("end_time_ms") or since) >= since and not scaled_down.search(node.get("state_message") or "")
    ]:
        status.degrade(
            f"{len(lost)} node(s) died in the last {_RECENT_MINUTES} minutes, such as "
            f"{str(lost[0].get('node_ip'))[:60]}: {str(lost[0].get('state_message'))[:200]}",
            "Jobs can still run on the others. Check that node's memory and logs, or whether it was a spot instance.",
        )


def _add_load(status: Status, load: Load) -> None:
    if load.failure is None:
        status.notes.append("This cluster's autoscaler does not report its own health.")
    elif load.failure:
        status.degrade(
            f"The autoscaler has failed: {load.failure.strip()[-200:]}",
            "The cluster cannot grow. Read the autoscaler's log on the head node.",
        )
    for name, amounts in status.resources.items() if load.used else ():
        amounts["used"] = min(load.used.get(name, 0), amounts["total"] or 0)
    demands: Counter[str] = Counter()
    for bundle, count in load.waiting:
        demands[_bundle(bundle)] += count
    status.waiting = [f"{count:,} × {bundle}" for bundle, count in demands.most_common(_DEMANDS_SHOWN)]


def _bundle(amounts: Mapping[str, float]) -> str:
    parts = (
        f"{amount / 2**30:.1f} GB" if name == "memory" else f"{amount:g} {name[:40]}"
        for name, amount in sorted(amounts.items())
    )
    return ", ".join(parts)[:200]


def _list_jobs(status: Status, settings: StatusSettings, viewer: Owner | None, jobs: list[JobState]) -> None:
    matching = [
        job
        for job in jobs
        if settings.state in ("all", str(job.get("status")).lower())
        and (is_owned(job, viewer) or not settings.this_project_only)
    ]
    matching.sort(key=lambda job: job.get("start_time") or 0, reverse=True)
    status.jobs_matching = len(matching)
    status.jobs = [view(job, viewer, status.address) for job in matching[:_JOBS_SHOWN]]
    if wanted := settings.job.strip():
        status.chosen = next(
            (view(job, viewer, status.address) for job in jobs if job_id(job) == wanted and is_owned(job, viewer)), None
        )
        if not status.chosen:
            status.notes.append(
                f"This project has no job '{wanted[:120]}' on the cluster. Only its own jobs' details are shown."
            )


def _add_logs(status: Status, dashboard: Dashboard, deadline: float) -> None:
    wanted = [job for job in (status.chosen, *status.jobs) if job and job.is_own and job.state != "pending"]
    wanted = wanted[:_LOGS_READ]
    replies = [in_background(partial(with_log, job, dashboard)) for job in wanted]
    wait(replies, max(deadline - time.monotonic(), 0.5))
    for job, reply in zip(wanted, replies, strict=True):
        with suppress(RayMlError, *_MALFORMED):
            vars(job).update(vars(reply.result() if reply.done() else job))
