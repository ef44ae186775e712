"""How often an evaluation raises a false alarm or misses a true one, and what it says of flattering metrics."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import dku_ray_ml
from tests.support.tables import customers, measures, write


def payments(seed, flagged=0.005, told=0.9, rows=12_000):
    """A rare flag nearly decides a rare class. `told` is the share of the flagged rows that have it."""
    random = np.random.default_rng(seed)
    is_flagged = random.random(rows) < flagged
    is_fraud = random.random(rows) < np.where(is_flagged, told, 0.001 + (0.9 - told) * flagged)
    return pd.DataFrame({"disputed": is_flagged * 1, "x": random.normal(size=rows).round(1), "fraud": is_fraud})


@pytest.fixture
def evaluate(faults, tmp_path):
    return lambda run, data, **settings: dku_ray_ml.evaluate(run, data, tmp_path / "out", **settings)


def test_false_and_missed_alarms_are_rare_for_a_rare_class(train, evaluate):
    false_alarms, found = 0, np.zeros(3)
    for seed in range(10):
        run = train(payments(seed), "fraud", effort="quick", refit=True)
        same, wave = evaluate(run, payments(100 + seed)), evaluate(run, payments(200 + seed, flagged=0.025))
        worse = evaluate(run, payments(300 + seed, told=0.1))
        false_alarms += bool(same["degraded"] or same["drifted"] or same["has_prediction_drifted"])
        found += wave["drifted"] == ["disputed"], wave["has_prediction_drifted"], bool(worse["degraded"])

    assert false_alarms <= 1
    assert found.min() >= 8


def test_rows_of_a_rare_flag_and_a_coarse_number_are_no_copies(train):
    assert [train(payments(seed), "fraud").record["split"]["copied_columns"] for seed in (1, 2, 3)] == [[]] * 3


def test_a_refit_that_moves_a_few_distinct_predictions_is_no_drift(train, evaluate):
    past, new = (measures(3000, seed).round() for seed in (0, 1))

    assert not evaluate(train(past, "y", refit=True), new)["has_prediction_drifted"]


def test_a_class_that_the_model_never_saw_counts_as_wrong(train, evaluate, tmp_path):
    past, new = (
        frame.assign(y=pd.cut(frame["a"], [-9, -0.5, 0.5, 9], labels=list("lmh")).astype(str))
        for frame in (measures(seed=0), measures(seed=1))
    )
    new["y"] = new["y"].mask(new["b"] > 0.3, "new")
    run = train(past, "y")

    found = evaluate(run, new.assign(y=new["y"].str.upper()), workers=2, segments=["b"])

    predicted = run.model.predict(new)["prediction"]
    assert found["metrics"]["accuracy"] == pytest.approx(sk.accuracy_score(new["y"], predicted))
    assert found["metrics"]["f1"] == pytest.approx(sk.f1_score(new["y"], predicted, average="macro"))
    assert {"accuracy", "logloss"} <= set(found["degraded"])
    assert "(never seen)" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize("refit", [True, False])
def test_it_tells_how_many_of_the_rows_the_model_learned_from(refit, train, evaluate, tmp_path):
    past, new = customers(2000, 0), customers(2000, 1)
    run, learned = train(past, "churn", refit=refit, workers=2), 1 if refit else 0.9
    past.sample(300, random_state=0).to_csv(tmp_path / "some.csv", index=False)

    assert evaluate(run, new)["learned_share"] == 0
    assert evaluate(run, pd.concat([new, past]))["learned_share"] == pytest.approx(learned / 2, abs=0.05)
    assert evaluate(run, tmp_path / "some.csv")["learned_share"] == pytest.approx(learned, abs=0.06)
    stored = json.loads((tmp_path / "out/evaluation.json").read_text())
    assert stored["learned_share"] > 0.8
    assert "The model learned from about" in stored["warnings"][0]
    assert "It learned from about" in (tmp_path / "out/report.html").read_text()


def test_rows_that_repeat_by_nature_are_told_by_their_file(train, evaluate, tmp_path):
    past, new = (write(tmp_path / f"{seed}.parquet", measures(2000, seed).round()) for seed in (0, 1))
    run = train(past, "y", refit=True)

    assert (evaluate(run, past)["learned_share"], evaluate(run, new)["learned_share"]) == (1, None)


def test_labels_that_are_all_unknown_are_degraded(train, evaluate):
    new = customers(seed=1)

    found = evaluate(train(customers(), "churn"), new.assign(churn=np.where(new["churn"] == "yes", "left", "stays")))

    assert (found["metrics"]["accuracy"], "accuracy" in found["degraded"]) == (0, True)
