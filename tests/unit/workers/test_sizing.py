import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dku_ray_ml.spec.cluster import Ceilings
from dku_ray_ml.spec.settings import JobSettings, TrainSettings
from dku_ray_ml.workers.sizing import GB, Demand, Node, choose_shape, training_bytes, training_demand


def shape(rows, nodes, settings=None, **ceilings):
    return choose_shape(
        Demand(rows, 50, training_bytes(rows, 50)), JobSettings(**settings or {}), Ceilings(**ceilings), nodes
    )


def test_a_small_table_takes_one_cpu_and_a_large_one_the_cluster():
    nodes = [Node(16, 64 * GB)] * 4

    assert [(chosen.workers, chosen.cpus) for chosen in (shape(10_000, nodes), shape(10**8, nodes))] == [
        (1, 1),
        (4, 16),
    ]


@pytest.mark.parametrize(("effort", "size"), [("manual", (1, 1)), ("standard", (1, 4)), ("best", (5, 4))])
def test_a_search_takes_more_cpus_and_a_blend_more_workers(effort, size):
    given = TrainSettings(target="y", effort=effort)

    chosen = choose_shape(training_demand(100_000, 50, given), given, Ceilings(), [Node(16, 64 * GB)] * 4)

    assert (chosen.workers, chosen.cpus) == size


def test_an_empty_cluster_is_asked_for_what_the_preset_allows():
    chosen = shape(10**9, [], max_cpus=100, max_worker_cpus=8, max_worker_memory_gb=30)

    assert 96 <= chosen.workers * chosen.cpus <= 100
    assert chosen.workers * chosen.memory >= training_bytes(10**9, 50)


@settings(max_examples=150)
@given(
    st.lists(
        st.builds(Node, st.integers(1, 32), st.integers(1, 128).map(lambda size: size * GB)), min_size=1, max_size=5
    ),
    st.floats(0, 10).map(lambda power: int(10**power)),
    *[st.integers(1, 40)] * 3,
)
def test_a_chosen_size_keeps_the_ceilings_and_without_them_fits_the_nodes(nodes, rows, total, largest, memory):
    free = shape(rows, nodes)
    capped = shape(rows, nodes, max_cpus=total, max_worker_cpus=largest, max_worker_memory_gb=memory)

    assert sum(min(node.cpus // free.cpus, node.memory // free.memory) for node in nodes) >= free.workers >= 1
    assert capped.workers * capped.cpus <= total
    assert capped.cpus <= largest
    assert capped.memory <= memory * GB
