"""A search under lost workers, restarts and a clock."""

import math
import time
from types import SimpleNamespace

import pytest

from dku_ray_ml.errors import JobError, RayMlError
from dku_ray_ml.training import pipeline
from dku_ray_ml.training.boosting.native import _RoundLog
from dku_ray_ml.training.efforts.learning_rate import FitPlanner
from dku_ray_ml.training.search.budget import Budget
from dku_ray_ml.training.search.runner import TrialRunner
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import customers, measures, orders, write

ORDERS = orders(500)[["seller", "note", "size0", "size1", "price"]]


def stored(run):
    return run.booster_bytes, run.features, run.metrics["search"], run.metrics["cross_validation"]


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({"effort": "best"}, "_gather can_validate run_trial _select _fit_on_sample _fit_member _replay _mean_booster"),
        ({"effort": "best", "sample": 200}, "from_numbers boost _mean_booster"),
        ({"folds": 2}, "_gather run_trial _fit_member _encoding_and_some_rows _measure_fold"),
        ({"sample": 200}, "_keep_only run_trial _sums"),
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
    trials = [number for number, step in enumerate(faults.calls) if step == "run_trial"]
    faults.calls.clear()

    for step in (trials[2], "_select", "_fit_member", "_mean_booster"):
        faults.at[step] = Loss.DIED
        with pytest.raises(RayMlError):
            search(data, "price", "best", output=tmp_path / "out", **settings)
    resumed = search(data, "price", "best", output=tmp_path / "out", **settings)

    assert stored(resumed) == stored(undisturbed)
    assert (faults.calls.count("run_trial"), faults.calls.count("_fit_member")) == (len(trials) + 1, 4)


@pytest.mark.parametrize("limit", [{"budget_minutes": 60}, {"timeout_minutes": 60}])
@pytest.mark.parametrize("trials", [0, 2])
def test_when_the_time_runs_out_the_best_model_so_far_is_stored(limit, trials, search, faults, monkeypatch):
    """After so many trials, the budget's clock jumps past the search's share."""

    def monotonic():
        is_late = "can_validate" in faults.calls and faults.calls.count("run_trial") >= trials
        return time.monotonic() + 2400 * is_late

    monkeypatch.setattr("dku_ray_ml.training.search.budget.time", SimpleNamespace(monotonic=monotonic))

    metrics = search(ORDERS, "price", **limit).metrics

    assert (metrics["search"]["is_cut_short"], len(metrics["search"]["tried"])) == (True, trials)
    assert any("time" in warning for warning in metrics["warnings"])
    assert metrics["final"]["validation"]["rmse"] < metrics["baseline"]["rmse"]


def test_features_that_clearly_helped_are_kept_if_there_is_no_time_to_check_them(search, monkeypatch):
    run, clock = TrialRunner.run, SimpleNamespace(monotonic=time.monotonic)

    def late(self, activity, *rest):
        if activity == "Checking features":
            clock.monotonic = lambda: time.monotonic() + 2400
        return run(self, activity, *rest)

    monkeypatch.setattr("dku_ray_ml.training.search.budget.time", clock)
    monkeypatch.setattr(TrialRunner, "run", late)

    stored = search(orders(2000), "price", has_low_rung=True, budget_minutes=60, split="random")

    assert stored.metrics["search"]["is_cut_short"]
    assert {"arithmetic", "linear"} & {one["kind"] for one in stored.features["derived"]}


def test_a_refit_that_the_time_cuts_short_does_not_replace_the_finished_model(search, monkeypatch):
    whole, refit = search(ORDERS, "price", rounds=40), pipeline._refit
    monkeypatch.setattr(pipeline, "_refit", lambda training, rows, config, _: refit(training, rows, config, Budget(0)))

    run = search(ORDERS, "price", rounds=40, refit=True)

    assert (run.booster_bytes, run.metrics["rows"]["refit"]) == (whole.booster_bytes, 0)
    assert any("ran out in the refit" in warning for warning in run.metrics["warnings"])


def test_a_blend_is_refitted_on_all_rows_even_if_they_outgrow_the_sample(search, faults):
    run = search(customers(1550), "churn", "best", sample=1000, rounds=3, refit=True)

    assert (run.metrics["search"]["is_sampled"], run.metrics["rows"]["refit"]) == (False, 1550)
    assert (faults.calls.count("_fit_member"), faults.calls.count("begin"), run.metrics["rounds"]) == (3, 3, 9)


@pytest.mark.parametrize(("sample", "members"), [(200, 3), (10**6, 0)])
def test_a_fit_that_is_planned_shorter_for_the_budget_says_so_and_more_time_buys_more(
    sample, members, search, monkeypatch
):
    """A round of each member is said to take a minute."""
    monkeypatch.setattr(FitPlanner, "round_seconds", lambda self, result, members: 60 * members)

    short, longer, ample = (
        search(ORDERS, "price", "best", sample, budget_minutes=minutes).metrics for minutes in (5, 15, 10**5)
    )

    assert [one["search"]["is_cut_short"] for one in (short, ample)] == [True, False]
    assert short["rounds"] < longer["rounds"] < ample["rounds"]
    assert [len(one["search"]["members"]) for one in (short, ample)] == [
        members,
        3,
    ]  # in turn, they use the time that is left


def test_a_budget_that_is_spent_at_once_ends_even_a_long_fit(search):
    run = search(ORDERS, "price", "best", budget_minutes=1e-6, rounds=50_000)

    assert run.metrics["rounds"] < 50_000
    assert math.isfinite(run.metrics["final"]["validation"]["rmse"])
    assert any("time ran out" in warning for warning in run.metrics["warnings"])


def test_it_resumes_in_the_blend_of_a_refit(search, faults, tmp_path):
    data, settings = write(tmp_path / "a.parquet", ORDERS), {"checkpoint_seconds": 1e-9, "refit": True}
    undisturbed = search(data, "price", "best", **settings)
    last_member = len(faults.calls) - 1 - faults.calls[::-1].index("_fit_member")
    faults.calls.clear()
    faults.at[last_member] = Loss.DIED

    with pytest.raises(RayMlError):
        search(data, "price", "best", output=tmp_path / "out", max_restarts=0, **settings)

    assert stored(search(data, "price", "best", output=tmp_path / "out", **settings)) == stored(undisturbed)


@pytest.mark.parametrize("validation_fraction", [0, 0.1])
def test_the_early_stopping_rows_are_the_same_after_resuming_on_fewer_workers(
    validation_fraction, search, tmp_path, monkeypatch
):
    """Without sampling, the number of workers changes no tree, so any other loss would be of other rows."""
    data, tell = write(tmp_path / "a.parquet", measures(3000).round(1)), _RoundLog.tell
    unsampled = {"subsample": 1, "colsample_bynode": 1}
    settings = {"sample": 500, "learning_rate": 0.1, "xgboost_params": unsampled, "checkpoint_seconds": 1e-9}
    settings |= {"validation_fraction": validation_fraction, "output": tmp_path / "out"}

    def stop(self, metrics, history):
        if len(history) >= 8:
            raise JobError("stopped")

    def early_stopping_losses(run):
        return [entry["reading"]["watched"] for entry in run.metrics["history"] if "reading" in entry]

    monkeypatch.setattr("dku_ray_ml.training.boosting.native._SNAPSHOT_BYTES_PER_SECOND", 1e18)
    monkeypatch.setattr("dku_ray_ml.training.boosting.native._CALL_SECONDS", 0)
    undisturbed = search(data, "y", workers=3, **settings)
    monkeypatch.setattr(_RoundLog, "tell", stop)
    with pytest.raises(JobError, match="stopped"):
        search(data, "y", workers=3, **settings)
    monkeypatch.setattr(_RoundLog, "tell", tell)

    resumed = search(data, "y", workers=1, **settings)

    assert len(early_stopping_losses(resumed)) > 3
    assert early_stopping_losses(resumed) == pytest.approx(early_stopping_losses(undisturbed), rel=1e-4)
