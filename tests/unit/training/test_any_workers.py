"""The number of workers does not change the model."""

import numpy as np
import pandas as pd
import pytest

from dku_ray_ml.rows.sampling import is_in_round
from tests.support.tables import customers, orders

RANDOM = np.random.default_rng(0)
FRAME = customers(24_000).assign(
    noise=RANDOM.normal(size=24_000),
    serial=10**12 + RANDOM.integers(0, 3000, 24_000),  # float32 would merge these
    price=lambda rows: RANDOM.lognormal(8 + rows["age"] / 50),
    weight=RANDOM.uniform(0.5, 2, 24_000),
)
SAMPLED = {"subsample": 0.6, "colsample_bynode": 0.7, "max_bin": 16}  # so few bins are taken from a sample


def assert_same(runs, rows):
    one, three = (run.model.predict(rows).select_dtypes("number") for run in runs)

    assert [run.record["workers"] for run in runs] == [1, 3]
    np.testing.assert_allclose(one, three, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("churn", {"xgboost_params": SAMPLED}),
        ("city", {"xgboost_params": SAMPLED}),
        ("price", {"xgboost_params": SAMPLED, "weight": "weight", "refit": True}),
        ("price", {"loss": "tweedie"}),
        ("churn", {"effort": "quick", "rounds": 24, "learning_rate": None}),
    ],
)
def test_one_worker_and_three_predict_the_same(target, settings, train):
    assert_same([train(FRAME, target, workers=workers, **settings) for workers in (1, 3)], FRAME[:2000])


@pytest.mark.parametrize("effort", ["standard", "best"])
def test_so_they_do_after_a_search_on_dated_rows_with_text(effort, search):
    assert_same([search(orders(), "price", effort, workers=workers) for workers in (1, 3)], orders(seed=1))


def test_so_they_do_if_the_hold_out_takes_nearly_all_of_one_workers_rows(train):
    # The third share starts on day 20,960, and the hold-out on day 21,000.
    dated = customers(30_000).assign(day=np.arange(30_000) + 960)
    settings = {"time_column": "day", "validation_fraction": 0.332, "refit": False, "effort": "quick"}

    runs = [train(dated, "churn", workers=count, rounds=24, learning_rate=None, **settings) for count in (1, 3)]

    assert_same(runs, dated[:2000])


def test_rare_values_that_the_sample_for_bins_misses_can_be_split_on(train):
    rows = 200_000
    flag = np.isin(np.arange(rows), [5, 90_001, 150_002]).astype(float)
    amount = np.where(np.arange(rows) % 500 == 7, RANDOM.uniform(1, 2, rows), 0)  # too many values to count them all
    frame = pd.DataFrame({"flag": flag, "amount": amount, "y": 10 * flag + 5 * (amount > 1.5)})

    run = train(frame, "y", workers=2, validation_fraction=0, xgboost_params={"max_bin": 16, "lambda": 0})

    new = pd.DataFrame({"flag": [0, 1, 0, 0], "amount": [0, 0, 1.1, 1.9]})
    assert list(run.model.predict(new)["prediction"]) == pytest.approx([0, 10, 0, 5], abs=0.5)


def test_each_round_draws_its_share_of_the_rows_independently():
    hashes = RANDOM.integers(0, 2**32, 100_000, np.uint32)

    drawn = np.array([is_in_round(hashes, 0.3, seed, number) for seed in (0, 1) for number in range(20)])

    assert np.abs(drawn.mean(axis=1) - 0.3).max() < 0.006
    assert np.abs(np.corrcoef(drawn) - np.eye(40)).max() < 0.02
