"""Rates by group, the simple model and permutation importance."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import dku_ray_ml
from tests.support.tables import write


def people(rows, seed):
    random = np.random.default_rng(seed)
    sex = random.choice(["f", "m"], rows)
    frame = pd.DataFrame({"sex": sex, "hours": random.integers(0, 40, rows) + 12 * (sex == "m")})
    frame = frame.assign(
        years=random.integers(0, 30, rows), noise=random.random(rows), team=random.choice(list("abc"), rows)
    )
    score = frame["hours"] / 8 + frame["years"] / 12 - 5
    return frame.assign(pay=score + random.normal(0, 0.3, rows), y=(random.logistic(size=rows) < score).astype(int))


TRAIN, TEST = people(4000, 0), people(3000, 1)
FEATURES = ["hours", "years", "noise"]


def test_each_group_has_its_rates_in_training_and_in_evaluation(train, tmp_path):
    run = train(TRAIN, "y", TEST, features=FEATURES, segments=["sex", "team"], threshold=0.4, workers=2)
    dku_ray_ml.evaluate(run, write(tmp_path / "new.parquet", TEST), tmp_path / "out")

    flagged = run.model.predict(TEST)["prediction"]
    expected = {
        "flagged": flagged.groupby(TEST["sex"]).mean(),
        "false_positive_rate": flagged[TEST["y"] == 0].groupby(TEST["sex"]).mean(),
        "false_negative_rate": 1 - flagged[TEST["y"] == 1].groupby(TEST["sex"]).mean(),
    }
    evaluated = json.loads((tmp_path / "out/evaluation.json").read_text())
    for found, page in ((run.metrics, Path(run.report)), (evaluated, tmp_path / "out/report.html")):
        for name, by_sex in expected.items():
            assert {sex: found["segments"]["sex"][sex][name] for sex in "fm"} == pytest.approx(by_sex.to_dict())
            gap = found["segment_gaps"]["sex"][name]
            assert (gap["highest"], gap["gap"]) == (by_sex.idxmax(), pytest.approx(np.ptp(by_sex.to_numpy())))
            assert 0 < gap["interval"][0] < gap["gap"] < gap["interval"][1]
            assert found["segment_gaps"]["team"][name]["interval"][0] < 0
        share, (low, high) = expected["flagged"]["f"], found["segment_notes"]["sex"]["f"]["rate_intervals"]["flagged"]
        assert high - low == pytest.approx(
            2 * 1.96 * np.sqrt(share * (1 - share) / (TEST["sex"] == "f").sum()), rel=0.15
        )
        assert "The largest gap between groups is in the" in page.read_text()
        assert "Who is flagged, by sex" in page.read_text()


def test_the_simple_model_does_as_scikit_learns_tree_of_its_depth(train):
    of_classes = train(TRAIN, "y", TEST, features=FEATURES, workers=2)
    of_numbers = train(TRAIN, "pay", TEST, features=FEATURES, rounds=30)

    options = {"max_depth": 3, "min_samples_leaf": 20}
    chances = DecisionTreeClassifier(**options).fit(TRAIN[FEATURES], TRAIN["y"]).predict_proba(TEST[FEATURES])[:, 1]
    numbers = DecisionTreeRegressor(**options).fit(TRAIN[FEATURES], TRAIN["pay"]).predict(TEST[FEATURES])
    simple = of_classes.metrics["simple_model"]["metrics"]
    assert simple["logloss"] == pytest.approx(log_loss(TEST["y"], chances), rel=0.01)
    assert simple["auc"] == pytest.approx(roc_auc_score(TEST["y"], chances), rel=0.01)
    rmse = of_numbers.metrics["simple_model"]["metrics"]["rmse"]
    assert rmse == pytest.approx(mean_squared_error(TEST["pay"], numbers) ** 0.5, rel=0.02)
    assert rmse > 1.5 * of_numbers.metrics["final"]["validation"]["rmse"]
    assert "One shallow tree reaches" in Path(of_numbers.report).read_text()


def test_permutation_importance_is_the_harm_on_rows_that_the_model_did_not_learn(train):
    run, other = (train(TRAIN, "y", TEST, features=FEATURES, rounds=60, workers=count) for count in (1, 3))

    found = run.metrics["permutation_importance"]

    def loss(frame):
        return log_loss(TEST["y"], run.model.predict(frame)["proba_1"])

    harm = {name: loss(TEST.assign(**{name: TEST[name].to_numpy()[::-1]})) - loss(TEST) for name in FEATURES}
    assert (found["rows"], found["unshuffled"]) == (len(TEST), pytest.approx(loss(TEST), rel=1e-4))
    assert (list(found["columns"]), found["columns"]) == (FEATURES, pytest.approx(harm, rel=0.15, abs=0.02))
    assert run.metrics["importance"]["noise"] > 0.15  # the gain is fooled by it
    assert other.metrics["permutation_importance"]["columns"] == pytest.approx(found["columns"], abs=1e-6)
