import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray.autoscaler._private.resource_demand_scheduler import get_bin_pack_residual

from dku_ray_ml.spec.cluster import Ceilings
from dku_ray_ml.spec.settings import TrainSettings
from dku_ray_ml.workers.sizing import (
    GB,
    PROCESS_BYTES,
    Demand,
    Node,
    bundle_for,
    choose_shape,
    is_far_below,
    training_bytes,
    training_demand,
)

NODES = st.builds(Node, st.integers(1, 32), st.integers(1, 128).map(lambda size: size * GB))


def shape(rows, nodes, settings=None, **ceilings):
    return choose_shape(
        Demand(rows, 50, training_bytes(rows, 50)),
        TrainSettings(target="y", **settings or {}),
        Ceilings(**ceilings),
        nodes,
    )


def test_a_small_table_takes_one_cpu_and_a_large_one_the_cluster():
    nodes = [Node(16, 64 * GB)] * 4

    assert [(chosen.workers, chosen.cpus) for chosen in (shape(10_000, nodes), shape(10**8, nodes))] == [
        (1, 1),
        (4, 16),
    ]


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({"effort": "manual"}, (1, 1)),
        ({"effort": "manual", "trials": 3}, (1, 12)),
        ({}, (2, 12)),
        ({"effort": "best"}, (3, 16)),
        ({"folds": 5}, (4, 16)),
    ],
)
def test_a_search_takes_cpus_for_its_trials_on_as_few_nodes_as_it_can(settings, size):
    given = TrainSettings(target="y", **settings)

    chosen = choose_shape(training_demand(100_000, 50, given), given, Ceilings(), [Node(16, 64 * GB)] * 4)

    assert (chosen.workers, chosen.cpus) == size


def test_an_empty_cluster_is_asked_for_what_the_preset_allows():
    chosen = shape(10**9, [], max_cpus=100, max_worker_cpus=8, max_worker_memory_gb=44)

    assert 96 <= chosen.workers * chosen.cpus <= 100
    assert chosen.workers * chosen.memory >= training_bytes(10**9, 50)


@settings(max_examples=150)
@given(
    st.lists(NODES, min_size=1, max_size=5),
    st.floats(0, 10).map(lambda power: int(10**power)),
    *[st.integers(1, 40)] * 3,
)
def test_a_chosen_size_keeps_the_ceilings_and_without_them_fits_the_nodes(nodes, rows, total, largest, memory):
    free = shape(rows, nodes)
    capped = shape(rows, nodes, max_cpus=total, max_worker_cpus=largest, max_worker_memory_gb=memory)

    assert sum(min(node.cpus // free.cpus, node.memory // free.memory) for node in nodes) >= free.workers >= 1
    assert capped.workers * capped.cpus <= total
    assert capped.cpus <= largest
    assert capped.memory <= 0.7 * memory * GB


@pytest.mark.parametrize("offered", [None, 41])
def test_a_worker_fits_what_ray_offers_of_the_stated_node(offered):
    nodes = [Node(16, offered * GB)] if offered else []

    chosen = shape(9 * 10**8, nodes, max_cpus=64, max_worker_cpus=16, max_worker_memory_gb=64)

    assert chosen.memory <= chosen.memory_limit == int((offered or 0.7 * 64) * GB)


@pytest.mark.parametrize(("nodes", "cpus"), [([Node(48, 130 * GB, 4)], 12), ([Node(8, 20 * GB)], 4)])
def test_a_gpu_worker_takes_its_share_of_a_node(nodes, cpus):
    preset = {"max_cpus": 192, "max_gpus": 16, "max_worker_cpus": 48, "max_worker_memory_gb": 192}

    chosen = shape(12 * 10**7, nodes, {"gpus_per_worker": 1}, **preset)

    assert (chosen.workers, chosen.cpus) == (4, cpus)


@pytest.mark.parametrize(("rows", "free", "waits"), [(10**4, 1, False), (10**8, 1, True), (10**8, 40, False)])
def test_a_job_waits_only_if_far_less_is_free_than_it_could_use(rows, free, waits):
    demand = Demand(rows, 50, training_bytes(rows, 50))

    assert is_far_below(shape(rows, [Node(free, 200 * GB)]), shape(rows, [Node(64, 200 * GB)]), demand) == waits


@settings(max_examples=150)
@given(
    st.lists(st.builds(Node, st.integers(1, 64), st.integers(GB, 256 * GB), st.integers(0, 8)), max_size=4),
    st.floats(0, 10).map(lambda power: int(10**power)),
    st.sampled_from([0, 16, 200]),
    st.integers(0, 1),
)
def test_memory_is_asked_for_only_where_no_node_need_start(nodes, rows, total, gpus):
    chosen = shape(rows, nodes, {"gpus_per_worker": gpus}, max_cpus=total)

    bundle = bundle_for(chosen, nodes)

    offers = [{"CPU": node.cpus, "memory": node.memory, "GPU": node.gpus} for node in nodes]
    unplaced = get_bin_pack_residual(offers, [bundle | {"memory": chosen.memory}] * chosen.workers)[0]
    assert ("memory" in bundle) == (not unplaced)
    assert total or not unplaced or not any(node.gpus >= gpus for node in nodes)


@settings(max_examples=300)
@given(st.lists(NODES, min_size=1, max_size=4), NODES, st.floats(0, 10).map(lambda power: int(10**power)))
def test_more_room_never_gives_a_worse_shape(nodes, added, rows):
    """Worse: what was in memory goes to disk, or the job gets far fewer CPUs for no gain in memory."""
    demand = Demand(rows, 50, training_bytes(rows, 50))
    larger = [Node(node.cpus, 2 * node.memory) for node in nodes]

    def fits(one):
        return PROCESS_BYTES + demand.bytes / one.workers <= one.memory_limit

    before = shape(rows, nodes)
    for after in (shape(rows, [*nodes, added]), shape(rows, larger)):
        assert fits(after) >= fits(before)
        assert fits(after) > fits(before) or 2 * after.workers * after.cpus >= before.workers * before.cpus


@pytest.mark.parametrize("rows", [9 * 10**8, 2 * 10**9])
def test_rows_that_need_more_memory_start_no_more_nodes_than_the_presets_cpus_allow(rows):
    chosen = shape(rows, [], max_cpus=64, max_worker_cpus=16, max_worker_memory_gb=64)

    assert (chosen.workers, chosen.cpus) == (4, 16)
