"""A project's clusters in a namespace: showing them, and stopping one's job."""

import time
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from ...errors import RayMlError, SettingsError, UnreachableError
from ...spec.cluster import Cluster
from ...spec.jobs import Owner
from ...spec.operations import StatusSettings
from ..deadline import in_background, within
from ..status import ClusterView, Status, look, unreachable
from ..stopping import stop_job
from .api import Json, Namespace
from .ephemeral import cluster_of, dashboard_of, delete, stored_token
from .manifest import PREFIX, label_value, labels_of
from .readiness import ENDED, obstacle

_SECONDS, _CLUSTERS_SHOWN = 6.0, 25


def look_at_namespace(preset: Cluster, settings: StatusSettings, viewer: Owner | None) -> Status:
    """Never raises for what Kubernetes or a cluster does."""
    deadline = time.monotonic() + _SECONDS

    def listed() -> tuple[Namespace, list[Json]]:
        namespace = Namespace(preset, timeout=_SECONDS)
        return namespace, namespace.jobs(labels_of(viewer))

    late = UnreachableError("The Kubernetes API server does not answer in time.", "Check the network path to it.")
    try:
        namespace, jobs = within(_SECONDS, listed, late)
    except RayMlError as error:
        return unreachable("", error)
    jobs = sorted(jobs, key=lambda job: job["metadata"]["name"], reverse=True)[:_CLUSTERS_SHOWN]
    status = Status(namespace.server, namespace=namespace.name, clusters=[_view(job) for job in jobs])
    rights = in_background(namespace.check_rights)
    looks = [in_background(partial(_look_inside, namespace, job, settings, viewer, deadline)) for job in jobs]
    replies: list[Future[Any]] = [rights, *looks]
    wait(replies, max(deadline - time.monotonic(), 0) + 1)
    if rights.done() and isinstance(denial := rights.exception(), RayMlError):
        status.degrade(denial.cause, denial.remedy)
    for view, reply in zip(status.clusters, looks, strict=True):
        view.detail = "It did not answer in time."
        with suppress(RayMlError):
            view.detail, inside = reply.result() if reply.done() else (view.detail, None)
            if inside:  # the proxy's address is of no use to a browser
                status.jobs += [replace(job, link="") for job in inside.jobs]
                status.chosen = status.chosen or inside.chosen
    status.jobs_matching = len(status.jobs)
    if settings.job.strip() and not status.chosen:
        status.notes.append(f"No cluster of this project has job '{settings.job[:120]}'. A log goes with its cluster.")
    status.reason = status.reason or f"Kubernetes answers, and each run starts its own cluster in {namespace.name}."
    return status


def stop_in_namespace(preset: Cluster, name: str, viewer: Owner | None) -> str:
    namespace = Namespace(preset)
    if not (jobs := namespace.jobs(labels_of(viewer) | {f"{PREFIX}job": label_value(name)})):
        raise SettingsError(
            f"This project has no job '{name}' in namespace {namespace.name}. Copy the id from the list of jobs."
        )
    own_name, cluster = jobs[0]["metadata"]["name"], cluster_of(namespace, jobs[0])
    if cluster and jobs[0]["spec"].get("jobId"):
        with suppress(UnreachableError):
            ending = stop_job(dashboard_of(namespace, cluster, stored_token(namespace, own_name)), name, viewer)
            return f"{ending} Its cluster goes within a minute."
    delete(namespace, own_name)
    return f"The cluster of job {name} is deleted."


def _view(job: Json) -> ClusterView:
    metadata, notes = job["metadata"], job["metadata"].get("annotations") or {}
    created = datetime.fromisoformat(metadata["creationTimestamp"].replace("Z", "+00:00"))
    state = "deleting" if metadata.get("deletionTimestamp") else (job.get("status") or {}).get("jobDeploymentStatus")
    return ClusterView(
        name=metadata["name"],
        state=(state or "new").lower(),
        job=metadata["labels"].get(f"{PREFIX}job", ""),
        recipe=notes.get(f"{PREFIX}recipe", "")[:120],
        user=notes.get(f"{PREFIX}user", "")[:120],
        started=f"{created:%Y-%m-%d %H:%M:%S}",
    )


def _look_inside(
    namespace: Namespace, job: Json, settings: StatusSettings, viewer: Owner | None, deadline: float
) -> tuple[str, Status | None]:
    status, cluster = job.get("status") or {}, cluster_of(namespace, job)
    if status.get("jobDeploymentStatus") in ENDED:
        outcome = status.get("reason") or str(status.get("jobStatus")).lower()
        return f"It ended ({outcome}), and its cluster {'is being removed' if cluster else 'is gone'}.", None
    if found := obstacle(namespace, job, cluster):
        return f"Not ready: {found.reason}.", None
    dashboard = dashboard_of(namespace, cluster, stored_token(namespace, job["metadata"]["name"]))
    inside = look(dashboard, settings, viewer, max(deadline - time.monotonic(), 0.1))
    if inside.verdict != "healthy":
        return inside.reason, inside
    cpus, gpus = (inside.resources[name]["total"] for name in ("CPU", "GPU"))
    return (
        f"Ray {inside.ray_version} on {inside.nodes_alive} node(s), with {cpus:g} CPU(s) and {gpus:g} GPU(s).",
        inside,
    )
