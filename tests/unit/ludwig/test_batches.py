"""How the workers divide each batch among them."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dku_ray_ml.columns.arrays import mix
from dku_ray_ml.ludwig.batches import DistributedBatches


def divided(shares, epoch, batch_size):
    """For each worker, its batches as the rows' places, and their weights."""

    def of_worker(places, total):
        rows = DistributedBatches(places, lambda: None, mix(places), 7, len(shares), total)
        batches, weights = rows.batches_for_epoch(epoch, batch_size)
        return [places[indexes] for indexes in batches], weights

    totals = []  # what the workers add up: first their rows, and then their rows in each batch
    of_worker(np.concatenate(shares), lambda values: totals.append(values) or values)
    return [of_worker(places, lambda _, sums=iter(totals): next(sums)) for places in shares]  # noqa: B008


@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), st.integers(1, 40), st.integers(0, 99))
def test_the_workers_mean_loss_is_that_of_the_batch_that_one_worker_would_have(sizes, batch_size, epoch):
    places = np.arange(sum(sizes))
    losses = np.random.default_rng(0).random(len(places))

    ((whole_batches, whole_weights),) = divided([places], epoch, batch_size)
    by_worker = divided(np.split(places, np.cumsum(sizes)[:-1]), epoch, batch_size)

    used = [rows for rows, weight in zip(whole_batches, whole_weights, strict=True) if weight]
    assert sorted(np.concatenate(used)) == list(places)
    for step, (rows, weight) in enumerate(zip(whole_batches, whole_weights, strict=True)):
        mean = np.mean([losses[batches[step]].mean() * weights[step] for batches, weights in by_worker])
        assert np.isclose(mean, losses[rows].mean() * weight)


def test_each_epoch_has_other_batches():
    first, second = (divided([np.arange(100)], epoch, 10)[0][0][0] for epoch in (0, 1))

    assert set(first) != set(second)
