"""Clusters that a run starts, against a real API server, under the Role of the docs."""

import json
import re
import signal

import pytest

import dku_ray_ml
from dku_ray_ml.cli import main
from dku_ray_ml.errors import InputError, RayMlError
from tests.support.kube import USER, ControlPlane
from tests.support.operator import Operator
from tests.support.parts import until
from tests.support.tables import customers

STATUS, STOP = "python-runnables/ray-ml-status/runnable", "python-runnables/ray-ml-stop-job/runnable"
WAIT = "python-steps/ray-ml-wait-for-cluster/step"
TEMPLATE = """
metadata: {labels: {team: risk}}
spec:
  nodeSelector: {pool: ray}
  tolerations: [{key: spot, operator: Exists}]
  volumes: [{name: scratch, emptyDir: {}}]
  containers:
    - {name: logs, image: "busybox:1"}
    - name: ray
      volumeMounts: [{name: scratch, mountPath: /tmp}]
      resources: {limits: {ephemeral-storage: 9Gi}}
"""


@pytest.fixture(scope="module")
def plane(shared, tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("kube"), shared / "data/kuberay") as plane:
        with pytest.raises(RayMlError) as refusal:
            dku_ray_ml.train(
                "absent",
                tmp_path_factory.mktemp("out"),
                target="y",
                kubernetes=True,
                kubeconfig=plane.kubeconfig("admin"),
            )
        plane.refusal_without_crds = str(refusal.value)
        plane.install_crds()
        plane.start_controllers()
        yield plane


@pytest.fixture
def preset(plane):
    name = plane.namespace()
    return {"kubernetes": True, "kubeconfig": plane.kubeconfig(USER), "kube_namespace": name, "kube_start_seconds": 90}


@pytest.fixture
def operator(plane, preset):
    with Operator(plane, preset["kube_namespace"]) as operator:
        yield operator
        until(lambda: not operator.names(), 30)


@pytest.fixture
def refusal(bucket, preset):
    def train(**settings):
        bucket.put("data/a.parquet", customers(200))
        with pytest.raises(RayMlError) as caught:
            dku_ray_ml.train(bucket.url("data"), bucket.url("model"), target="churn", **preset | settings)
        return caught.value

    return train


def test_a_model_is_trained_through_the_proxy_on_the_projects_cluster(dss, bucket, plane, preset, operator):
    overrides = {"kubeConfigPath": plane.kubeconfig(USER, preset["kube_namespace"]), "kubeCtlContext": "ours"}
    dss.clusters["eks"] = {"containerSettings": {"executionConfigsGenericOverrides": overrides}}
    dss.project_settings["k8sCluster"] = {"clusterMode": "EXPLICIT_CLUSTER", "clusterId": "eks"}
    dss.table("data", customers())
    sizes = {
        "kube_workers": 3,
        "kube_worker_cpus": 2,
        "kube_worker_memory_gb": 1.5,
        "kube_worker_gpus": 1,
        "kube_start_seconds": 90,
    }

    recipe = dss.train(
        {"kubernetes": True, "address": "stale:1", "kube_worker_template": TEMPLATE, **sizes}, target="churn", rounds=20
    ).succeeds()

    assert json.loads(bucket.latest("metrics.json"))["final"]["validation"]["auc"] > 0.75
    assert re.search(r"Waiting for the cluster: 0 of 4 pods.*/proxy\n.*Round 20.*Deleted RayJob", recipe.log, re.S)
    job, (head, *workers) = operator.seen["job"], operator.seen["pods"]
    for item in (job, operator.seen["secret"], head, *workers):
        assert (
            item["metadata"]["labels"].items() >= {"ray-ml/project": "SALES", "ray-ml/recipe": "compute_model"}.items()
        )
    assert job["spec"]["jobId"] == json.loads(bucket.latest("run.json"))["job"]
    assert job["spec"]["rayClusterSpec"]["headGroupSpec"]["serviceType"] == "ClusterIP"
    pod, (ray, sidecar) = workers[2], workers[2]["spec"]["containers"]
    assert (pod["metadata"]["labels"]["team"], pod["spec"]["nodeSelector"]) == ("risk", {"pool": "ray"})
    assert (pod["spec"]["tolerations"][0]["key"], sidecar["name"], ray["volumeMounts"][0]["name"]) == (
        "spot",
        "logs",
        "scratch",
    )
    assert ray["resources"]["limits"] == {
        "cpu": "2",
        "memory": "1536Mi",
        "nvidia.com/gpu": "1",
        "ephemeral-storage": "9Gi",
    }
    shown = json.dumps([job, head, workers, operator.seen["secret"]["metadata"]]) + recipe.log
    assert not [
        secret for secret in (operator.seen["token"], *plane.tokens.values(), *bucket.server.secrets) if secret in shown
    ]


def test_the_macros_see_a_run_and_an_abort_takes_it_down(dss, bucket, preset, operator, open_page, monkeypatch):
    dss.table("data", customers())
    recipe = dss.train(preset, target="churn", rounds=50_000)
    recipe.wait_for("Round ")
    name = operator.seen["job"]["spec"]["jobId"]

    page = open_page(dss.start(STATUS, {"cluster": preset, "job": name}).succeeds().effects["result"])
    with monkeypatch.context() as patch:
        patch.setattr(dss, "project", "OTHER")
        others = dss.start(STATUS, {"cluster": preset}).succeeds().effects["result"]
        assert "This project has no job" in dss.start(STOP, {"cluster": preset, "job": name}).failure()
    recipe.process.send_signal(signal.SIGINT)

    assert recipe.failure().startswith("KeyboardInterrupt")
    assert bucket.sizes("model/checkpoints/")
    assert page.inner_text("#verdict h1") == "Healthy"
    assert re.search(rf"Running.*{name}.*compute_model.*with 2 CPU", page.inner_text("#clusters"), re.S)
    assert re.search(rf"{name}.*Round \d+ of 50000", page.inner_text("#jobs"), re.S)
    assert "Reading 2,000 rows" in page.inner_text("#chosen")
    assert name not in others


def test_after_a_kill_kubernetes_removes_the_cluster_and_its_secret_and_a_later_run_the_record(dss, preset, operator):
    dss.table("data", customers().assign(churn="no"))
    operator.pods = {"reason": "ContainerCreating"}
    killed = dss.train(preset, target="churn")
    until(lambda: operator.names().get("secrets"))
    killed.process.kill()
    spec = operator.seen["job"]["spec"]
    assert spec["preRunningDeadlineSeconds"] <= spec["activeDeadlineSeconds"] == 24 * 3600

    operator.hours_passed = 24
    until(lambda: list(operator.names()) == ["rayjobs"], 30)
    operator.pods, operator.hours_passed = "run", 0

    assert "has only one value" in dss.train(preset, target="churn").failure()


def test_a_job_is_stopped_by_the_command_while_its_cluster_starts(dss, preset, operator, capsys):
    dss.table("data", customers())
    operator.pods = "left to the scheduler"
    recipe = dss.train(preset, target="churn")
    recipe.wait_for("Waiting for the cluster: a pod cannot be scheduled")
    flags = ["--kubernetes", f"--kubeconfig={preset['kubeconfig']}", f"--kube-namespace={preset['kube_namespace']}"]

    assert main(["status", *flags]) == 0
    name = re.search(r"of job (\S+) is initializing. Not ready: a pod cannot be scheduled", capsys.readouterr().out)[1]
    assert main(["stop", name, *flags]) == 0

    assert "it was deleted" in recipe.failure()


def test_a_missing_crd_and_a_local_path_are_named(plane):
    assert "a path on this machine. Give an s3:// URL" in plane.refusal_without_crds
    assert "the CRD is missing. Install KubeRay" in plane.refusal_without_crds


def test_denied_verbs_are_named_before_anything_is_created(plane, preset, refusal, operator):
    path = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{preset['kube_namespace']}/roles/ray-ml"
    rules = plane.must("GET", path)["rules"]
    plane.must(
        "PATCH", path, {"rules": [rule | {"verbs": sorted({*rule["verbs"]} - {"delete", "update"})} for rule in rules]}
    )

    message = str(refusal())

    assert "not let us delete rayjobs.ray.io, delete rayclusters.ray.io, update services/proxy in" in message
    assert not operator.seen


def test_what_the_api_server_or_the_preset_cannot_take_is_refused_at_once(plane, refusal, operator):
    error = refusal(kube_head_template="nodeSelecter: {pool: ray}", workers=3, cpus_per_worker=4)

    assert isinstance(error, InputError)
    assert re.search(r"needs 3 worker.*starts 2 pod.*unknown field.*nodeSelecter", str(error), re.S)
    assert "has no namespace absent" in str(refusal(kubeconfig=plane.kubeconfig("admin"), kube_namespace="absent"))
    assert "with name lost" in str(refusal(kube_context="lost"))
    assert "no kubeconfig at /absent" in str(refusal(kubeconfig="/absent"))
    assert not operator.seen


@pytest.mark.parametrize(
    ("hard", "cause"), [({"requests.cpu": "6"}, "requests.cpu=4"), ({"secrets": "0"}, "secrets=1")]
)
def test_an_exceeded_quota_is_named(plane, preset, refusal, operator, hard, cause):
    path = f"/api/v1/namespaces/{preset['kube_namespace']}/resourcequotas"
    plane.must("POST", path, {"metadata": {"name": "team"}, "spec": {"hard": hard}})
    until(lambda: plane.must("GET", f"{path}/team")["status"].get("used"))

    assert re.search(f"exceeded quota: team, requested: {cause}.*aise the .*quota", str(refusal(kube_start_seconds=2)))


@pytest.mark.parametrize(
    ("pods", "settings", "cause"),
    [
        (
            {"reason": "ErrImagePull", "message": "manifest unknown"},
            {"kube_head_image": "ray:nope"},
            "image ray:nope cannot be pulled.*imagePullSecrets",
        ),
        (
            "left to the scheduler",
            {"kube_start_seconds": 3},
            "within 3 s: a pod cannot be scheduled: no nodes.*add nodes",
        ),
        ("run", {"kube_service_account": "absent"}, "refuses its pods.*absent.*service account"),
    ],
)
def test_pods_that_cannot_start_are_named_with_their_remedy(refusal, operator, pods, settings, cause):
    operator.pods = pods

    assert re.search(cause, str(refusal(**settings)))


def test_with_no_operator_the_run_says_so_and_leaves_nothing(plane, preset, refusal):
    assert "operator has not taken it up" in str(refusal(kube_start_seconds=1))
    assert not Operator(plane, preset["kube_namespace"]).names()


def test_the_wait_step_checks_the_api_server_and_the_presets_size(dss, preset):
    assert "each run starts its own" in dss.start(WAIT, {"cluster": preset, "cpus": 8}).succeeds().log
    assert "clusters have 8 and 0" in dss.start(WAIT, {"cluster": preset, "cpus": 9}).failure()
