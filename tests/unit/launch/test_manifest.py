"""The objects of a cluster on Kubernetes, and the settings behind them."""

import random
import re
import subprocess
import sys

import pytest

from dku_ray_ml.errors import Problems
from dku_ray_ml.launch.kube.manifest import label_value, ray_job
from dku_ray_ml.spec.cluster import Cluster
from dku_ray_ml.spec.jobs import Job, Owner
from dku_ray_ml.spec.settings import RunSettings


def head_of(**settings):
    job = Job(kind="train", settings=RunSettings(), owner=Owner(project="P"))
    manifest = ray_job(job, Cluster(kubernetes=True, **settings), "ray")
    assert re.fullmatch(r"[a-z][a-z\d-]{0,45}[a-z\d]", manifest["metadata"]["name"])
    return manifest["spec"]["rayClusterSpec"]["headGroupSpec"]["template"]


def test_any_text_gives_a_valid_label_of_its_own():
    chance = random.Random(0)
    texts = {"".join(chance.choices("aZ9_.-/ é,=\n", k=chance.choice([0, 1, 2, 3, 63, 64, 200]))) for _ in range(3000)}

    values = {label_value(text) for text in texts}

    assert len(values) == len(texts)
    assert all(re.fullmatch(r"([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?", value, re.ASCII) for value in values)


def test_a_bare_pod_spec_keeps_its_size_and_ports_and_gets_the_rest():
    template = """
    serviceAccountName: own
    containers:
      - ports: [{name: debug, containerPort: 5678}]
        resources: {requests: {memory: 8Gi}}
        env:
          - {name: API_TOKEN, valueFrom: {secretKeyRef: {name: s, key: k}}}
          - {name: TOKENIZERS_PARALLELISM, value: "false"}
    """
    spec = head_of(kube_head_template=template, kube_service_account="presets")["spec"]

    (container,) = spec["containers"]
    assert (spec["serviceAccountName"], container["name"], len(container["env"])) == ("own", "ray", 2)
    size = {"cpu": 1, "memory": "8Gi"}
    assert container["resources"] == {"requests": size | {"ephemeral-storage": "4Gi"}, "limits": size}
    assert [port["name"] for port in container["ports"]] == ["debug", "gcs-server", "dashboard"]


def test_a_pod_is_not_to_be_evicted_unless_its_template_allows_it():
    mark = "cluster-autoscaler.kubernetes.io/safe-to-evict"

    ours, theirs = (
        head_of(),
        head_of(kube_head_template=f"{{metadata: {{annotations: {{{mark}: 'true'}}}}, spec: {{}}}}"),
    )

    assert [pod["metadata"]["annotations"][mark] for pod in (ours, theirs)] == ["false", "true"]
    assert ours["spec"]["containers"][0]["resources"]["limits"]["memory"] == "6Gi"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"kube_head_template": "a: [hunter2"}, "not YAML at line 1"),
        ({"kube_head_template": "- a"}, "a mapping with spec"),
        ({"kube_head_template": "{spec: {volumes: []}, tolerations: []}"}, "and nothing else"),
        ({"kube_worker_template": "containers: {name: ray}"}, "containers must be a list"),
        ({"kube_worker_template": "spec: {hostNetwork: true}"}, "outside the cluster"),
        ({"kube_worker_template": "containers: [{env: [{name: AWS_SECRET_ACCESS_KEY, value: hunter2}]}]"}, "valueFrom"),
        ({"kube_worker_template": "containers: [{env: [{name: INDEX, value: 'https://a:hunter2@b'}]}]"}, "valueFrom"),
        ({"kube_head_image": "rayproject/ray:2.9.3-py310"}, "Ray 2.53 or later"),
        ({"kube_namespace": "../Other"}, "lower-case letters"),
        ({"address": "ray:8265"}, "not both"),
        ({"kubernetes": False, "kube_workers": 4}, "has no effect without"),
    ],
)
def test_a_preset_that_cannot_work_or_is_unsafe_is_refused(settings, cause):
    Cluster.read({"kubernetes": True} | settings, problems := Problems())

    (message,) = map(str, problems.found)
    assert cause in message
    assert "hunter2" not in message


def test_without_the_optional_client_the_error_says_what_to_install():
    code = "import sys, dku_ray_ml.cli as c; sys.modules['kubernetes'] = None; c.main(['status', '--kubernetes'])"

    assert (
        "needs the package kubernetes"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )
