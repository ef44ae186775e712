"""Calibration, costs, prediction intervals and exposure, against known truths and wherever a model scores."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy.special import expit, softmax
from sklearn import metrics as sk

import dku_ray_ml
from dku_ray_ml.errors import DataError
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import policies

SKEWED = {"xgboost_params": {"scale_pos_weight": 9}, "max_depth": 2, "rounds": 12, "features": ["a", "b"]}
COSTS = {"threshold": "cost", "cost_false_positive": 1, "cost_false_negative": 9}


def cases(rows, seed):
    """`chance` is the true probability of `y`, and `kind` has three uneven classes."""
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows)).round(1)
    chance, kinds = expit(1.5 * a - b - 2.5), softmax(np.column_stack([a + 2, b, 0 * a - 1]), axis=1)
    kind = (random.random((rows, 1)) > kinds.cumsum(axis=1)).sum(axis=1)
    return pd.DataFrame({"a": a, "b": b, "chance": chance, "y": random.random(rows) < chance, "kind": kind})


def prices(rows, seed):
    """The noise follows `shop`, which the mean does not."""
    random = np.random.default_rng(seed)
    x, shop = random.uniform(0, 10, rows).round(1), random.choice(["calm", "usual", "wild"], rows)
    noise = pd.Series(shop).map({"calm": 1, "usual": 3, "wild": 12}) * (random.gamma(3, 0.6, rows) - 1.8)
    return pd.DataFrame({"x": x, "shop": shop, "y": 2 * x + noise})


CASES, NEW_CASES = cases(6000, 0), cases(20_000, 1)


def assert_alike_everywhere(run, rows, tmp_path):
    predicted = run.model.predict(rows)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    dku_ray_ml.score(run.location, tmp_path / "rows.csv", tmp_path / "scored")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scored")[predicted.columns], predicted)
    assert [run.model.predict_row(row) for row in rows.to_dict("records")] == predicted.to_dict("records")


def test_calibration_undoes_class_weights_and_is_what_the_metrics_describe(train, tmp_path):
    plain, run = (train(CASES, "y", NEW_CASES, calibrate=on, workers=2, **SKEWED) for on in (False, True))

    before, after = (one.model.predict(NEW_CASES)["proba_true"] for one in (plain, run))
    assert (after - NEW_CASES["chance"]).abs().mean() < 0.03 < 0.15 < (before - NEW_CASES["chance"]).abs().mean()
    found, details = run.metrics["final"]["validation"], run.metrics["diagnostics"]
    assert found["logloss"] == pytest.approx(sk.log_loss(NEW_CASES["y"], after))
    assert found["auc"] == pytest.approx(plain.metrics["final"]["validation"]["auc"])
    assert details["calibration_before"] == plain.metrics["diagnostics"]["calibration"]
    assert run.metrics["warnings"] == []
    assert_alike_everywhere(run, NEW_CASES[:20], tmp_path)


@pytest.mark.parametrize(("weights", "is_undone"), [([1, 5, 12], True), ([4, 1, 1], False)])
def test_weights_that_even_out_classes_are_undone_and_those_of_a_sampling_stay(weights, is_undone, train):
    frame = CASES.assign(w=np.take(weights, CASES["kind"]))

    run = train(frame, "kind", task="multiclass", weight="w", calibrate=True, features=["a", "b"], max_depth=2)

    shares = np.bincount(frame["kind"], None if is_undone else frame["w"])
    predicted = np.average(run.model.predict(frame).filter(like="proba"), 0, None if is_undone else frame["w"])
    assert predicted == pytest.approx(shares / shares.sum(), abs=0.015)
    assert run.metrics["is_weighted"] != is_undone


@pytest.mark.parametrize("calibrate", [False, True])
def test_the_costs_give_about_the_least_cost_that_the_truth_allows(calibrate, train):
    run = train(CASES, "y", NEW_CASES, calibrate=calibrate, **SKEWED, **COSTS)

    def cost(flagged):
        return (flagged & ~NEW_CASES["y"]).mean() + 9 * (~flagged & NEW_CASES["y"]).mean()

    predicted = run.model.predict(NEW_CASES)
    assert run.metrics["final"]["validation"]["cost"] == pytest.approx(cost(predicted["prediction"]))
    assert cost(predicted["prediction"]) < 1.08 * cost(NEW_CASES["chance"] > 0.1)
    assert run.features["threshold"] == (0.1 if calibrate else pytest.approx(0.5, abs=0.1))
    for row in run.metrics["diagnostics"]["thresholds"]:
        flagged = predicted["proba_true"] > row["threshold"]
        precision, recall = NEW_CASES["y"][flagged].mean(), flagged[NEW_CASES["y"]].mean()
        expected = [flagged.sum(), precision, recall, precision / NEW_CASES["y"].mean(), cost(flagged)]
        assert [row[key] for key in ("rows", "precision", "recall", "lift", "cost")] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("target", "settings"),
    [("y", {"calibrate": True, "threshold": "auto"}), ("y", COSTS), ("chance", {"coverage": 0.8})],
)
def test_neither_the_validation_rows_nor_a_lost_worker_changes_what_is_learned(target, settings, train, faults):
    frame, settings = CASES[:1000], settings | {"features": ["a", "b"], "rounds": 2, "workers": 2}
    run = train(frame, target, NEW_CASES[:200], **settings)
    faults.at |= dict.fromkeys(["_fit_two_classes", "_sample_out_of_fold", "_fit_interval"], Loss.DIED)

    other = train(frame, target, NEW_CASES[:200].assign(y=~NEW_CASES["y"], chance=5.0), **settings)

    assert (other.features, other.metrics["restarts"] > 0) == (run.features, True)
    assert ("The prediction intervals should hold 80%" in str(other.metrics["warnings"])) == ("coverage" in settings)


def test_intervals_hold_their_share_where_the_noise_is_small_and_where_it_is_large(train, tmp_path):
    new = prices(20_000, 1)

    run = train(prices(6000, 0), "y", new, coverage=0.9, max_depth=3, workers=2)

    predicted = run.model.predict(new)
    is_held = new["y"].between(predicted["prediction_low"], predicted["prediction_high"])
    assert run.metrics["final"]["validation"]["coverage"] == pytest.approx(is_held.mean())
    assert is_held.mean() == pytest.approx(0.9, abs=0.015)
    assert is_held.groupby(new["shop"]).mean().tolist() == pytest.approx([0.9] * 3, abs=0.04)
    assert_alike_everywhere(run, new[:20], tmp_path)


def test_intervals_of_an_overfitted_model_hold_too(train):
    run = train(prices(1500, 0), "y", prices(5000, 1), coverage=0.8, max_depth=12, rounds=20)

    assert run.metrics["final"]["validation"]["coverage"] == pytest.approx(0.8, abs=0.04)


@pytest.mark.parametrize(
    ("effort", "settings"),
    [("standard", {"sample": 1000, "refit": True}), ("best", {}), ("quick", {"time_column": "x"})],
)
def test_every_effort_calibrates(effort, settings, search, train):
    fit = train if effort == "quick" else search
    frame = CASES[:3000].assign(x=np.arange(3000))

    run = fit(frame, "y", effort=effort, calibrate=True, **SKEWED | {"rounds": None}, **settings)

    assert run.model.predict(NEW_CASES)["proba_true"].mean() == pytest.approx(NEW_CASES["chance"].mean(), abs=0.025)


@pytest.mark.parametrize(("loss", "objective"), [("poisson", "count:poisson"), ("tweedie", "reg:tweedie")])
def test_an_exposure_gives_the_model_of_xgboosts_own_offset(loss, objective, train):
    frame, new = policies(3000, 0), policies(1000, 1)
    settings = {"loss": loss, "exposure": "years", "xgboost_params": {"base_score": 1}, "max_depth": 3}

    run = train(frame, "claims", new, workers=2, **settings)

    matrices = [
        xgboost.DMatrix(rows[["age"]], rows["claims"], base_margin=np.log(rows["years"])) for rows in (frame, new)
    ]
    plain = xgboost.train({"objective": objective, "eta": 0.5, "max_depth": 3}, matrices[0], 8).predict(matrices[1])
    assert run.model.predict(new)["prediction"].tolist() == pytest.approx(plain, rel=1e-3)
    deviance = sk.mean_tweedie_deviance(new["claims"], plain, power=1 if loss == "poisson" else 1.5)
    assert run.metrics["final"]["validation"][f"{loss}_deviance"] == pytest.approx(deviance, rel=1e-3)


def test_a_search_learns_a_rate_in_any_unit_and_scoring_multiplies_it(search, tmp_path):
    frame, new = (rows.assign(years=rows["years"] * 365) for rows in (policies(4000, 0), policies(2000, 1)))

    run = search(frame, "claims", loss="poisson", exposure="years", coverage=0.9)

    predicted = run.model.predict(new)
    assert predicted["prediction"].sum() == pytest.approx(new["claims"].sum(), rel=0.08)
    assert np.corrcoef(predicted["prediction"] / new["years"], np.exp(-new["age"] / 25))[0, 1] > 0.95
    assert run.model.predict(new.assign(years=new["years"] * 2))["prediction"].equals(2 * predicted["prediction"])
    assert run.model.predict_row({"age": 30, "years": 0}) == dict.fromkeys(predicted.columns, 0)
    assert_alike_everywhere(run, new[:20], tmp_path)
    with pytest.raises(DataError, match="'years' holds a missing value"):
        run.model.predict(new.assign(years=np.nan))
    with pytest.raises(DataError, match="'years'"):
        run.model.predict(new[["age"]])


@pytest.mark.parametrize("bad", [0, -1, None])
def test_an_exposure_that_is_not_above_zero_is_refused(bad, train):
    frame = policies(100, 0)
    frame.loc[7, "years"] = bad

    with pytest.raises(DataError, match="exposure above 0"):
        train(frame, "claims", loss="poisson", exposure="years")
