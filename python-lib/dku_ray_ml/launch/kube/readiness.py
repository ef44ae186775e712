"""Why a cluster is not ready yet, and whether waiting can help."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from .api import Json, Namespace

ENDED = ("Complete", "Failed", "ValidationFailed")
_FOREVER = float("inf")
_NO_SUCH_IMAGE = re.compile(r"(?i)not found|denied|unauthorized|(manifest|name) unknown|invalid|does not exist|never")


@dataclass(frozen=True)
class Obstacle:
    reason: str
    remedy: str = "Raise the preset's start limit, or look at the pods with kubectl describe."
    patience_seconds: float = _FOREVER  # within the start limit
    kind: str = ""  # its messages may alternate


def obstacle(namespace: Namespace, job: Json, cluster: Json) -> Obstacle | None:
    """None once the cluster takes a job."""
    status = job.get("status") or {}
    if not job or job["metadata"].get("deletionTimestamp"):
        return Obstacle("it was deleted", "Run again.", 0)
    if (state := status.get("jobDeploymentStatus")) in ENDED:
        return Obstacle(f"KubeRay gave it up ({status.get('reason')}): {_short(status)}", "Correct the preset.", 0)
    if state in ("Waiting", "Running") or (cluster.get("status") or {}).get("state") == "ready":
        return None
    if not state:
        return Obstacle(
            "the KubeRay operator has not taken it up",
            f"Check that the operator runs, and that it watches namespace {namespace.name}.",
            120,
            "operator",
        )
    if not cluster:
        return _refusal(namespace.warnings(job["metadata"]["name"])) or Obstacle(f"its RayJob is {state.lower()}")
    name = cluster["metadata"]["name"]
    pods = namespace.pods(name)
    wanted = 1 + sum(group["replicas"] for group in job["spec"]["rayClusterSpec"]["workerGroupSpecs"])
    failures = [_short(failure) for failure in _conditions(cluster.get("status") or {}, "ReplicaFailure", "True")]
    if len(pods) < wanted and (refusal := _refusal(failures + namespace.warnings(name))):
        return refusal
    if found := [trouble for pod in pods if (trouble := _of_pod(pod, job["metadata"]["name"]))]:
        return min(found, key=lambda trouble: trouble.patience_seconds)
    unready = [pod["metadata"]["name"] for pod in pods if not _conditions(pod.get("status") or {}, "Ready", "True")]
    # Only its events tell of a volume that cannot be mounted, or a probe that fails.
    latest = "".join(f" ({message[:300]})" for pod in unready[:1] for message in namespace.warnings(pod)[-1:])
    return Obstacle(f"{len(pods) - len(unready)} of {wanted} pods are ready, and the others are starting{latest}")


def _refusal(messages: Sequence[str]) -> Obstacle | None:
    for message in messages:
        # Long enough for the last run's pods to end. Two runs that each hold a part would wait for each other.
        if re.search("(exceeded|failed) quota", message):
            remedy = "Ask for fewer or smaller workers, raise the namespace's quota, or run when other runs have ended."
            return Obstacle(f"a quota is exceeded: {message[:500]}", remedy, 60, "quota")
        if re.search("is forbidden|is invalid|denied the request", message):
            remedy = "Correct the preset's service account or pod templates."
            return Obstacle(f"Kubernetes refuses its pods: {message[:500]}", remedy, 0)
    return None


def _of_pod(pod: Json, secret: str) -> Obstacle | None:
    name, status = pod["metadata"]["name"], pod.get("status") or {}
    for unplaced in _conditions(status, "PodScheduled", "False"):
        return Obstacle(  # a node autoscaler may yet make room
            f"a pod cannot be scheduled: {_short(unplaced)}",
            "Ask for smaller workers, add nodes, or correct the tolerations and node selectors of the pod templates.",
        )
    for container in [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]:
        waiting = container.get("state", {}).get("waiting") or {}
        reason, message = waiting.get("reason", ""), _short(waiting)
        if "Image" in reason:
            return Obstacle(
                f"the image {container.get('image')} cannot be pulled ({reason}: {message})",
                "Check its name in the preset, and give a private registry's imagePullSecrets in the pod templates.",
                0 if _NO_SUCH_IMAGE.search(reason + message) else 45,
                "image",
            )
        # Our Secret is made a moment after the pods, as it needs the cluster for an owner.
        is_misconfigured = reason.startswith("CreateContainer") and f'"{secret}"' not in message
        if is_misconfigured or container.get("restartCount", 0) >= 3:
            ending = container.get("lastState", {}).get("terminated", {}).get("reason")
            remedy = "Check that the image has Ray, the pods' memory, and the pod templates."
            cause = f"{ending or reason}: {message}"
            return Obstacle(f"pod {name} does not start ({cause})", remedy, 45 if is_misconfigured else 0, "container")
    return None


def _conditions(status: Json, kind: str, value: str) -> list[Json]:
    return [item for item in status.get("conditions") or [] if (item["type"], item["status"]) == (kind, value)]


def _short(holder: Json) -> str:
    return str(holder.get("message", ""))[:500].rstrip(".")
