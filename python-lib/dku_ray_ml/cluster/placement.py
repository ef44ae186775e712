"""Reserving all of a job's workers at once, or none."""

import time
from collections.abc import Callable

import ray
from ray.util.placement_group import PlacementGroup, placement_group, placement_group_table, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from ..channel.events import say
from ..errors import ClusterError
from ..spec.jobs import TableJob
from ..spec.settings import JobSettings, RunSettings
from ..workers.sizing import GB, Demand, Node, Shape, choose_shape
from .packages import ActorOptions
from .ray_internals import free_by_node


def reserve(job: TableJob, demand: Demand, adapt: Callable[[Shape], Shape]) -> tuple[PlacementGroup, Shape]:
    """Raises `ClusterError` after `wait_seconds`. A size of our own choosing then falls back to what is free."""
    settings = job.settings
    shape = adapt(choose_shape(demand, settings, job.ceilings, _nodes(is_free=True) or _nodes(is_free=False)))
    say(f"Asking for {shape}")
    group = _placed(shape, settings.wait_seconds)
    if not group and (free := _nodes(is_free=True)):
        smaller = adapt(choose_shape(demand, settings, job.ceilings, free, may_grow=False))
        if smaller != shape and (group := _placed(smaller, 5)):
            say(f"The cluster did not grow in {settings.wait_seconds:g} s; going on with {smaller}")
            shape = smaller
    if not group:
        raise ClusterError(
            f"The cluster had no room for {shape} within {settings.wait_seconds:g} s. {_supply()} "
            f"Ask for fewer or smaller workers, add nodes, or raise {settings.title('wait_seconds')}."
        )
    return group, shape


def shape_of_driver(job: TableJob) -> Shape:
    here = ray.get_runtime_context().get_node_id()
    memory = next(int(node["Resources"].get("memory", GB)) for node in ray.nodes() if node["NodeID"] == here)
    say("The table is small, so the driver does the work itself")
    return Shape(1, 1, 0, min(int(job.ceilings.max_worker_memory_gb * GB) or memory, memory))


def seats(group: PlacementGroup, shape: Shape, settings: JobSettings) -> list[ActorOptions]:
    """Ray's options for each worker's actor."""
    if not settings.uses_xgboost_ray:
        return [
            {
                "num_cpus": shape.cpus,
                "num_gpus": shape.gpus,
                "scheduling_strategy": PlacementGroupSchedulingStrategy(group, bundle),
            }
            for bundle in range(shape.workers)
        ]
    # xgboost_ray's actors cannot join our group. They get its CPUs, and our workers wait beside them.
    nodes = placement_group_table(group)["bundles_to_node_id"].values()
    remove_placement_group(group)
    return [{"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=True)} for node in nodes]


def wait_for_room(bundles: list[dict[str, float]], settings: RunSettings) -> None:
    """For a library that reserves its own workers, and would wait for them without end."""
    if not (group := _group(bundles, settings.wait_seconds)):
        cpus, gpus = (sum(bundle.get(name, 0) for bundle in bundles) for name in ("CPU", "GPU"))
        raise ClusterError(
            f"The cluster had no room for {cpus:g} CPU(s) and {gpus:g} GPU(s) within {settings.wait_seconds:g} s. "
            f"{_supply()} Ask for fewer, add nodes, or raise {settings.title('wait_seconds')}."
        )
    remove_placement_group(group)


def _placed(shape: Shape, seconds: float) -> PlacementGroup | None:
    bundle: dict[str, float] = {"CPU": shape.cpus, "memory": shape.memory} | ({"GPU": 1} if shape.gpus else {})
    return _group([bundle] * shape.workers, seconds)


def _group(bundles: list[dict[str, float]], seconds: float) -> PlacementGroup | None:
    group: PlacementGroup = placement_group(bundles, strategy="PACK")
    started = time.monotonic()
    remind = started + min(3, seconds / 2)
    while not group.wait(1):
        if time.monotonic() > started + seconds:
            remove_placement_group(group)
            return None
        if time.monotonic() > remind:
            say(f"Waiting for resources. {_supply()}")
            remind += 60
    return group


def _nodes(is_free: bool) -> list[Node]:
    supplies = free_by_node().values() if is_free else [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [
        Node(int(has["CPU"]), int(has["memory"]), int(has.get("GPU", 0)))
        for has in supplies
        if has.get("CPU", 0) >= 1 and has.get("memory", 0) > 0
    ]


def _supply() -> str:
    total, free = _nodes(is_free=False), _nodes(is_free=True)
    if not total:
        return "It has no node with CPUs."
    return (
        f"It has {sum(node.cpus for node in total)} CPU(s), {sum(node.gpus for node in total)} GPU(s) and "
        f"{sum(node.memory for node in total) / GB:.1f} GB on "
        f"{len(total)} node(s), "
        f"of which {sum(node.cpus for node in free)} CPU(s) are free; the largest node has "
        f"{max(node.cpus for node in total)}."
    )
