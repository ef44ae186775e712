"""Metrics and warnings that a user acts on: each is there when it should be, and only then."""

import numpy as np
import pandas as pd
import pytest

from dku_ray_ml.errors import DataError, SettingsError
from tests.support.tables import customers, write

FRAME = customers(4000)
CHURNED = (FRAME["churn"] == "yes").to_numpy()
RISING = {"monotone_constraints": {"age": 1}}


def warnings(run):
    return " ".join(run.metrics["warnings"])


def shifting(rows=2000):
    """The level of `sales` rises for good after the first half."""
    random = np.random.default_rng(0)
    step = np.arange(rows)
    return pd.DataFrame(
        {"step": step, "x": random.normal(size=rows), "sales": 50 * (step > rows / 2) + random.normal(size=rows)}
    )


@pytest.mark.parametrize("threshold", [0.5, "auto", 0.01])
def test_the_baseline_is_the_best_constant_whatever_the_threshold(threshold, train):
    held_out = customers(1000, seed=1)
    share = (held_out["churn"] == "yes").mean()

    baseline = train(FRAME, "churn", held_out, threshold=threshold).metrics["baseline"]

    assert baseline["accuracy"] == pytest.approx(1 - share)
    assert baseline["f1"] == pytest.approx(2 * share / (1 + share))


def test_each_regression_metric_has_its_own_best_constant(train):
    held_out = customers(1000, seed=1)
    spend, learned = held_out["spend"], FRAME["spend"]

    baseline = train(FRAME, "spend", held_out, loss="quantile", quantile=0.9, workers=2).metrics["baseline"]

    assert baseline["rmse"] == pytest.approx(((spend - learned.mean()) ** 2).mean() ** 0.5)
    assert baseline["mae"] == pytest.approx((spend - learned.median()).abs().mean(), rel=1e-4)
    assert baseline["coverage"] == pytest.approx((spend <= learned.quantile(0.9)).mean(), abs=0.002)


@pytest.mark.parametrize("as_time", [lambda step: step, lambda step: pd.to_datetime(step, unit="D")])
def test_the_time_column_stays_an_input_so_a_shifted_level_is_learned(as_time, train):
    run = train(shifting().assign(step=lambda rows: as_time(rows["step"])), "sales", time_column="step", rounds=20)

    assert run.metrics["final"]["validation"]["mae"] < 1.5


def test_a_quantile_reports_its_coverage_and_warns_when_that_is_off(train):
    steady = train(FRAME, "spend", loss="quantile", quantile=0.9, max_depth=2)
    rising = shifting().assign(sales=lambda rows: rows["sales"] + rows["step"] / 10)
    moved = train(rising, "sales", loss="quantile", quantile=0.9, time_column="step", rounds=20)

    covered = (rising["sales"] <= moved.model.predict(rising)["prediction"])[1800:].mean()
    assert moved.metrics["final"]["validation"]["coverage"] == pytest.approx(covered)
    assert f"coverage of the validation rows is {covered:.0%}" in warnings(moved)
    assert steady.metrics["final"]["validation"]["coverage"] == pytest.approx(0.9, abs=0.04)
    assert "coverage" not in warnings(steady)


def test_a_validation_dataset_that_holds_training_rows_is_refused(train, tmp_path):
    data, fresh = write(tmp_path / "data/part.parquet", FRAME), customers(600, seed=1)
    partly = pd.concat([fresh, FRAME.sample(400, random_state=0)])
    refused = [(data, "is the training dataset"), (FRAME[::-1], "About 100% of"), (partly, "About 40% of")]

    for validation, message in refused:
        with pytest.raises(DataError, match=message):
            train(data.parent, "churn", validation, output=tmp_path / "model", workers=2)

    assert not (tmp_path / "model/runs").exists()
    assert train(FRAME, "churn", fresh, exclude=["spend"]).metrics["rows"]["validation"] == 600  # rows repeat anyway


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("churn", lambda told, noise: np.where(told & CHURNED, "moved away", "other")),
        ("churn", lambda told, noise: np.where(told & CHURNED, np.abs(noise), 0)),
        ("churn", lambda told, noise: np.where(told, CHURNED, np.nan)),
        ("churn", lambda told, noise: noise + 10 * (told & CHURNED)),
        ("churn", lambda told, noise: np.where(told & CHURNED, np.nan, noise)),
        ("city", lambda told, noise: np.where(told, FRAME["city"], None)),
        ("spend", lambda told, noise: np.where(told, FRAME["spend"], 80 + 20 * noise)),
        ("spend", lambda told, noise: np.where(told, FRAME["spend"] * 0.2, np.nan)),
    ],
)
def test_a_leak_on_part_of_the_rows_is_named(target, leak, train):
    random = np.random.default_rng(1)
    frame = FRAME.assign(note=leak(random.random(len(FRAME)) < 0.3, random.normal(size=len(FRAME))))

    assert "leak on part of the rows: 'note'" in warnings(train(frame, target, workers=2))


@pytest.mark.parametrize("strength", [0, 1, 2, 3])
def test_a_strong_honest_column_is_no_leak(strength, train):
    random = np.random.default_rng(strength)
    x = random.normal(size=20_000)
    frame = pd.DataFrame({"x": x, "band": x.round().astype(str), "y": strength * x + random.logistic(size=len(x)) > 0})

    assert "leak" not in warnings(train(frame, "y", categorical=["band"]))


def test_a_classifier_that_flags_no_row_says_so(train):
    assert "flags no validation row" in warnings(train(FRAME, "churn", threshold=0.999))
    assert "flags no training row" in warnings(train(FRAME, "churn", threshold=0.999, validation_fraction=0))
    assert "flags" not in warnings(train(FRAME, "churn"))


def test_a_class_weight_is_named_as_the_cause_of_a_poor_log_loss(train):
    said = warnings(train(FRAME, "churn", xgboost_params={"scale_pos_weight": 30}))

    assert "scale_pos_weight=30 makes the positive class's probabilities too high" in said
    assert not any(wrong in said for wrong in ("Check the features", "Overfitting"))


@pytest.mark.parametrize("labels", [("no", "maybe"), (1.0, 2.0), (2, 3)])
def test_a_constraint_on_an_unexpected_positive_class_is_refused(labels, train):
    frame = FRAME.assign(churn=np.where(CHURNED, *labels), age=-FRAME["age"])

    with pytest.raises(SettingsError, match=r"monotone_constraints would act on.*positive.class"):
        train(frame, "churn", xgboost_params=RISING)
    named = train(frame, "churn", xgboost_params=RISING, positive_class=str(labels[1]))
    assert named.metrics["final"]["validation"]["auc"] > 0.75


@pytest.mark.parametrize(
    "settings", [{"threshold": 0.3}, {"metrics": ["recall"]}, {"xgboost_params": {"scale_pos_weight": 2}}]
)
def test_a_setting_that_depends_on_an_unexpected_positive_class_warns(settings, train):
    inverted = train(FRAME.assign(churn=3 - CHURNED), "churn", **settings)

    assert inverted.features["target"]["classes"] == [3, 2]
    assert "The positive class is '2'" in warnings(inverted)
    assert "The positive class is" not in warnings(train(FRAME.assign(churn=CHURNED.astype(int)), "churn", **settings))


def test_rows_that_were_oversampled_before_the_split_are_refused(train):
    frame = (
        customers(300)
        .assign(noise=np.random.default_rng(0).normal(size=300))
        .sample(2000, replace=True, random_state=0)
    )

    with pytest.raises(DataError, match="rows are also training rows"):
        train(frame[:1600], "churn", validation=frame[1600:])
