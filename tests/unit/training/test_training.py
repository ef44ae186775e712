"""Labels, values, hold-outs and losses."""

import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

import dku_ray_ml
from dku_ray_ml.errors import DataError, InputError, ModelError
from dku_ray_ml.features.sketch import count_values, thin
from tests.support.tables import customers, write

FRAME = customers()
RANDOM = np.random.default_rng(0)


def warnings(run):
    return " ".join(run.metrics["warnings"])


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([1, 2], "2 1"),
        ([-1, 1], "-1 1"),
        ([False, True], "false true"),
        ([0.0, 1.0], "0 1"),
        (["<=50K", ">50K"], "<=50K >50K"),
        (["a", "b", "c"], "a b c"),
    ],
)
def test_predictions_come_back_in_the_labels_own_terms(labels, names, train):
    frame = pd.DataFrame({"x[<0> é 名]": range(len(labels)), "y": labels}, index=[7, 5, 3][: len(labels)])

    predicted = train(pd.concat([frame] * 50), "y").model.predict(frame)

    pd.testing.assert_series_equal(predicted["prediction"], frame["y"], check_names=False)
    assert list(predicted.columns) == ["prediction", *(f"proba_{name}" for name in names.split())]
    assert list(predicted.iloc[:, 1:].sum(axis=1)) == pytest.approx([1] * len(labels))


def test_unlabelled_rows_are_dropped_and_unfit_values_are_missing_and_both_are_told(train):
    x, y = [1.0, np.inf, -1e300, np.nan] * 100, [0.0, 9.0, 9.0, 9.0] * 99 + [np.nan, None, np.inf, 9.0]

    run = train({"x": x, "y": y}, "y", task="regression", validation_fraction=0, rounds=15)

    assert (run.metrics["rows"]["train"], run.metrics["rows"]["dropped"]) == (397, 3)
    assert "3 row(s) have no value" in warnings(run)
    assert "198 value(s) that are infinite" in warnings(run)
    assert list(run.model.predict(pd.DataFrame({"x": [1, 1e30, -1e30, None, 1e39]}))["prediction"]) == pytest.approx(
        [0, 0, 0, 9, 9], abs=0.01
    )


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"churn": "no"}, {}, "only one value"),
        ({"churn": pa.nulls(2000, pa.string()).to_pandas()}, {}, "no values"),
        ({"w": np.r_[-1, np.ones(1999)]}, {"weight": "w"}, "negative weight -1"),
        ({"w": np.r_[np.nan, np.ones(1999)]}, {"weight": "w"}, "missing or infinite weight"),
        ({"w": 0}, {"weight": "w"}, "all 0"),
        ({}, {"validation": FRAME.assign(churn="maybe")}, "'maybe'.*no training row"),
        ({}, {"validation": FRAME.drop(columns="age")}, "lacks the column.*'age'"),
        ({}, {"validation": FRAME.drop(columns="city")}, "lacks the column.*'city'"),
        ({"churn": FRAME["city"]}, {"task": "binary"}, "4 distinct values"),
        ({"churn": [f"c{n}" for n in range(2000)]}, {}, "more than 1,000 classes"),
        ({}, {"task": "regression"}, "holds text"),
        ({"churn": FRAME["age"] - 30}, {"loss": "poisson"}, "goes down to -12"),
        ({}, {"task": "binary", "loss": "poisson"}, "not for binary"),
        ({}, {"positive_class": "Yes"}, "'no', 'yes'"),
        ({"churn": FRAME["spend"]}, {"threshold": 0.3}, "for two classes"),
        ({}, {"metrics": ["rmse"]}, "does not apply"),
        ({}, {"metrics": ["auk"]}, "Did you mean 'auc'"),
        ({}, {"validation_fraction": 0, "refit": True}, "needs validation rows"),
        ({}, {"time_column": "city"}, "not plainly a date"),
        ({"t": 1}, {"time_column": "t"}, "too few distinct values"),
        ({}, {"exclude": ["age", "spend", "city"]}, "No column can serve"),
        ({}, {"xgboost_params": {"subsample": 2}}, "refuses a parameter.*subsample"),
        ({}, {"xgboost_params": {"n_estimators": 5}}, r"\(rounds\)"),
        ({}, {"xgboost_params": {"eta": 0.3}}, "given twice"),
        ({}, {"xgboost_params": {"booster": "gblinear"}}, "Use gbtree"),
        ({}, {"xgboost_params": {"huber_slope": 2}}, "huber_slope.*no effect"),
        ({}, {"xgboost_params": {"monotone_constraints": {"aeg": 1}}}, "Did you mean 'age'"),
        ({}, {"xgboost_params": {"monotone_constraints": {"city": 1}}}, "cannot be monotone"),
        ({}, {"xgboost_params": {"monotone_constraints": "(1,0,0)"}}, "by column name"),
        ({}, {"rouns": 3}, "Did you mean 'rounds'"),
        ({}, {"workers": 3, "max_cpus": 2}, "the preset allows 2"),
        ({}, {"pip_options": "--index-url https://me:password@example.test/simple"}, "^(?!.*me:password).*pip.conf"),
    ],
)
def test_what_cannot_be_honoured_is_an_error_that_says_why(change, settings, message, train):
    with pytest.raises(InputError, match=message):
        train(FRAME.assign(**change), "churn", **settings)


def test_a_class_too_rare_to_hold_out_is_trained_on(train, capsys):
    frame = pd.DataFrame({"x": range(60), "y": [f"c{n}" for n in range(30)] + ["common"] * 30})

    run = train(frame, "y", validation_fraction=0.3, rounds=1)

    assert len(run.features["target"]["classes"]) == 31
    assert "so those are trained on" in capsys.readouterr().out


def test_rare_categories_are_pooled_and_unseen_ones_are_missing(train):
    frame = pd.DataFrame({"shop": ["a", "b", None] * 100 + ["c", "d"] * 10, "y": [1.0, 2.0, 3.0] * 100 + [9.0] * 20})
    new = pd.DataFrame({"shop": ["a", "d", "never seen", None]})

    pooled, whole = (
        train(frame, "y", validation_fraction=0, rounds=20, **limit) for limit in ({"max_categories": 2}, {})
    )

    assert list(pooled.model.predict(new)["prediction"]) == pytest.approx([1, 9, 9, 3], abs=0.05)
    assert list(whole.model.predict(new)["prediction"]) == pytest.approx([1, 9, 3, 3], abs=0.05)
    assert "6.25% of the rows, are pooled" in warnings(pooled)


def test_fifty_thousand_shuffled_integer_codes_are_learned(train):
    stores = RANDOM.permutation(np.repeat(np.arange(50_000), 6))
    codes, effects = RANDOM.permutation(10**6)[:50_000] + 2**40, RANDOM.choice([0.0, 1.0], 50_000)

    run = train({"store": codes[stores], "y": effects[stores]}, "y", categorical=["store"], workers=2, rounds=10)

    assert len(run.features["inputs"][0]["vocabulary"]) > 49_900  # a few have under three training rows
    assert run.metrics["final"]["validation"]["auc"] > 0.75  # 0.5 if they are taken for numbers


def test_a_flag_on_one_row_in_ten_thousand_can_be_split_on(train):
    flag = np.arange(100_000) % 10_000 == 7
    frame = pd.DataFrame(
        {"amount": flag * RANDOM.uniform(1, 2, len(flag)), "noise": RANDOM.normal(size=len(flag)), "y": flag * 100.0}
    )

    run = train(frame, "y", task="regression", validation_fraction=0, workers=2, rounds=12)

    assert run.metrics["final"]["train"]["r2"] > 0.999


def test_bin_edges_keep_every_row_and_stay_within_their_number():
    for seed in range(60):
        random = np.random.default_rng(seed)
        values = np.where(
            random.random(5000) < random.random(), random.integers(0, seed + 1, 5000), random.lognormal(0, 3, 5000)
        ).astype(np.float32)
        points = int(random.integers(3, 300))
        edges, counts = thin(count_values(values), points)
        assert len(edges) <= points
        assert list(counts) == list(np.diff(np.searchsorted(np.sort(values), edges), append=5000))


def test_the_latest_rows_are_held_out_and_their_instant_stays_a_feature(train):
    frame = FRAME.assign(at=pd.date_range("2020-01-01", periods=2000))

    runs = [train(frame, "churn", time_column="at", validation_fraction=0.4, workers=workers) for workers in (1, 3)]

    for run in runs:
        assert (run.metrics["rows"]["validation"], run.record["split"]["from"]) == (800, str(frame["at"][1200].date()))
        assert (
            run.metrics["final"]["validation"]["accuracy"]
            == (run.model.predict(frame)["prediction"] == frame["churn"])[1200:].mean()
        )
        assert "instant" in run.features["inputs"][-1]["parts"]
    assert runs[1].record["workers"] == 3


def test_split_by_keeps_each_customer_on_one_side(train):
    frame = pd.DataFrame({"customer": RANDOM.permutation(np.repeat(np.arange(400), 5)), "x": RANDOM.normal(size=2000)})
    frame["y"] = frame["x"] + frame["customer"]

    run = train(frame, "y", split_by="customer", categorical=["customer"], validation_fraction=0.25, workers=2)

    assert 400 < run.metrics["rows"]["validation"] < 600
    assert len(run.features["inputs"][0]["vocabulary"]) * 5 == run.metrics["rows"]["train"]


def test_early_stopping_cuts_the_model_and_refit_trains_that_many_rounds_on_all_rows(train):
    stopped, refitted = (
        train(FRAME, "churn", rounds=200, early_stopping_rounds=5, metrics=["logloss", "auc"], refit=refit)
        for refit in (False, True)
    )

    best = stopped.metrics["rounds"]
    assert stopped.model.booster.num_boosted_rounds() == best < 30
    assert stopped.booster_bytes == train(FRAME, "churn", rounds=best).booster_bytes
    assert refitted.metrics["final"] == stopped.metrics["final"]
    assert refitted.booster_bytes == train(FRAME, "churn", rounds=best, validation_fraction=0).booster_bytes


def test_the_positive_class_and_the_threshold_decide_the_prediction(train):
    assert train(FRAME, "churn").features["target"]["classes"] == ["no", "yes"]  # the rarer

    predicted = train(FRAME, "churn", positive_class="no", threshold=0.8).model.predict(FRAME)

    assert list(predicted["prediction"] == "no") == list(predicted["proba_no"] > 0.8)


def test_weights_count_in_training(train):
    frame = pd.DataFrame({"x": 1, "y": [0.0, 10.0] * 50, "w": [1, 4] * 50})

    assert train(frame, "y", task="regression", weight="w", validation_fraction=0).model.predict(frame)["prediction"][
        0
    ] == pytest.approx(8)


def test_a_quantile_is_right_when_the_files_are_sorted_by_the_target(train):
    frame = pd.DataFrame({"x": RANDOM.integers(0, 2, 6000), "y": np.sort(RANDOM.exponential(size=6000))})

    run = train(frame, "y", loss="quantile", quantile=0.9, workers=3, rounds=10)

    assert (frame["y"] <= run.model.predict(frame)["prediction"]).mean() == pytest.approx(0.9, abs=0.01)


def test_monotone_constraints_go_by_column_name(train):
    frame = FRAME.assign(day=pd.Timestamp("2024-01-01"))[["day", "city", "spend", "age", "churn"]]

    run = train(frame, "churn", xgboost_params={"monotone_constraints": '{"age": 1}'}, rounds=20)

    risks = run.model.predict(frame.iloc[[0] * 60].assign(age=range(20, 80)))["proba_yes"]
    assert risks.is_monotonic_increasing
    assert risks.iloc[-1] > risks.iloc[0] + 0.2


def test_a_loader_that_predicts_otherwise_is_refused(train, tmp_path):
    first, second = (train(FRAME, "churn", output=tmp_path / "out", rounds=rounds) for rounds in (3, 4))
    assert dku_ray_ml.load_model(tmp_path / "out").booster.num_boosted_rounds() == 4
    assert dku_ray_ml.load_model(first.location).booster.num_boosted_rounds() == 3
    assert second.record["replaces"] == first.id < second.id
    assert json.loads((tmp_path / "out/latest.json").read_text()) == {"format": 1, "run": second.id}

    for other in (first.booster_bytes, b"", b"{torn"):
        (tmp_path / "out" / second.prefix / "model.ubj").write_bytes(other)
        with pytest.raises(ModelError, match=f"Install XGBoost {xgboost.__version__}"):
            dku_ray_ml.load_model(tmp_path / "out")


@pytest.mark.parametrize(
    ("frame", "message"),
    [(FRAME.drop(columns="age"), "needs the column.*'age'"), (FRAME.assign(age="old"), "'age' holds 'old'")],
)
def test_predict_refuses_what_it_would_misread(frame, message, train):
    with pytest.raises(DataError, match=message):
        train(FRAME, "churn").model.predict(frame)


def test_a_large_share_keeps_labels_and_weights_with_their_rows_in_memory_and_on_disk(train, tmp_path):
    frame = customers(210_000).assign(w=lambda f: f["age"] % 5)  # enough for its rows to be reordered
    data = write(tmp_path / "large.parquet", frame)

    for limit in (0, 0.01):
        run = train(data, "churn", weight="w", validation_fraction=0, rounds=3, max_worker_memory_gb=limit)
        expected = roc_auc_score(frame["churn"], run.model.predict(frame)["proba_yes"], sample_weight=frame["w"])
        assert 0.8 < run.metrics["final"]["train"]["auc"] == pytest.approx(expected, abs=1e-4)


def test_the_hold_out_does_not_depend_on_the_workers(train):
    one, three = (train(customers(500), "churn", workers=count, rounds=1).metrics for count in (1, 3))

    assert one["baseline"] == pytest.approx(three["baseline"])
    assert one["final"]["validation"] == pytest.approx(three["final"]["validation"])
    assert 425 < one["rows"]["train"] == three["rows"]["train"] < 475


def test_the_histograms_that_a_deep_tree_keeps_fit_the_workers_memory(train, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(0).random((3000, 41))).add_prefix("x")
    sizes, update = [], xgboost.Booster.update

    def noting(booster, *arguments, **options):
        update(booster, *arguments, **options)
        sizes.extend(map(int, re.findall(r'"max_cached_hist_node":"(\d+)"', booster.save_config())))

    monkeypatch.setattr(xgboost.Booster, "update", noting)

    train(frame, "x0", rounds=1, max_depth=16, max_worker_memory_gb=1)

    assert 64 <= sizes[0] < 2**28 / (40 * 256 * 16)  # a histogram has two doubles for each bin
