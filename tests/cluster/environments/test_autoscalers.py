"""Clusters that start as a lone head, with node types that state no memory, as on GCP and Azure."""

import json

import pytest

from dku_ray_ml.launch.status import look
from dku_ray_ml.spec.operations import StatusSettings
from tests.support.autoscaler import AutoscalingRay
from tests.support.parts import until
from tests.support.tables import customers

# The reservation alone, since no device is behind a logical GPU.
RESERVE = """
import json, ray, types
from dku_ray_ml.cluster.placement import reserve
from dku_ray_ml.spec.cluster import Ceilings
from dku_ray_ml.spec.settings import TrainSettings
from dku_ray_ml.workers.sizing import GB, Demand

ray.init(address="auto")
ceilings = Ceilings(max_cpus=32, max_gpus=8, max_worker_cpus=8)
settings = TrainSettings(target="y", gpus_per_worker=1, wait_seconds=60)
job = types.SimpleNamespace(settings=settings, ceilings=ceilings)
_, shape = reserve(job, Demand(10**8, 100, 12 * GB), lambda shape: shape)
nodes = [node["Resources"] for node in ray.nodes() if node["Resources"].get("GPU")]
is_real = shape.memory_limit == int(nodes[0]["memory"] / 2)
print(json.dumps({"workers": shape.workers, "cpus": shape.cpus, "nodes": len(nodes), "has_real_memory": is_real}))
"""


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
        found = ray.run(RESERVE)

    assert json.loads(found.splitlines()[-1]) == {"workers": 2, "cpus": 4, "nodes": 1, "has_real_memory": True}
