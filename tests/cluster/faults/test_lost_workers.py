"""Workers that die, hang, lose their node or run out of memory."""

import json

import pytest

from dku_ray_ml.launch.small_jobs import free_cpus
from tests.cluster.long_run import outcome, start
from tests.support.gate import Gate
from tests.support.parts import until
from tests.support.proxy import proxy
from tests.support.rays import QUICK_TO_NOTICE, Ray
from tests.support.tables import orders

HERE = "127.0.0.1"  # the one loopback address at which Ray can run a driver
DRAIN = """
import os, time, ray
from ray.core.generated.autoscaler_pb2 import DrainNodeReason as Reason
client, deadline = ray._raylet.GcsClient(os.environ["RAY_ADDRESS"]), int(1000 * time.time())
assert client.drain_node("{}", Reason.DRAIN_NODE_REASON_PREEMPTION, "spot", deadline)[0]
"""


@pytest.fixture(scope="module")
def ray():
    with Ray(cpus=0, **QUICK_TO_NOTICE) as cluster:
        cluster.add_node(1, address=HERE)
        cluster.add_node(1, address=HERE)
        yield cluster


@pytest.fixture(autouse=True)
def _nothing_is_left(ray):
    yield
    ray.assert_nothing_left()


def test_rank_0_and_then_its_replacement_are_killed_and_the_survivor_reads_nothing_again(dss, ray, bucket, undisturbed):
    with proxy(bucket.server.endpoint, gate := Gate()) as dss.endpoint:
        recipe = start(dss, ray.preset)
        recipe.wait_for(r"Round ([2-9]\d|1\d\d) ")
        first, survivor = ray.workers()
        gate.reads.clear()
        first.kill()
        until(lambda: set(ray.workers()) - {first, survivor}).pop().kill()
        recipe.succeeds()

    model, metrics = outcome(bucket)
    assert (model == undisturbed, metrics["restarts"]) == (True, 2)
    assert set(gate.reads) == {"a.parquet"}


def test_a_search_and_its_blend_outlive_a_worker_each(dss, ray, bucket):
    dss.table("data", orders(600)[["seller", "note", "size0", "price"]])

    recipe = dss.train(ray.preset, target="price", effort="best", workers=2)
    for stage in ("Checking settings", "Fitting 6 models"):
        recipe.wait_for(stage)
        ray.workers()[0].kill()
    recipe.succeeds()

    metrics = json.loads(bucket.latest("metrics.json"))
    assert (metrics["restarts"], len(metrics["search"]["members"])) == (2, 6)
    assert json.loads(bucket.latest("run.json"))["workers"] == 2
    assert metrics["final"]["validation"]["rmse"] < metrics["baseline"]["rmse"]


def test_a_worker_that_hangs_is_replaced(dss, ray, bucket, undisturbed):
    recipe = start(dss, ray.preset, stall_seconds=8)
    recipe.wait_for("Round ")
    ray.workers()[1].suspend()
    recipe.succeeds()

    assert "Restart 1 of at most 3: worker 1 made no progress for 8 s\n" in recipe.log
    assert outcome(bucket)[0] == undisturbed


def test_a_lost_node_is_made_up_for_by_the_workers_that_are_left(dss, ray, bucket):
    recipe = start(dss, ray.preset, wait_seconds=5)
    recipe.wait_for("Round ")
    ray.kill_node(ray.nodes[-1])
    recipe.succeeds()
    ray.add_node(1, address=HERE)

    assert "the other 1 take over all the rows" in recipe.log
    assert outcome(bucket)[1]["final"]["validation"]["auc"] > 0.8


def test_a_preempted_node_is_made_up_for_by_a_new_one_at_no_restart(dss, ray, bucket, undisturbed):
    recipe = start(dss, ray.preset, max_restarts=0)
    recipe.wait_for("Round ")
    (worker,) = [worker for worker in ray.workers() if ray.nodes[-1].pid in {one.pid for one in worker.parents()}]
    ray.run(DRAIN.format(next(actor["node_id"] for actor in ray.state("actors") if actor["pid"] == worker.pid)))
    ray.kill_node(ray.nodes[-1])
    ray.add_node(1, address=HERE)
    recipe.succeeds()

    assert outcome(bucket)[0] == undisturbed


def test_a_small_job_that_loses_its_node_is_done_by_a_worker_on_another(dss, ray, bucket):
    until(lambda: free_cpus(ray.dashboard) >= 2)  # Ray reports the last job's CPUs as free a little late
    with proxy(bucket.server.endpoint, gate := Gate(is_shut=True)) as dss.endpoint:
        recipe = start(dss, ray.preset, workers=0)
        gate.wait_for_readers(1)
        above = {parent.pid for parent in ray.processes("-m dku_ray_ml.jobs")[0].parents()}
        ray.kill_node(next(node for node in ray.nodes if node.pid in above))
        gate.open()
        recipe.succeeds()
    ray.add_node(1, address=HERE)

    assert "Its process or its node was lost. Trying again with a worker" in recipe.log
    assert outcome(bucket)[1]["final"]["validation"]["auc"] > 0.8


def test_running_out_of_memory_is_told_with_what_the_data_needs(dss, ray):
    tight = ray.add_node(1, address=HERE, RAY_memory_usage_threshold="0.001", RAY_min_memory_free_bytes="-1")

    message = start(dss, ray.preset, workers=3).failure()

    ray.kill_node(tight)
    assert "ran out of memory, and Ray ended it. The data needs about 0.9 GB" in message
    assert "Use more workers" in message
