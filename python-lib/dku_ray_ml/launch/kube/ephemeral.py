"""The life of one run's cluster."""

import base64
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from ...errors import ClusterError, JobError, Problems, RayMlError, SettingsError, UnreachableError
from ...spec.cluster import Ceilings, Cluster
from ...spec.jobs import Job
from ...storage.backends import is_shared
from ..dashboard import Dashboard
from ..follower import Listener
from ..retries import retried
from .api import Json, Namespace
from .manifest import TOKEN_KEY, labels_of, name_of, pod_size, ray_job, token_secret
from .readiness import ENDED, Obstacle, obstacle

_DELETE_SECONDS = 20


class EphemeralCluster:
    """Entering it gives the dashboard of a ready cluster. Leaving it, in any way, deletes the cluster."""

    def __init__(self, job: Job, cluster: Cluster, listen: Listener) -> None:
        self._job, self._preset, self._listen = job, cluster, listen
        self._namespace, self._name = Namespace(cluster), name_of(job)
        self._manifest = ray_job(job, cluster, self._namespace.name)
        self._token, self._cluster = secrets.token_hex(32), ""

    def check(self, problems: Problems) -> None:
        """All that can be known before anything is created."""
        (workers, cpus), pods = self._job.least_asked, self._preset.kube_workers
        has_cpus, has_gpus, _ = pod_size(self._preset)
        if pods * (has_cpus // max(cpus, 1)) < workers or (pods * has_gpus < workers * self._job.settings.gpus):
            problems.add(
                SettingsError(
                    f"The job needs {workers} worker(s) of {cpus} CPU(s) and {self._job.settings.gpus} GPU(s), "
                    f"but the preset starts {pods} pod(s) of "
                    f"{has_cpus} CPU(s) and {has_gpus} GPU(s). Ask for less, or choose a larger preset."
                )
            )
        for location in self._job.locations.values():
            if location.url and not is_shared(location):
                problems.add(
                    SettingsError(f"Pods cannot reach {location.url}, a path on this machine. Give an s3:// URL.")
                )
        with problems.gather():
            retried(3, self._namespace.check_rights)
            self._namespace.create_job(self._manifest, is_trial=True)

    def __enter__(self) -> Dashboard:
        namespace, patience = self._namespace, self._job.settings.orphan_seconds
        self._tell("info", f"Creating RayJob {self._name} in namespace {namespace.name} at {namespace.server}")
        try:
            self._sweep()
            retried(patience, lambda: namespace.create_job(self._manifest))
            return self._await()
        except BaseException:
            self._take_down()
            raise

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        status: Json = {}
        try:
            if isinstance(error, (JobError, ClusterError)):
                with suppress(RayMlError):
                    status = self._namespace.get("rayjobs", self._name).get("status") or {}
        finally:
            self._take_down()
        if status.get("reason") == "DeadlineExceeded":
            raise JobError(
                f"Kubernetes ended the cluster after {self._preset.kube_lifetime_hours:g} h. Raise the preset's "
                f"{self._preset.title('kube_lifetime_hours')}, or give the job more resources."
            ) from error
        if status.get("reason") not in (None, "AppFailed"):  # that is the job's own failure
            raise JobError(
                f"KubeRay ended the cluster ({status['reason']}: {str(status.get('message'))[:300]}). Check the "
                f"operator's log, and that it can reach port 8265 of the head pod. {error}"
            ) from error

    def adopt_job(self) -> None:
        """Once it knows the job, KubeRay removes the cluster soon after that ends, even if we are gone."""
        change = {"spec": {"jobId": self._job.name}}
        retried(self._job.settings.orphan_seconds, lambda: self._namespace.patch_job(self._name, change))

    def _await(self) -> Dashboard:
        started, told = time.monotonic(), ""
        since: dict[str, float] = {}
        while True:
            try:
                found = self._step()
            except UnreachableError as error:
                found = Obstacle(error.cause.rstrip("."), error.remedy)
            if isinstance(found, Dashboard):
                self._tell("info", f"The cluster is ready after {time.monotonic() - started:.0f} s")
                return found
            now = time.monotonic()
            since = {found.kind: since.get(found.kind, now)}
            if now - since[found.kind] >= found.patience_seconds:
                raise ClusterError(f"The cluster on Kubernetes cannot start: {found.reason}. {found.remedy}")
            if now - started > self._preset.kube_start_seconds:
                raise ClusterError(
                    f"The cluster on Kubernetes did not start within {self._preset.kube_start_seconds:g} s: "
                    f"{found.reason}. {found.remedy}"
                )
            if found.reason != told:
                self._tell("info", f"Waiting for the cluster: {(told := found.reason)}")
            time.sleep(min(0.25 + (now - started) / 20, 3))

    def _step(self) -> Obstacle | Dashboard:
        job = self._namespace.get("rayjobs", self._name)
        cluster = cluster_of(self._namespace, job)
        if cluster and cluster["metadata"]["name"] != self._cluster:
            self._namespace.create_secret(token_secret(self._manifest, cluster, self._token))
            self._cluster = cluster["metadata"]["name"]
        if found := obstacle(self._namespace, job, cluster):
            return found
        dashboard = dashboard_of(self._namespace, cluster, self._token)
        if not (cluster and dashboard.get("/api/version")):
            return Obstacle("its head service does not answer yet")
        return dashboard

    def _sweep(self) -> None:
        """The records that this project's killed runs left, once KubeRay has removed their clusters."""
        with suppress(RayMlError):
            for job in self._namespace.jobs(labels_of(self._job.owner)):
                has_ended = (job.get("status") or {}).get("jobDeploymentStatus") in ENDED
                if has_ended and not cluster_of(self._namespace, job):
                    self._namespace.delete("rayjobs", job["metadata"]["name"])

    def _take_down(self) -> None:
        namespace = self._namespace
        namespace.timeout = 3
        try:
            _despite_an_interrupt(lambda: retried(_DELETE_SECONDS, lambda: delete(namespace, self._name)))
            self._tell("info", f"Deleted RayJob {self._name} and its cluster")
        except RayMlError as error:
            self._tell(
                "warning",
                f"The cluster could not be deleted. {error} Kubernetes removes it within "
                f"{self._preset.kube_lifetime_hours:g} h; or run: kubectl delete rayjob {self._name} -n "
                f"{namespace.name}",
            )

    def _tell(self, event: str, text: str) -> None:
        self._listen({"event": event, "text": text})


def _despite_an_interrupt(action: Callable[[], None]) -> None:
    try:
        action()
    except KeyboardInterrupt:
        action()
        raise


def delete(namespace: Namespace, job: str) -> None:
    """The RayJob first, or KubeRay makes the cluster again; then the cluster, which takes the Secret with it.

    KubeRay never lets go of a RayJob whose cluster is there without its Secret, and it may be down.
    """
    namespace.delete("rayjobs", job)
    if cluster := (namespace.get("rayjobs", job).get("status") or {}).get("rayClusterName"):
        namespace.delete("rayclusters", cluster)


def cluster_of(namespace: Namespace, job: Json) -> Json:
    name = (job.get("status") or {}).get("rayClusterName")
    return namespace.get("rayclusters", name) if name else {}


def dashboard_of(namespace: Namespace, cluster: Json, token: str) -> Dashboard:
    head = (cluster.get("status") or {}).get("head") or {}
    service = head.get("serviceName") or f"{cluster.get('metadata', {}).get('name')}-head-svc"
    return Dashboard(Cluster(address=namespace.proxy_url(service), token=token), gateway=namespace.admit)


def stored_token(namespace: Namespace, job: str) -> str:
    return base64.b64decode(namespace.secret(job).get("data", {}).get(TOKEN_KEY, "")).decode()


def ceilings_within(cluster: Cluster) -> Ceilings:
    """Such a cluster does not grow, so a job must not ask for more than it has, and wait."""
    (cpus, gpus, _), pods = pod_size(cluster), cluster.kube_workers
    has = {"max_cpus": pods * cpus, "max_worker_cpus": cpus, "max_gpus": pods * gpus}
    return cluster.ceilings.model_copy(update={name: min(getattr(cluster, name), most) for name, most in has.items()})
