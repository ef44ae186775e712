"""Intervals and segments: against a plain bootstrap, and against a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn import metrics as sk

from dku_ray_ml.columns.arrays import mix
from dku_ray_ml.metrics.bootstrap import Resampled
from dku_ray_ml.metrics.curves import Alone
from dku_ray_ml.metrics.evaluation import Evaluation
from dku_ray_ml.metrics.labels import Labels
from dku_ray_ml.metrics.plan import MetricPlan
from tests.support.tables import customers

PLANS = {
    "binary": MetricPlan("binary", "logloss", (), 0.4, costs=(1, 3)),
    "multiclass": MetricPlan("multiclass", "logloss", ()),
    "regression": MetricPlan("regression", "rmse", ()),
    "ranking": MetricPlan("ranking", "ndcg", ()),
}


def simulated(task, rows, seed, together=1):
    """So many rows `together` share their luck, and a key."""
    random = np.random.default_rng(seed)
    signal, noise = random.normal(size=rows), np.repeat(random.logistic(size=rows // together), together)
    keys = mix(np.arange(rows) // (5 if task == "ranking" else together))
    labels, scores, starts = signal + noise > 0.5, signal - 0.5, np.empty(0, int)
    if task == "regression":
        labels, scores = 30 + signal + noise, 30 + signal
    elif task != "binary":
        labels = np.digitize(signal + noise, [-0.7, 0.7])
        scores = np.outer(signal, [-1, 0, 1]) + np.array([0, 0.2, 0]) if task == "multiclass" else signal
        starts = np.arange(0, rows, 5) if task == "ranking" else starts
    weights = None if task == "ranking" else random.uniform(0.5, 2, rows)
    return Evaluation(PLANS[task], Labels(labels.astype(float), weights, starts, keys=keys), scores, Alone())


@pytest.mark.parametrize(("task", "together"), [*((task, 1) for task in PLANS), ("regression", 10), ("binary", 10)])
def test_the_truth_is_within_about_95_percent_of_them(task, together):
    names = PLANS[task].final
    truth, hits = simulated(task, 200_000, 0, together).metrics(names), []

    for seed in range(1000, 1080):
        resampled = Resampled(evaluation := simulated(task, 1000, seed, together))
        ends = resampled.intervals(evaluation.metrics(names), resampled.spread(names))
        hits.append([ends[name][0] <= truth[name] <= ends[name][1] for name in names])

    assert 0.9 <= np.mean(hits) <= 0.99
    assert np.mean(hits, axis=0).min() >= 0.85


def test_they_are_those_of_a_plain_bootstrap_with_scikit_learn():
    evaluation, random = simulated("binary", 1500, 3), np.random.default_rng(0)
    labels, weights, chances = evaluation.actual.values, evaluation.actual.weights, expit(evaluation.scores)
    plain = {"auc": sk.roc_auc_score, "average_precision": sk.average_precision_score}

    resampled = Resampled(evaluation)
    found = resampled.intervals(evaluation.metrics(plain), resampled.spread(plain))

    for name, metric in plain.items():
        draws = random.integers(0, 1500, (200, 1500))
        values = [metric(labels[rows], chances[rows], sample_weight=weights[rows]) for rows in draws]
        assert found[name] == pytest.approx(np.quantile(values, [0.025, 0.975]), abs=0.6 * np.std(values))


def test_repeating_each_groups_rows_does_not_narrow_them(train):
    frame = customers(1000).assign(person=np.arange(1000))

    once, often = (train(rows, "churn", split_by="person", rounds=2) for rows in (frame, pd.concat([frame] * 9)))

    widths = [np.diff(run.metrics["intervals"]["logloss"])[0] for run in (once, often)]
    assert widths[1] == pytest.approx(widths[0], rel=0.25)
    assert once.metrics["intervals"].keys() == once.metrics["final"]["validation"].keys()


def test_the_difference_from_the_model_in_use_is_paired(train, tmp_path):
    frame = customers(4000)
    first, same, worse = (
        train(frame, "churn", output=tmp_path / "m", max_depth=2, **more) for more in ({}, {}, {"exclude": ["city"]})
    )

    assert same.metrics["in_use"]["difference"]["auc"] == [0, 0]
    low, high = worse.metrics["in_use"]["difference"]["auc"]
    assert low < worse.metrics["final"]["validation"]["auc"] - first.metrics["final"]["validation"]["auc"] < high < 0


@pytest.fixture
def sales():
    """Noise is five times as large in the north."""
    random = np.random.default_rng(0)
    region = random.choice(["north", "south", "east", None], 6000)
    region[:6] = ["isle"] * 4 + ["rock", "reef"]
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, 6000), "D")
    frame = pd.DataFrame(
        {"x": random.uniform(0, 100, 6000), "region": region, "day": days.date, "is_new": days.day > 9}
    )
    return frame.assign(y=frame["x"] + random.normal(size=6000) * np.where(region == "north", 25, 5))


def test_segments_have_the_metrics_of_their_rows_whatever_the_workers(sales, train):
    settings = {"segments": ["region", "x", "day", "is_new"], "features": ["x"], "max_depth": 3}
    runs = [train(sales.round(), "y", sales, workers=workers, **settings) for workers in (1, 3)]

    found, notes = runs[1].metrics["segments"], runs[1].metrics["segment_notes"]
    errors = (sales["y"] - runs[1].model.predict(sales)["prediction"]).abs()
    regions = sales["region"].fillna("(missing)").replace({"rock": "(other)", "reef": "(other)"})
    assert {name: own["rows"] for name, own in found["region"].items()} == regions.value_counts().to_dict()
    for name in ("north", "isle", "(missing)"):
        assert found["region"][name]["mae"] == pytest.approx(errors[regions == name].mean())
    assert list(found["x"])[::4] == ["under 20", "80 and over"]
    assert found["x"]["20 to under 40"]["mae"] == pytest.approx(errors[sales["x"].between(20, 40)].mean())
    assert (set(found["is_new"]), next(iter(found["day"]))[:14]) == ({"true", "false"}, "before 2024-02")
    verdicts = {name: note["verdict"] for column in notes.values() for name, note in column.items() if note["verdict"]}
    assert verdicts == {"north": "worse", "isle": "too few rows", "(other)": "too few rows"}
    flat = [pd.json_normalize({key: run.metrics[key] for key in ("segments", "intervals")}).iloc[0] for run in runs]
    assert np.hstack(flat[0].tolist()) == pytest.approx(np.hstack(flat[1].tolist()), rel=1e-4)


def test_a_segment_column_must_be_in_the_validation_dataset(sales, train):
    with pytest.raises(Exception, match=r"validation dataset lacks.*'region'"):
        train(sales, "y", sales.drop(columns="region"), segments=["region"])


def test_mape_leaves_out_zeros_and_wape_keeps_them(sales, train):
    clipped = sales.assign(y=sales["y"].clip(0))
    frame = clipped[::2]

    run = train(clipped[1::2], "y", frame, metrics=["mape", "wape"])

    found, errors = run.metrics["final"]["validation"], (frame["y"] - run.model.predict(frame)["prediction"]).abs()
    assert found["mape"] == pytest.approx((errors / frame["y"])[frame["y"] != 0].mean())
    assert found["wape"] == pytest.approx(errors.sum() / frame["y"].sum())
