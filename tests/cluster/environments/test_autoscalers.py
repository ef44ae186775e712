"""Clusters that start as a lone head. A node type states no memory on GCP and Azure, and does on AWS and KubeRay."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from dku_ray_ml.launch.load import autoscales
from dku_ray_ml.launch.status import look
from dku_ray_ml.spec.operations import StatusSettings
from dku_ray_ml.workers.sizing import GB
from tests.support.autoscaler import AutoscalingRay
from tests.support.parts import until
from tests.support.rays import Ray
from tests.support.tables import customers

# The reservation alone, since no device is behind a logical GPU, and no table behind these sizes.
RESERVE = """
import json, ray, types
from dku_ray_ml.cluster.placement import reserve
from dku_ray_ml.spec.cluster import Ceilings
from dku_ray_ml.spec.settings import TrainSettings
from dku_ray_ml.workers.sizing import GB, Demand

ray.init(address="auto", log_to_driver=False)
settings = TrainSettings(target="y", gpus_per_worker={gpus}, wait_seconds=60)
job = types.SimpleNamespace(settings=settings, ceilings=Ceilings(**{ceilings}), autoscales={autoscales})
group, shape = reserve(job, Demand({rows}, 100, {gigabytes} * GB), lambda shape: shape)
hosts = set(ray.util.placement_group_table(group)["bundles_to_node_id"].values())
memory = [node["Resources"]["memory"] for node in ray.nodes() if node["NodeID"] in hosts]
print(json.dumps([shape.workers, shape.cpus, shape.memory_limit, memory]))
"""


def reserved(ray, rows, gigabytes, gpus=0, **ceilings):
    """The workers, the CPUs and the memory limit of each, and the memory of each node that they are on."""
    sizes = {"rows": rows, "gigabytes": gigabytes, "gpus": gpus, "ceilings": ceilings}
    printed = ray.run(RESERVE.format(autoscales=autoscales(ray.dashboard), **sizes))
    return json.loads(re.search(r"\[\d+, \d+, .*\]\]", printed)[0])  # the autoscaler prints its news there too


@pytest.mark.parametrize("version", [1, 2])
def test_a_job_makes_the_cluster_grow_and_the_status_shows_what_waits(version, dss, bucket):
    dss.table("data", customers())
    with AutoscalingRay(version, {"CPU": 2}) as ray:
        dss.train(ray.preset, target="churn", workers=2, wait_seconds=60).succeeds()
        too_large = dss.train(ray.preset, target="churn", workers=1, cpus_per_worker=3, wait_seconds=60)
        until(lambda: look(ray.dashboard, StatusSettings(), None).waiting == ["1 × 3 CPU"], 60)
        status = look(ray.dashboard, StatusSettings(), None)
        too_large.process.terminate()
        too_large.process.wait()

    assert json.loads(bucket.latest("run.json"))["workers"] == 2
    assert (status.verdict, status.nodes_alive, status.resources["CPU"]) == ("healthy", 2, {"used": 0, "total": 2})
    assert ("own health" in str(status.notes)) == (version == 2)


def test_gpu_workers_share_a_node_and_get_its_real_memory():
    with AutoscalingRay(2, {"CPU": 8, "GPU": 2}) as ray:
        workers, cpus, limit, (memory,) = reserved(ray, 10**8, 12, gpus=1, max_cpus=32, max_gpus=8, max_worker_cpus=8)

    assert (workers, cpus, limit) == (2, 4, int(memory / 2))


@pytest.mark.parametrize("version", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_a_large_job_does_not_settle_for_the_head_and_gets_a_node_for_each_worker_that_fills_one(version):
    offered = int(0.7 * 6 * GB)

    with AutoscalingRay(version, {"CPU": 4, "memory": offered}, head_cpus=1) as ray:
        until(lambda: autoscales(ray.dashboard), 30)
        found = reserved(ray, 8 * 10**5, 6, max_worker_cpus=4, max_worker_memory_gb=6)

    assert found == [2, 2, offered, [offered, offered]]


def test_a_job_waits_for_a_busy_cluster_and_does_not_settle_for_its_last_cpu():
    with Ray(cpus=8) as ray, ThreadPoolExecutor() as threads:
        other = "import ray; from ray.util import *; ray.init(namespace='other'); "
        ray.run(other + "placement_group([{'CPU': 7}], name='held', lifetime='detached').wait()")
        waiting = threads.submit(reserved, ray, 10**7, 1)
        until(lambda: "PENDING" in [group["state"] for group in ray.state("placement_groups")] or waiting.done())
        ray.run(other + "remove_placement_group(get_placement_group('held'))")

        assert not autoscales(ray.dashboard)
        assert waiting.result()[:2] == [1, 8]
