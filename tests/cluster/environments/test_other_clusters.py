"""Clusters unlike the submitter: old and bare, or with no worker node yet, or behind a gateway."""

import json
import re
import sys
import zipfile
from pathlib import Path

import pytest
import trustme
from deltalake import write_deltalake

import dku_ray_ml
from dku_ray_ml.errors import ClusterError
from dku_ray_ml.launch.small_jobs import free_cpus
from tests.support.dss import schema_of
from tests.support.parts import ROOT, environment_with, need, python_of, until
from tests.support.proxy import proxy
from tests.support.rays import Ray
from tests.support.tables import customers

OLDEST_RAY = re.search(r'"ray\[default\]>=([\d.]+)"', (ROOT / "pyproject.toml").read_text())[1]
SCRIPT = """
import ray, pyarrow.parquet as pq
from dku_ray_ml import script

@ray.remote(resources={"node:127.0.0.1": 0.01})
def work(data):
    import greeting
    return f"{greeting.TEXT} to {len(pq.read_table(data.files[0], filesystem=data.filesystem()))} rows"

print(ray.get(work.remote(script.inputs["data"])), ray.get_runtime_context().runtime_env["pip"])
"""


def other_python():
    return next(filter(None, (python_of(f"3.{minor}") for minor in {10, 11, 12} - {sys.version_info.minor})), None)


@pytest.fixture
def wheels(tmp_path):
    """pip options that lead to a package which no index has."""
    with zipfile.ZipFile(tmp_path / "ray_ml_greeting-1.2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeting.py", "TEXT = 'hello'")
        wheel.writestr(
            "ray_ml_greeting-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: ray-ml-greeting\nVersion: 1.2\n"
        )
        wheel.writestr(
            "ray_ml_greeting-1.2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("ray_ml_greeting-1.2.dist-info/RECORD", "")
    return f"--find-links {tmp_path}"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("also_a_script", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_oldest_ray_on_another_python_with_nothing_else_installed(dss, bucket, wheels, tmp_path, also_a_script):
    packages = ["pip", f"ray[default]=={OLDEST_RAY}", "click<8.2"]  # that Ray's command line breaks on a later click
    python = environment_with(packages, tmp_path / "bare", need(other_python(), "needs a second Python, 3.10 to 3.12"))
    dss.table("data", customers())
    write_deltalake(tmp_path / "delta", customers(), partition_by=["city"])
    for file in filter(Path.is_file, (tmp_path / "delta").rglob("*")):
        bucket.put(f"delta/{file.relative_to(tmp_path / 'delta')}", file.read_bytes())
    dss.dataset("delta", schema_of(customers()), formatType="delta")
    role = {name.upper(): value for name, value in bucket.server.keys.items()}
    with Ray(cpus=1, python=python, has_token=False, **role) as ray:
        ray.add_node(1, address="127.0.0.1")

        refusal, offline = (
            dss.train(ray.preset | preset, target="churn", workers=2).failure()
            for preset in ({"environment": "cluster"}, {"pip_options": f"--no-index --find-links {tmp_path}"})
        )
        recipe = dss.train(ray.preset, target="churn", workers=2)
        assert recipe.process.wait(800) == 0, recipe.log
        until(lambda: free_cpus(ray.dashboard) >= 1)
        small = dss.train(ray.preset, target="churn", effort="standard").succeeds()
        by_role = dss.train(ray.preset | {"credentials": "cluster"}, {"train": "delta"}, target="churn").succeeds()
        if also_a_script:
            dss.library, preset = {"python/greet.py": SCRIPT}, {**ray.preset, "pip_options": wheels}
            script = dss.script(preset, ["data"], script="greet", packages="ray-ml-greeting").succeeds()
            assert re.search(r"hello to 2000 rows.*'ray-ml-greeting==1.2'", script.log)

    assert re.search(r"lacks .*pyarrow.*xgboost.*cluster-requirements.txt", refusal)
    assert "No matching distribution" in offline
    installed = re.search("Installing on the cluster: (.*)", recipe.log)[1]
    assert "xgboost-cpu" in installed
    assert "pydantic" not in installed  # Ray brings it
    assert "the driver's package versions" in recipe.log
    assert "deltalake" not in installed
    assert re.search(r"Installing on the cluster: deltalake.*2,000 rows .* Delta version 0", by_role.log, re.DOTALL)
    assert "Trying again" not in small.log
    assert "the driver does the work itself" in small.log
    versions = json.loads(bucket.latest("run.json"))["versions"]
    assert versions["ray"].startswith(OLDEST_RAY)
    assert versions["python"].split(".")[1] != str(sys.version_info.minor)
    predicted = dku_ray_ml.load_model(bucket.url("model")).predict(customers(seed=1))["prediction"]
    assert (predicted == customers(seed=1)["churn"]).mean() > 0.7


def test_nodes_that_join_a_head_with_no_cpus_after_the_submit(dss, bucket):
    dss.table("data", customers())
    with Ray(cpus=0) as ray:
        recipe = dss.train(ray.preset, target="churn", workers=2, cpus_per_worker=1, validation_fraction=0)
        recipe.wait_for("Waiting for resources. It has no node with CPUs")
        (group,) = ray.state("placement_groups")
        ray.add_node(1)
        ray.add_node(1)
        recipe.succeeds()
        addresses = {node["node_id"]: node["node_ip"] for node in ray.state("nodes")}
        used = {addresses[actor["node_id"]] for actor in ray.state("actors") if actor["class_name"] == "WorkerActor"}

    assert [bundle["unit_resources"].keys() for bundle in group["bundles"]] == [{"CPU"}] * 2
    assert used == {"127.0.0.2", "127.0.0.3"}
    assert json.loads(bucket.latest("metrics.json"))["rows"]["train"] == 2000
    assert "Installing" not in recipe.log


def test_a_gateway_with_a_private_authority_and_nodes_with_their_own_role(bucket, tmp_path):
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    bucket.put("data/a", customers())
    role = {name.upper(): value for name, value in bucket.server.keys.items()}

    def gatekeeper(request):
        return None if request.headers["X-Team"] == "risk" else 403

    with (
        Ray(cpus=1, has_token=False, **role) as ray,
        proxy(ray.preset["address"], gatekeeper, tmp_path / "server.pem") as address,
    ):
        settings = {
            "target": "churn",
            "effort": "manual",
            "rounds": 3,
            "address": address,
            "headers": {"X-Team": "risk"},
            "credentials": "cluster",
        }
        trust = {"ca_certificate": authority.cert_pem.bytes().decode()}
        with pytest.raises(ClusterError, match="not trusted"):
            dku_ray_ml.train(bucket.url("data"), bucket.url("model"), **settings)
        with pytest.raises(ClusterError, match="authentication off"):
            dku_ray_ml.train(bucket.url("data"), bucket.url("model"), **settings, **trust, token="unwanted")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_SECRET_ACCESS_KEY", "not the one that works")
            run = dku_ray_ml.train(bucket.url("data"), bucket.url("model"), **settings, **trust)

    assert run.metrics["rounds"] == 3
