"""The objects of a run. A RayJob, not a bare RayCluster, as only that has deadlines which Kubernetes enforces."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from typing import Any

from ...errors import SettingsError
from ...spec.jobs import Job, Owner
from ...spec.kubernetes import KubernetesSettings, pod_template, ray_release
from ...workers.sizing import JOBS_SHARE
from .api import Json, quantity

PREFIX = "ray-ml/"
TOKEN_KEY, GPU = "auth_token", "nvidia.com/gpu"
_PORTS = {"gcs-server": 6379, "dashboard": 8265}
_SUBMIT_SECONDS = 600
_DISK = "ephemeral-storage"
_NOT_EVICTED = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}


def name_of(job: Job) -> str:
    """Of the RayJob and of the Secret. KubeRay takes 47 characters."""
    return f"ray-ml-{job.id}"


def label_value(text: str) -> str:
    """Texts that had to be changed stay apart through a hash."""
    tidy = re.sub(r"[^A-Za-z0-9_.-]+", "-", text).strip("_.-")
    if tidy == text and len(text) <= 63:
        return text
    return f"{tidy[:54]}-{hashlib.sha256(text.encode(errors='replace')).hexdigest()[:8]}".lstrip("-")


def labels_of(viewer: Owner | None) -> dict[str, str]:
    """Those that a project's objects have; with no viewer, those that all of ours have."""
    own = {"project": viewer.project, "node": viewer.node} if viewer else {}
    return {f"{PREFIX}managed": "true"} | {PREFIX + name: label_value(value) for name, value in own.items()}


def ray_job(job: Job, settings: KubernetesSettings, namespace: str) -> Json:
    labels = labels_of(job.owner) | {f"{PREFIX}recipe": label_value(job.owner.recipe), f"{PREFIX}job": job.name}
    lifetime, workers = math.ceil(3600 * settings.kube_lifetime_hours), settings.kube_workers
    before_running = settings.kube_start_seconds + job.settings.orphan_seconds + _SUBMIT_SECONDS
    head = _pod(settings, settings.kube_head_template, settings.kube_head_image, {"cpu": 1, "memory": "6Gi"}, labels)
    container = head["spec"]["containers"][0]
    named = {port.get("name") for port in container.get("ports") or []}
    # Once any port is listed, KubeRay gives the service only those.
    container["ports"] = [
        *(container.get("ports") or []),
        *({"name": name, "containerPort": port} for name, port in _PORTS.items() if name not in named),
    ]
    manifest = {
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {
            "name": name_of(job),
            "namespace": namespace,
            "labels": labels,
            "annotations": {PREFIX + name: value for name, value in job.owner.model_dump().items()},
        },
        "spec": {
            "submissionMode": "InteractiveMode",
            "activeDeadlineSeconds": lifetime,
            "preRunningDeadlineSeconds": min(math.ceil(before_running), lifetime),  # the only one that holds until then
            "shutdownAfterJobFinishes": True,
            "ttlSecondsAfterFinished": min(60, lifetime),  # for us to read the end of the log
            "rayClusterSpec": {
                "rayVersion": "{}.{}.0".format(*ray_release(settings.kube_head_image)),
                "authOptions": {"mode": "token", "secretName": name_of(job)},
                "headGroupSpec": {
                    "serviceType": "ClusterIP",
                    "rayStartParams": {"num-cpus": "0", "dashboard-host": "0.0.0.0", "disable-usage-stats": "true"},
                    "template": head,
                },
                "workerGroupSpecs": [
                    {
                        "groupName": "workers",
                        **dict.fromkeys(("replicas", "minReplicas", "maxReplicas"), workers),
                        # Or KubeRay offers jobs the whole limit, with no room for Ray itself.
                        "rayStartParams": {"memory": str(int(JOBS_SHARE * pod_size(settings)[2]))},
                        "template": _worker_pod(settings, labels),
                    }
                ],
            },
        },
    }
    return dict(json.loads(json.dumps(manifest, default=str)))  # YAML has dates


def pod_size(settings: KubernetesSettings) -> tuple[int, int, int]:
    """A worker pod's CPUs, GPUs and bytes of memory, which its template may set."""
    try:
        resources = _worker_pod(settings, {})["spec"]["containers"][0]["resources"]
        amounts = resources["requests"] | resources["limits"]
        return math.ceil(quantity(amounts["cpu"])), int(amounts.get(GPU, 0)), int(quantity(amounts["memory"]))
    except (ValueError, TypeError, KeyError) as error:
        raise SettingsError(
            f"The resources in {settings.title('kube_worker_template')} are malformed. Correct them."
        ) from error


def _worker_pod(settings: KubernetesSettings, labels: Mapping[str, str]) -> Json:
    size = {"cpu": settings.kube_worker_cpus, "memory": f"{round(1024 * settings.kube_worker_memory_gb)}Mi"}
    size |= {GPU: settings.kube_worker_gpus} if settings.kube_worker_gpus else {}
    image = settings.kube_worker_image or settings.kube_head_image
    return _pod(settings, settings.kube_worker_template, image, size, labels)


def token_secret(manifest: Json, cluster: Json, token: str) -> Json:
    """Owned by the RayCluster: a deadline removes that, and leaves the RayJob as a record."""
    owner = {
        "apiVersion": "ray.io/v1",
        "kind": "RayCluster",
        **{key: cluster["metadata"][key] for key in ("name", "uid")},
    }
    metadata = manifest["metadata"] | {"ownerReferences": [owner]}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "immutable": True,
        "stringData": {TOKEN_KEY: token},
    }


def _pod(settings: KubernetesSettings, text: str, image: str, size: Json, labels: Mapping[str, str]) -> Json:
    """The user's template, with ours wherever it is silent. KubeRay takes the first container for Ray's."""
    pod = pod_template(text)
    containers = list(pod["spec"].get("containers") or [])
    is_rays = [
        container.get("name", "ray") in ("ray", "ray-head", "ray-worker") or "image" not in container
        for container in containers
    ]
    own = containers.pop(is_rays.index(True)) if any(is_rays) else {}
    # What the template sizes on one side has that size on the other: with no limit, Ray would count on the whole node.
    given = _mapping(own.get("resources"))
    theirs = _mapping(given.get("requests")) | _mapping(given.get("limits"))
    size = {name: theirs.get(name, amount) for name, amount in size.items()}
    requests = size | {_DISK: theirs.get(_DISK, "4Gi")}  # pods that use more than they asked for are evicted first
    own = _merged({"name": "ray", "image": image, "resources": {"requests": requests, "limits": size}}, own)
    account = {"serviceAccountName": settings.kube_service_account} if settings.kube_service_account else {}
    return {
        "metadata": _merged(_merged({"annotations": _NOT_EVICTED}, pod["metadata"]), {"labels": dict(labels)}),
        "spec": account | pod["spec"] | {"containers": [own, *containers]},
    }


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return under if over is None else over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}
