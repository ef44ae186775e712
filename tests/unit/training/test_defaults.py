"""What is chosen for a setting that is left unset, and that a setting changes no other."""

import numpy as np
import pytest
from sklearn.metrics import f1_score

from tests.support.tables import days, measures

RARE, NEW_RARE = measures(2000, cut=3.3), measures(8000, 1, cut=3.3)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (0.0, 1.0), (False, True), ("no", "Yes"), ("N", "Y"), ("0", "1")])
def test_one_true_or_yes_is_the_positive_class_even_if_it_is_the_commoner(labels, train):
    frame = measures(300, cut=-1)

    run = train(frame.assign(y=np.take(labels, frame["y"])), "y", rounds=1)

    assert run.features["target"]["classes"] == list(labels)


def test_otherwise_it_is_the_rarer_and_then_stays_that_of_the_model_in_use(train, tmp_path):
    def night(cut, **settings):
        frame = measures(300, cut=cut).replace({"y": {0: "stay", 1: "leave"}})
        return train(frame, "y", output=tmp_path / "model", promote="always", **settings).features["target"]["classes"]

    assert [night(0.3)[1], night(-0.3)[1]] == ["leave", "leave"]
    assert [night(0.3, positive_class="stay")[1], night(0.3)[1]] == ["stay", "stay"]


@pytest.mark.parametrize(
    ("effort", "settings"),
    [("manual", {}), ("quick", {}), ("standard", {}), ("manual", {"calibrate": True}), ("manual", {"refit": True})],
)
def test_a_rare_class_gets_flagged(effort, settings, train, search):
    frame = RARE.assign(noise=np.random.default_rng(0).normal(size=2000))
    frame["y"] *= frame["noise"].rank() % 3 > 0  # so that no row is likelier to be positive than not
    fit = search if effort == "standard" else train

    run = fit(frame.drop(columns="noise"), "y", effort=effort, max_depth=2, **settings)

    assert run.features["threshold"] < 0.4
    assert f1_score(NEW_RARE["y"], run.model.predict(NEW_RARE)["prediction"]) > 0.2
    assert "flags" not in str(run.metrics["warnings"])


@pytest.mark.parametrize(
    ("frame", "settings"),
    [
        (measures(cut=0), {}),
        (measures(3000, noise=0.2, cut=2), {}),
        (RARE, {"threshold": 0.5}),
        (RARE[:60].eval("y = a > 1.9"), {"validation_fraction": 0, "rounds": 1, "threshold": 0.5}),
    ],
)
def test_the_threshold_stays_a_half_where_that_flags_the_class_or_is_asked_for(frame, settings, train):
    assert train(frame, "y", **settings).features["threshold"] == 0.5


def test_a_class_of_two_rows_still_gets_a_threshold(train):
    assert 0 < train(RARE[:200].assign(y=np.arange(200) < 2), "y").features["threshold"] < 1


@pytest.mark.parametrize(
    "settings", [{"trials": 4, "metrics": ["auc"]}, {"early_stopping_rounds": 3, "rounds": 50}, {"threshold": "auto"}]
)
def test_under_manual_the_validation_rows_choose_nothing(settings, train):
    frame, validation = measures(600, cut=0), measures(200, 1, cut=0)

    one, other = (train(frame, "y", validation.assign(y=y), **settings) for y in (validation["y"], 1 - validation["y"]))

    assert (one.booster_bytes, one.features["threshold"]) == (other.booster_bytes, other.features["threshold"])


@pytest.mark.parametrize(
    ("columns", "settings", "is_small", "is_refitted"),
    [
        ({}, {}, True, True),
        ({}, {}, False, False),
        ({"date": days(np.arange(1000) // 10)}, {}, False, True),
        ({"date": days(np.arange(1000) // 10)}, {"refit": False}, True, False),
        ({}, {"validation": measures(100, 1)}, True, False),
        ({}, {"validation_fraction": 0}, True, False),
    ],
)
def test_the_model_is_refitted_after_a_hold_out_by_time_or_on_a_small_table(
    columns, settings, is_small, is_refitted, search
):
    run = search(measures().assign(**columns), "y", sample=10**6 if is_small else 300, **{"refit": None} | settings)

    assert run.metrics["rows"]["refit"] == (1000 if is_refitted else 0)


@pytest.mark.parametrize("given", [{"scale_pos_weight": 1}, {"alpha": 0}])
def test_a_parameter_at_its_default_changes_nothing(given, search):
    plain, run = (search(measures(cut=0), "y", **settings) for settings in ({}, {"xgboost_params": given}))

    assert run.metrics["search"] == plain.metrics["search"]


def test_a_class_weight_lets_auc_decide_unless_a_metric_is_named(search):
    runs = [search(measures(cut=0), "y", xgboost_params={"scale_pos_weight": 5}, metrics=m) for m in ([], ["logloss"])]

    assert [run.metrics["search"]["metric"] for run in runs] == ["auc", "logloss"]


@pytest.mark.parametrize("settings", [{"effort": "quick"}, {"effort": "quick", "threshold": "auto"}])
def test_no_warning_is_about_a_choice_that_was_not_the_users(settings, train):
    frame = measures(600, cut=0, noise=0.7)

    assert "Overfitting" in str(train(frame, "y", rounds=150, learning_rate=0.2).metrics["warnings"])
    assert train(frame, "y", rounds=None, learning_rate=None, **settings).metrics["warnings"] == []
