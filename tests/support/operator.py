"""Plays KubeRay's operator, as its source reads, and the kubelet. A local Ray stands for the pods."""

import base64
import copy
import threading
import time
from contextlib import ExitStack

from dku_ray_ml.launch.dashboard import ENDED

from .rays import Ray

_FINALIZER = "ray.io/rayjob-finalizer"
_ADDRESS = "192.0.2.1"  # reserved for documentation, and never dialled


class Operator:
    """`pods` is "run", "left to the scheduler", or the waiting state that their containers are to show."""

    def __init__(self, plane, namespace):
        self.pods, self.ray, self.hours_passed = "run", None, 0
        self.seen = {}  # the last RayJob, Secret and pods, which outlast their deletion here
        self._plane, self._namespace = plane, namespace
        self._running, self._ending, self._error = ExitStack(), threading.Event(), None
        self._thread = threading.Thread(target=self._loop)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._thread.join()
        self._running.close()
        if self._error:
            raise self._error

    def items(self, plural):
        return self._plane.must("GET", self._path(plural))["items"]

    def names(self):
        """All that a run can leave."""
        kinds = ("rayjobs", "rayclusters", "secrets", "pods", "services")
        return {
            plural: names for plural in kinds if (names := [item["metadata"]["name"] for item in self.items(plural)])
        }

    def _path(self, plural, *rest):
        group = "/apis/ray.io/v1" if plural.startswith("ray") else "/api/v1"
        return "/".join([group, "namespaces", self._namespace, plural, *rest])

    def _loop(self):
        try:
            while not self._ending.wait(0.2):
                for job in self.items("rayjobs"):
                    self._reconcile(job)
                if self.ray and not self.items("rayclusters"):
                    self._running.close()
                    self.ray = None
        except BaseException as error:
            self._error = error

    def _status(self, plural, name, **status):
        reply = self._plane.call("PATCH", self._path(plural, name, "status"), {"status": status})
        assert reply.ok or reply.status_code == 404, reply.text

    def _reconcile(self, job):
        name, spec, state = job["metadata"]["name"], job["spec"], job.get("status", {}).get("jobDeploymentStatus")
        cluster, self.seen["job"] = f"{name}-x7k2p", job
        deadline = spec["activeDeadlineSeconds" if state == "Running" else "preRunningDeadlineSeconds"]
        if job["metadata"].get("deletionTimestamp"):
            # It first stops the job, for which a cluster that is there needs its token.
            if self.items("secrets") or not self.items("rayclusters"):
                self._plane.call("PATCH", self._path("rayjobs", name), {"metadata": {"finalizers": None}})
        elif not state:
            self._plane.must("PATCH", self._path("rayjobs", name), {"metadata": {"finalizers": [_FINALIZER]}})
            self._status("rayjobs", name, jobDeploymentStatus="Initializing", rayClusterName=cluster)
            self._create_cluster(job, cluster)
        elif state in ("Complete", "Failed"):
            if spec["shutdownAfterJobFinishes"] and 3600 * self.hours_passed >= spec["ttlSecondsAfterFinished"]:
                self._plane.call("DELETE", self._path("rayclusters", cluster))
        elif 3600 * self.hours_passed >= deadline:
            reason = "DeadlineExceeded" if state == "Running" else "PreRunningDeadlineExceeded"
            self._status("rayjobs", name, jobDeploymentStatus="Failed", reason=reason)
        elif state == "Initializing" and self.pods == "run" and self.seen["pods"]:
            self._start_ray(name, cluster, spec["rayClusterSpec"]["authOptions"]["secretName"])
        elif state == "Waiting" and spec.get("jobId"):
            self._status("rayjobs", name, jobDeploymentStatus="Running", jobId=spec["jobId"])
        elif state == "Running" and self.ray and (ended := self.ray.dashboard.job(spec["jobId"])["status"]) in ENDED:
            self._status(
                "rayjobs", name, jobDeploymentStatus="Failed" if ended == "FAILED" else "Complete", jobStatus=ended
            )

    def _create_cluster(self, job, name):
        spec = job["spec"]["rayClusterSpec"]
        manifest = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": _child_of(job, name), "spec": spec}
        self._cluster, self.seen["pods"] = self._plane.must("POST", self._path("rayclusters"), manifest), []
        (group,) = spec["workerGroupSpecs"]
        for number, template in enumerate(
            [spec["headGroupSpec"]["template"], *[group["template"]] * group["replicas"]]
        ):
            pod = copy.deepcopy(template)
            pod["metadata"] |= _child_of(self._cluster, f"{name}-{number}")
            pod["metadata"]["labels"]["ray.io/cluster"] = name
            if self.pods != "left to the scheduler":
                pod["spec"]["schedulerName"] = "none"
            if not (reply := self._plane.call("POST", self._path("pods"), pod)).ok:
                failure = {"type": "ReplicaFailure", "status": "True", "reason": "FailedCreateWorkerPod"}
                failure |= {"message": reply.json()["message"], "lastTransitionTime": time.strftime("%FT%TZ")}
                self.seen["pods"] = []
                return self._status("rayclusters", name, conditions=[failure])
            self.seen["pods"].append(reply.json())
            if isinstance(self.pods, dict):
                container = {key: pod["spec"]["containers"][0][key] for key in ("name", "image")}
                container |= {"imageID": "", "ready": False, "restartCount": 0, "state": {"waiting": self.pods}}
                self._status("pods", pod["metadata"]["name"], containerStatuses=[container])

    def _start_ray(self, job, cluster, secret):
        if not (reply := self._plane.call("GET", self._path("secrets", secret))).ok:
            return
        self.seen["secret"] = reply.json()
        self.seen["token"] = base64.b64decode(reply.json()["data"]["auth_token"]).decode()
        self.ray = self._running.enter_context(Ray(cpus=2, token=self.seen["token"]))
        self._plane.dashboard = self.ray.preset["address"]
        head, service = self.seen["pods"][0], _child_of(self._cluster, f"{cluster}-head-svc")
        ports = [
            {"name": port["name"], "port": port["containerPort"]} for port in head["spec"]["containers"][0]["ports"]
        ]
        kind = self._cluster["spec"]["headGroupSpec"]["serviceType"]
        target = {"kind": "Pod", "name": head["metadata"]["name"], "namespace": self._namespace}
        self._status("pods", target["name"], podIP=_ADDRESS, podIPs=[{"ip": _ADDRESS}], phase="Running")
        self._plane.must("POST", self._path("services"), {"metadata": service, "spec": {"type": kind, "ports": ports}})
        subsets = [{"addresses": [{"ip": _ADDRESS, "targetRef": target}], "ports": ports}]
        self._plane.must("POST", self._path("endpoints"), {"metadata": service, "subsets": subsets})
        self._status("rayclusters", cluster, state="ready", head={"serviceName": service["name"]})
        self._status("rayjobs", job, jobDeploymentStatus="Waiting")


def _child_of(owner, name):
    reference = {"apiVersion": "ray.io/v1", "kind": owner["kind"], "controller": True}
    return {"name": name, "ownerReferences": [reference | {key: owner["metadata"][key] for key in ("name", "uid")}]}
