"""Stored metrics equal scikit-learn's on the stored model's predictions, with rows sorted by the target."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from dku_ray_ml.metrics.curves import Curve
from tests.support.tables import customers

pytestmark = [pytest.mark.parametrize("workers", [1, 2, 3]), pytest.mark.filterwarnings("ignore:No positive class")]


def tables(target, **columns):
    made = [customers(1500, seed).assign(w=lambda f: f["age"] % 5, **columns) for seed in (1, 2)]
    return [frame.sort_values(target, ignore_index=True) for frame in made]


def of_labels(actual, predicted, weights, **averaging):
    scores = sk.precision_recall_fscore_support(actual, predicted, sample_weight=weights, zero_division=0, **averaging)
    return dict(
        zip(("precision", "recall", "f1"), scores, strict=False),
        accuracy=sk.accuracy_score(actual, predicted, sample_weight=weights),
    )


def of_chances(actual, chances, weights):
    scores = {"auc": sk.roc_auc_score, "average_precision": sk.average_precision_score, "logloss": sk.log_loss}
    return {name: score(actual, chances, sample_weight=weights) for name, score in scores.items()}


@pytest.mark.parametrize("weight", ["", "w"])
def test_two_classes(weight, workers, train):
    data, test = tables("churn")
    run = train(
        data, "churn", test, workers=workers, weight=weight, threshold="auto", metrics=["average_precision", "f1"]
    )

    predicted, actual, weights = run.model.predict(test), test["churn"] == "yes", test.get(weight)
    chances = predicted["proba_yes"]
    expected = of_labels(actual, predicted["prediction"] == "yes", weights, average="binary")
    expected |= of_chances(actual, chances, weights)
    assert run.metrics["final"]["validation"] == pytest.approx(expected, abs=1e-6)
    precision, recall, _ = sk.precision_recall_curve(actual, chances, sample_weight=weights)
    best = max(2 * precision * recall / (precision + recall + 1e-30))
    assert run.metrics["history"][-1]["validation"]["f1"] == pytest.approx(best)
    assert best - 0.03 < expected["f1"] < best  # the threshold was not chosen on these rows


def test_several_classes(workers, train):
    data, test = tables("city")
    run = train(data, "city", test, workers=workers, weight="w", rounds=3)

    predicted, weights, each = run.model.predict(test), test["w"], pd.get_dummies(test["city"])
    expected = of_labels(test["city"], predicted.pop("prediction"), weights, average="macro")
    expected |= of_chances(each, predicted, weights)
    assert run.metrics["final"]["validation"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("loss", "name", "score", "options"),
    [
        ("squared_error", "rmse", sk.root_mean_squared_error, {}),
        ("poisson", "poisson_deviance", sk.mean_poisson_deviance, {}),
        ("tweedie", "tweedie_deviance", sk.mean_tweedie_deviance, {"power": 1.5}),
        ("quantile", "pinball", sk.mean_pinball_loss, {"alpha": 0.5}),
    ],
)
def test_regression(loss, name, score, options, workers, train):
    data, test = tables("y", y=lambda f: (f["spend"] * f["age"] / 900).round())
    run = train(data, "y", test, workers=workers, weight="w", loss=loss)

    pair, weighted = (test["y"], run.model.predict(test)["prediction"]), {"sample_weight": test["w"]}
    expected = {
        key: usual(*pair, **weighted)
        for key, usual in (("rmse", sk.root_mean_squared_error), ("mae", sk.mean_absolute_error), ("r2", sk.r2_score))
    }
    expected["mape"] = sk.mean_absolute_percentage_error(*pair, sample_weight=test["w"] * (pair[0] != 0))
    expected["wape"] = expected["mae"] / np.average(pair[0], weights=test["w"])
    if loss == "quantile":
        expected["coverage"] = np.average(pair[0] <= pair[1], weights=test["w"])
    assert run.metrics["final"]["validation"] == pytest.approx(
        expected | {name: score(*pair, **weighted, **options)}, abs=1e-6
    )
    assert run.metrics["deciding"] == name
    assert run.metrics["final"]["validation"][name] < run.metrics["baseline"][name] / 2


def test_ranking_with_queries_scattered_over_the_file(workers, train):
    data, test = tables(
        "grade",
        grade=lambda f: (f["churn"] == "yes") * (1 + f["age"] // 60),
        query=lambda f: "q" + (f.index % 60).astype(str),
    )
    run = train(
        data,
        "grade",
        test,
        workers=workers,
        task="ranking",
        group="query",
        exclude=["churn"],
        metrics=["ndcg@5"],
        max_depth=2,
    )

    queries = [rows for _, rows in test.assign(score=run.model.predict(test)["prediction"]).groupby("query")]
    expected = {
        "ndcg": np.mean([sk.ndcg_score([q["grade"]], [q["score"]]) for q in queries]),
        "ndcg@5": np.mean([sk.ndcg_score([q["grade"]], [q["score"]], k=5) for q in queries]),
        "map": np.mean([sk.average_precision_score(q["grade"] > 0, q["score"]) for q in queries]),
    }
    assert run.metrics["final"]["validation"] == pytest.approx(expected, abs=1e-6)
    assert expected["ndcg"] > run.metrics["baseline"]["ndcg"] + 0.1
    assert (
        train(data, "grade", workers=workers, task="ranking", group="query", rounds=1).metrics["rows"]["validation"]
        % 25
        == 0
    )


def test_curves_past_their_exact_size_stay_within_a_ten_thousandth(workers):
    random = np.random.default_rng(workers)
    actual, weights = random.random(200_000) < 0.5, random.exponential(size=200_000)
    scores = (actual + random.normal(size=len(actual))) * 10.0 ** (-3 * workers)  # however narrow their range

    curve = Curve.of(scores, actual, weights, SimpleNamespace(rank=0, size=workers, total=lambda values: values))

    assert len(curve.edges) < actual.sum()
    assert curve.auc() == pytest.approx(sk.roc_auc_score(actual, scores, sample_weight=weights), abs=1e-5)
    assert curve.average_precision() == pytest.approx(
        sk.average_precision_score(actual, scores, sample_weight=weights), abs=1e-4
    )
