"""The job that asks for resources until the cluster has them."""

import time

import ray
from ray.util.placement_group import placement_group, remove_placement_group

from ..channel.events import Event, say
from ..cluster.driver import Driver
from ..spec.jobs import ReserveJob


def run(job: ReserveJob, driver: Driver) -> Event:
    # Not the autoscaler's request_resources: that replaces other users' requests, and outlives a killed job.
    request = placement_group([{"CPU": 1.0}] * job.cpus + [{"GPU": 1.0}] * job.gpus)
    say(f"Requested {job.cpus} CPU(s) and {job.gpus} GPU(s)")
    try:
        while (has := ray.cluster_resources()).get("CPU", 0) < job.cpus or has.get("GPU", 0) < job.gpus:
            time.sleep(0.5)
    finally:
        remove_placement_group(request)
    return {}
