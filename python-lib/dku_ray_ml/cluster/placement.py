"""Reserving all of a job's workers at once, or none."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import ray
from packaging.version import Version
from ray.util.placement_group import PlacementGroup, placement_group, placement_group_table, remove_placement_group
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from ..channel.events import say
from ..errors import ClusterError
from ..spec.jobs import TableJob
from ..spec.settings import JobSettings, RunSettings
from ..workers.sizing import (
    GB,
    PROCESS_BYTES,
    Demand,
    Node,
    Shape,
    bundle_for,
    choose_shape,
    is_far_below,
    offered_memory,
)
from .packages import ActorOptions
from .ray_internals import free_by_node

_CHECKED_NODES = 16


def reserve(job: TableJob, demand: Demand, adapt: Callable[[Shape], Shape]) -> tuple[PlacementGroup, Shape]:
    """Raises `ClusterError` after `wait_seconds`. A size of our own choosing then falls back to what is free."""
    settings = job.settings
    group, shape = _wait_for_fair_share(job, demand, adapt)
    if not group and (free := _shape_of_free(job, demand, may_grow=False)):
        smaller = adapt(free)
        if smaller != shape and (group := _placed(job, smaller, 5)):
            say(f"The cluster did not grow in {settings.wait_seconds:g} s; going on with {smaller}")
            shape = smaller
    if not group:
        raise ClusterError(
            f"The cluster had no room for {shape} within {settings.wait_seconds:g} s. {_supply()} "
            f"Ask for fewer or smaller workers, add nodes, or raise {settings.title('wait_seconds')}."
            + _old_autoscaler()
        )
    return group, replace(shape, memory_limit=_memory_limit(job, group))


def _wait_for_fair_share(
    job: TableJob, demand: Demand, adapt: Callable[[Shape], Shape]
) -> tuple[PlacementGroup | None, Shape]:
    """Take what is free. If that is far less than the cluster could give, ask for more until enough comes free."""
    deadline, up = time.monotonic() + job.settings.wait_seconds, _nodes(is_free=False)
    is_scaled_to_zero = job.autoscales and sum(node["Alive"] for node in ray.nodes()) == 1
    whole = choose_shape(demand, job.settings, job.ceilings, [] if is_scaled_to_zero else up)

    def fair() -> Shape | None:
        free = _shape_of_free(job, demand, may_grow=True)
        return free if free and not is_far_below(free, whole, demand) else None

    chosen = fair()
    say(f"Asking for {(shape := adapt(chosen or whole))}")
    if chosen or not up or is_scaled_to_zero:
        return _placed(job, shape, job.settings.wait_seconds), shape
    group = _placed(job, shape, job.settings.wait_seconds, is_outdated=lambda: fair() not in (None, whole))
    if group or time.monotonic() > deadline:
        return group, shape
    say(f"Asking for {(shape := adapt(fair() or whole))} instead")
    return _placed(job, shape, deadline - time.monotonic()), shape


def _shape_of_free(job: TableJob, demand: Demand, may_grow: bool) -> Shape | None:
    free = _nodes(is_free=True)
    return choose_shape(demand, job.settings, job.ceilings, free, may_grow, _nodes(is_free=False)) if free else None


def shape_of_driver(job: TableJob) -> Shape:
    here = ray.get_runtime_context().get_node_id()
    memory = next(int(node["Resources"].get("memory", GB)) for node in ray.nodes() if node["NodeID"] == here)
    say("The table is small, so the driver does the work itself")
    return Shape(1, 1, 0, min(offered_memory(job.ceilings, []) or memory, memory))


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


def seats_on_each_node(job: TableJob) -> list[ActorOptions]:
    """At least two, and GPU nodes first. A cluster with no worker node is asked for one."""
    if not _nodes(is_free=False):
        wait_for_room([{"CPU": 1}], job.settings)
    free = free_by_node()
    nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU", 0) >= 1]
    gpus = {node: min(int(free.get(node, {}).get("GPU", 0)), 1) for node in nodes}
    chosen = sorted(nodes, key=lambda node: -gpus[node])[:_CHECKED_NODES]
    return [
        {
            "num_cpus": 0,
            "num_gpus": gpus.pop(node, 0),
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False),
        }
        for node in (chosen if len(chosen) > 1 else 2 * chosen)
    ]


def wait_for_room(bundles: list[dict[str, float]], settings: RunSettings) -> None:
    """For a library that reserves its own workers, and would wait for them without end."""
    if not (group := _group(bundles, settings.wait_seconds)):
        cpus, gpus = (sum(bundle.get(name, 0) for bundle in bundles) for name in ("CPU", "GPU"))
        raise ClusterError(
            f"The cluster had no room for {cpus:g} CPU(s) and {gpus:g} GPU(s) within {settings.wait_seconds:g} s. "
            f"{_supply()} Ask for fewer, add nodes, or raise {settings.title('wait_seconds')}." + _old_autoscaler()
        )
    remove_placement_group(group)


def _placed(
    job: TableJob, shape: Shape, seconds: float, is_outdated: Callable[[], bool] = lambda: False
) -> PlacementGroup | None:
    bundle = bundle_for(shape, _nodes(is_free=job.autoscales))  # a fixed cluster can only come free
    # Nothing else would keep apart the workers that each need most of a node's memory.
    is_alone = "memory" not in bundle and not shape.gpus and 0 < offered_memory(job.ceilings, []) < 2 * shape.memory
    is_alone &= shape.memory > 4 * PROCESS_BYTES
    return _group([bundle] * shape.workers, seconds, "STRICT_SPREAD" if is_alone else "PACK", is_outdated)


def _memory_limit(job: TableJob, group: PlacementGroup) -> int:
    """For each worker, on the nodes that they really got."""
    sharing = Counter(placement_group_table(group)["bundles_to_node_id"].values())
    reserved, free = group.bundle_specs[0].get("memory", 0), free_by_node()
    totals = {node["NodeID"]: node["Resources"].get("memory", 0) for node in ray.nodes()}
    limit = min(
        min(totals[node], free.get(node, {"memory": totals[node]}).get("memory", 0) + count * reserved) / count
        for node, count in sharing.items()
    )
    return int(min(limit, offered_memory(job.ceilings, []) or limit))


def _old_autoscaler() -> str:
    if Version(ray.__version__) >= Version("2.45"):
        return ""
    return (
        " If the cluster autoscales, use Ray 2.45 or later, or an idle limit above the time that a node takes to start."
    )


def _group(
    bundles: list[dict[str, float]],
    seconds: float,
    strategy: str = "PACK",
    is_outdated: Callable[[], bool] = lambda: False,
) -> PlacementGroup | None:
    group: PlacementGroup = placement_group(bundles, strategy=strategy)
    started = time.monotonic()
    remind = started + min(3, seconds / 2)
    while not group.wait(1):
        if time.monotonic() > started + seconds or is_outdated():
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
        f"{sum(node.memory for node in total) / GB:.1f} GB on {len(total)} node(s), "
        f"of which {sum(node.cpus for node in free)} CPU(s) are free; the largest node has "
        f"{max(node.cpus for node in total)}."
    )
