"""Cross-validation and backtests."""

import numpy as np
import pandas as pd
import pytest

from dku_ray_ml.errors import DataError, RayMlError
from dku_ray_ml.training.data.loading import HeldRows
from dku_ray_ml.training.validation import cross_validation
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import customers, measures, write

FRAME = customers(900).assign(number=np.arange(900), shop=np.arange(900) % 37, week=np.arange(900) // 30)
FRAME = FRAME.assign(spend=FRAME["spend"].round(-1))


@pytest.fixture
def sides(monkeypatch):
    """For each fold, the numbers of the rows that it trains on and is measured on."""
    found, measure = {}, cross_validation._measure_fold

    def recording(worker, model, *more):
        for is_measured, batch in worker.get(HeldRows).sides(model.split):
            found.setdefault(model.split, ([], []))[is_measured].extend(batch["\x1fsegment number"].to_pylist())
        return measure(worker, model, *more)

    recording.__qualname__, recording.__module__ = "_measure_fold", cross_validation.__name__
    monkeypatch.setattr(cross_validation, "_measure_fold", recording)
    return lambda: [[FRAME.loc[sorted(map(int, rows))] for rows in both] for both in found.values()]


def folded(train, target="churn", **settings):
    usual = {"folds": 3, "segments": ["number"], "exclude": ["number"], "rounds": 3, "split": "random"}
    return train(FRAME, target, **usual | settings)


def test_each_fold_has_the_metrics_of_a_run_on_its_rows_alone(train, sides):
    run = folded(train, workers=2)

    found, counts = run.metrics["cross_validation"], [measured["churn"].value_counts() for _, measured in sides()]
    alone = [train(trained, "churn", measured, rounds=3, exclude=["number"]) for trained, measured in sides()]
    assert found["folds"] == [pytest.approx(one.metrics["final"]["validation"], rel=1e-5) for one in alone]
    aucs = [one["auc"] for one in found["folds"]]
    assert (found["mean"]["auc"], found["std"]["auc"]) == pytest.approx((np.mean(aucs), np.std(aucs)))
    assert np.ptp(counts, axis=0).max() <= 1
    measured = pd.concat(measured for _, measured in sides())
    assert (len(measured), measured.index.is_unique) == (run.metrics["rows"]["train"], True)
    assert run.booster_bytes == folded(train, folds=0, workers=2).booster_bytes
    assert folded(train).metrics["cross_validation"]["mean"] == pytest.approx(found["mean"], rel=1e-5)


@pytest.mark.parametrize("settings", [{"split_by": "shop"}, {"task": "ranking", "group": "shop", "target": "spend"}])
def test_no_group_or_query_is_cut(settings, train, sides):
    assert folded(train, workers=2, **settings).metrics["cross_validation"]["kind"] == "group"

    assert [set(trained["shop"]) & set(measured["shop"]) for trained, measured in sides()] == [set()] * 3


def test_backtests_learn_from_a_growing_past(train, sides):
    found = folded(train, time_column="week", validation_fraction=0.2, workers=3).metrics["cross_validation"]

    spans = [(trained["week"].max(), *measured["week"].agg(["min", "max"])) for trained, measured in sides()]
    assert (spans, found["since"]) == ([(5, 6, 11), (11, 12, 17), (17, 18, 23)], ["6", "12", "18"])
    assert [rows["train"] for rows in found["rows"]] == [180, 360, 540]


def test_what_the_search_learns_from_the_target_does_not_reach_a_folds_rows(search):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"seller": random.integers(0, 300, 1200).astype(str), "y": random.random(1200) < 0.5})

    found = search(frame, "y", folds=3, validation_fraction=0, categorical=["seller"]).metrics["cross_validation"]

    assert found["mean"]["auc"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    "settings",
    [
        {"early_stopping_rounds": 2, "threshold": "auto"},
        {"effort": "quick", "threshold": "auto", "refit": True},
        {"target": "city", "calibrate": True},
    ],
)
def test_folds_go_with_what_else_is_chosen(settings, train):
    run = folded(train, folds=2, **settings)

    assert run.metrics["cross_validation"]["mean"]["logloss"] == pytest.approx(
        run.metrics["final"]["validation"]["logloss"], rel=0.25
    )


def test_it_repeats_no_fold_on_resuming_and_survives_lost_workers(train, faults, tmp_path, capsys):
    data, settings = write(tmp_path / "a.parquet", FRAME), {"folds": 3, "rounds": 3, "workers": 2}
    whole = train(data, "churn", **settings)
    third = [number for number, step in enumerate(faults.calls) if step == "_measure_fold"][4]
    faults.at[len(faults.calls) + third] = Loss.DIED
    with pytest.raises(RayMlError, match="Gave up"):
        train(data, "churn", output=tmp_path / "m", max_restarts=0, **settings)
    assert "A checkpoint of the fit of fold 3 is stored" in capsys.readouterr().out
    faults.at |= {
        "_starts": Loss.DIED,
        "_measure_fold": "dies after",
        "_find_leaks": Loss.DIED,
        "_partial_dependence": Loss.DIED,
    }

    calls_before = len(faults.calls)
    resumed = train(data, "churn", output=tmp_path / "m", **settings)

    assert faults.calls[calls_before:].count("begin") == 2  # on each worker, for the stored model alone
    assert all(resumed.metrics[key] == whole.metrics[key] for key in ("cross_validation", "effects", "intervals"))
    assert (resumed.metrics["restarts"], (tmp_path / "m/checkpoints").exists()) == (4, False)


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"churn": FRAME.index % 450 == 1}, {}, "needs 3 training rows of each class, but 'true' has"),
        ({"shop": FRAME["shop"] % 2}, {"split_by": "shop"}, "needs at least 3 values of 'shop'"),
        ({"week": FRAME["week"] // 10}, {"time_column": "week"}, "needs at least 4 values of 'week'"),
        ({"churn": FRAME["week"] > 20}, {"time_column": "week"}, "In fold 1 of 3: .* one class only"),
    ],
)
def test_rows_that_cannot_be_folded_are_refused(change, settings, message, train):
    with pytest.raises(DataError, match=message):
        train(FRAME.assign(**change), "churn", folds=3, validation_fraction=0, split="random", **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"folds": 1}, "'Folds' .* is 1"),
        ({"segments": ["cty"]}, "Did you mean 'city'"),
        ({"segments": ["city"], "validation_fraction": 0}, "'Segments' .* needs validation rows"),
        ({"threshold": "cost", "cost_false_positive": 1}, "needs both"),
        ({"cost_false_negative": 5}, "no effect unless"),
        ({"coverage": 0.9, "calibrate": True}, "Clear one"),
        ({"coverage": 0.9, "task": "binary"}, "is for a regression"),
        ({"coverage": 0.9, "loss": "quantile"}, "only one end"),
        ({"calibrate": True, "task": "regression"}, "is for classes"),
        ({"exposure": "age"}, "poisson or tweedie"),
        ({"metrics": ["mape"], "task": "binary"}, "does not apply"),
        ({"folds": 2, "engine": "xgboost_ray"}, "cannot honour 'Folds'"),
        ({"insight": True}, "Only the DSS recipe"),
    ],
)
def test_settings_that_make_no_sense_together_are_refused_before_the_job(settings, message, train, faults):
    with pytest.raises(RayMlError, match=message):
        train(FRAME, "churn", **settings)

    assert faults.calls == []


def test_with_a_time_column_early_stopping_goes_by_the_latest_training_rows(train):
    day = np.arange(3000) // 30
    frame = pd.DataFrame({"day": day, "y": np.where(day < 76, np.sin(day) + 3 * (day == 75), 0)})

    run = train(frame, "y", time_column="day", effort="quick", early_stopping_rounds=3, rounds=60, learning_rate=0.1)

    assert run.metrics["rounds"] < 10  # on random rows, every round would seem to help


@pytest.mark.parametrize(
    "settings",
    [
        {"xgboost_params": {"monotone_constraints": {"a": 1}}},
        {"xgboost_params": {"interaction_constraints": [["a"], ["b", "day"]]}},
        {"features": ["a", "b"]},
    ],
)
def test_a_named_column_may_be_empty_in_the_first_period(settings, train):
    frame = measures(400).assign(day=np.arange(400))

    run = train(frame.assign(a=frame["a"].where(frame["day"] > 150)), "y", time_column="day", folds=3, **settings)

    assert (len(run.metrics["cross_validation"]["folds"]), "a" in run.model.columns) == (3, True)
