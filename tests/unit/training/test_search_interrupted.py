"""A search under lost workers, restarts and a clock."""

import math
import time
from types import SimpleNamespace

import pytest

from dku_ray_ml.errors import RayMlError
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import orders, write

ORDERS = orders(500)[["seller", "note", "size0", "size1", "price"]]


def stored(run):
    return run.booster_bytes, run.features, run.metrics["search"]


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"effort": "best"}, "_gather usable_splits try_out choose_members _learned fit_member _mean_booster"),
        ({"sample": 200}, "_has_sample try_out _sums"),
    ],
)
def test_the_seed_decides_the_model_whichever_workers_are_lost(settings, steps, search, faults):
    settings = settings | {"workers": 2, "max_restarts": 9}
    undisturbed = search(ORDERS, "price", **settings)
    faults.at |= {step: Loss.DIED if number % 2 else "dies after" for number, step in enumerate(steps.split())}

    disturbed = search(ORDERS, "price", **settings)

    assert (faults.at, disturbed.metrics["restarts"]) == ({}, len(steps.split()))
    assert stored(disturbed) == stored(undisturbed)
    assert search(ORDERS, "price", seed=1, **settings).booster_bytes != undisturbed.booster_bytes


def test_it_resumes_in_each_stage_and_repeats_no_trial(search, faults, tmp_path):
    data, settings = write(tmp_path / "a.parquet", ORDERS), {"checkpoint_seconds": 1e-9, "max_restarts": 0}
    undisturbed = search(data, "price", "best", **settings)
    trials = [number for number, step in enumerate(faults.calls) if step == "try_out"]
    faults.calls.clear()

    for step in (trials[2], "choose_members", "fit_member", "_mean_booster"):
        faults.at[step] = Loss.DIED
        with pytest.raises(RayMlError):
            search(data, "price", "best", output=tmp_path / "out", **settings)
    resumed = search(data, "price", "best", output=tmp_path / "out", **settings)

    assert stored(resumed) == stored(undisturbed)
    assert (faults.calls.count("try_out"), faults.calls.count("fit_member")) == (len(trials) + 1, 3)


@pytest.mark.parametrize("limit", [{"budget_minutes": 60}, {"timeout_minutes": 60}])
@pytest.mark.parametrize("trials", [0, 2])
def test_when_the_time_runs_out_the_best_model_so_far_is_stored(limit, trials, search, faults, monkeypatch):
    """After so many trials, the budget's clock jumps past the search's share."""

    def monotonic():
        is_late = "usable_splits" in faults.calls and faults.calls.count("try_out") >= trials
        return time.monotonic() + 2400 * is_late

    monkeypatch.setattr("dku_ray_ml.training.auto.budget.time", SimpleNamespace(monotonic=monotonic))

    metrics = search(ORDERS, "price", **limit).metrics

    assert (metrics["search"]["is_cut_short"], len(metrics["search"]["tried"])) == (True, trials)
    assert any("time" in warning for warning in metrics["warnings"])
    assert metrics["final"]["validation"]["rmse"] < metrics["baseline"]["rmse"]


def test_a_budget_that_is_spent_at_once_ends_even_a_long_fit(search):
    run = search(ORDERS, "price", "best", budget_minutes=1e-6, rounds=50_000)

    assert run.metrics["rounds"] < 50_000
    assert math.isfinite(run.metrics["final"]["validation"]["rmse"])
    assert any("time ran out" in warning for warning in run.metrics["warnings"])
