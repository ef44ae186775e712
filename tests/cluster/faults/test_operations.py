"""The macros, the wait step, and `dku-ray status` and `stop`, against two real nodes."""

import json
import os
import re
import time

import pytest

from dku_ray_ml.cli import main
from dku_ray_ml.launch.processes import free_ports
from tests.cluster.long_run import start
from tests.support.parts import until
from tests.support.rays import QUICK_TO_NOTICE, Ray

STATUS, STOP = "python-runnables/ray-ml-status/runnable", "python-runnables/ray-ml-stop-job/runnable"
WAIT = "python-steps/ray-ml-wait-for-cluster/step"
SECRET = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"


@pytest.fixture(scope="module")
def ray():
    with Ray(cpus=1, **QUICK_TO_NOTICE) as cluster:
        cluster.add_node(1)
        yield cluster


def test_the_page_tells_of_every_job_and_only_a_projects_own_can_be_stopped(
    dss, ray, bucket, open_page, capsys, monkeypatch
):
    def show(**config):
        macro = dss.start(STATUS, {"cluster": ray.preset, **config}).succeeds()
        assert not {"xgboost", "pyarrow", "ray"} & set(macro.effects["modules"])
        return open_page(macro.effects["result"])

    def states(page):
        return page.locator("#jobs td:first-child").all_inner_texts()

    start(dss, ray.preset, workers=1, rounds=3).succeeds()
    start(dss, ray.preset, workers=1, task="binary", target="city").failure()
    ray.dashboard.submit(
        {
            "submission_id": "tutorial",
            "entrypoint": f"python train.py --epochs 5 --secret-key {SECRET} || echo {SECRET} && false",
        }
    )
    running = start(dss, ray.preset, workers=1, rounds=50_000)
    running.wait_for("Round ")
    own = {"ray-ml": "train", "project": "SALES", "node": "design", "recipe": "nightly", "user": "analyst"}
    ray.dashboard.submit({"submission_id": "queued", "entrypoint": "true", "entrypoint_num_cpus": 8, "metadata": own})
    _, failed, _, name, _ = (job["submission_id"] for job in ray.jobs())

    page = until(
        lambda: (
            (page := show(job=failed)).locator("#waiting").count() and "1 of 2" in page.inner_text("#cluster") and page
        )
    )
    assert page.inner_text("#verdict h1") == "Healthy"
    assert states(page) == ["Pending", "Running", "Failed", "Failed", "Succeeded"]
    assert "2 alive" in page.inner_text("#cluster")
    assert "1 × 8 CPU" in page.inner_text("#waiting")
    assert re.search(
        r"SALES\s+compute_model\s+analyst.*Round \d+ of 50000, validation auc 0\.\d", page.inner_text("#jobs"), re.S
    )
    assert "has 4 distinct values" in page.inner_text("#jobs")
    assert "Reading 60,000 rows" in page.inner_text("#chosen")
    assert "python train.py --epochs 5 --secret-key *** || echo ***" in page.inner_text("#jobs")
    assert SECRET not in page.content()
    assert page.locator("#jobs a").nth(1).get_attribute("href") == f"{ray.preset['address']}/#/jobs/{name}"
    if picture := os.environ.get("STATUS_PICTURE"):
        page.screenshot(path=picture, full_page=True)
    assert states(show(state="failed", this_project_only=True)) == ["Failed"]

    for attribute, other in (("project", "OTHER"), ("node", "automation")):
        with monkeypatch.context() as patch:
            patch.setattr(dss, attribute, other)
            assert not re.search("Round|distinct|Reading", show(job=failed).content())
            assert (
                "another project, DSS node or tool" in dss.start(STOP, {"cluster": ray.preset, "job": name}).failure()
            )
    assert "has stopped" in dss.start(STOP, {"cluster": ray.preset, "job": name}).succeeds().effects["result"]
    assert "was stopped" in running.failure()
    assert bucket.sizes("model/checkpoints/")
    assert "has stopped" in dss.start(STOP, {"cluster": ray.preset, "job": "queued"}).succeeds().effects["result"]

    monkeypatch.setenv("RAY_AUTH_TOKEN", ray.token)
    address = ["--address", ray.preset["address"]]
    ray.dashboard.submit({"submission_id": "sleeper", "entrypoint": "sleep 100"})
    assert (main(["stop", "sleeper", *address]), main(["stop", "nobody", *address]), main(["status", *address])) == (
        0,
        2,
        0,
    )
    assert re.search(rf"stopped +{name} +SALES", capsys.readouterr().out)
    assert main(["status", "--json", *address]) == 0
    assert {job["id"]: job["state"] for job in json.loads(capsys.readouterr().out)["jobs"]}["sleeper"] == "stopped"
    assert main(["status", "--address", f"127.0.0.1:{free_ports(1)[0]}"]) == 1


def test_a_killed_node_degrades_the_cluster_and_can_fail_a_scenario(dss, ray):
    ray.kill_node(ray.nodes[-1])
    until(lambda: any(node["state"] == "DEAD" for node in ray.state("nodes")))

    page = dss.start(STATUS, {"cluster": ray.preset}).succeeds().effects["result"]

    assert re.search("Degraded.*1 node.s. died.*127.0.0.2.*1 alive.*1 dead", page, re.S)
    assert "The cluster is degraded" in dss.start(STATUS, {"cluster": ray.preset, "fail_if_unhealthy": True}).failure()
    assert (
        "refused the token"
        in dss.start(STATUS, {"cluster": {**ray.preset, "token": "wrong"}}).succeeds().effects["result"]
    )


def test_the_wait_step_asks_for_resources_until_they_come_and_then_withdraws(dss):
    cluster = Ray(cpus=0)
    step = dss.start(WAIT, {"cluster": cluster.preset, "cpus": 2, "gpus": 1})
    step.wait_for("cannot be reached")
    with cluster as ray:
        step.wait_for("Requested 2 CPU")
        assert re.search(
            "Healthy.*no workers now", dss.start(STATUS, {"cluster": ray.preset}).succeeds().effects["result"], re.S
        )
        assert [group["state"] for group in ray.state("placement_groups")] == ["PENDING"]
        ray.add_node(2, "--num-gpus=1")
        step.succeeds()
        ray.assert_nothing_left()

        started = time.monotonic()
        message = dss.start(WAIT, {"cluster": ray.preset, "cpus": 2, "gpus": 3, "wait_seconds": 8}).failure()

        assert "not ready within 8 s. It has 1 of the 3 GPU(s) asked for." in message
        assert time.monotonic() - started >= 8
        ray.assert_nothing_left()
