"""A target's unit, limits and spelling."""

import json

import numpy as np
import pandas as pd
import pytest

import dku_ray_ml
from dku_ray_ml.errors import DataError
from tests.support.tables import measures

PAST, NEW = measures(1000, 0, noise=0.3), measures(1000, 1, noise=0.3)


def error(run, frame):
    return float(np.sqrt(((run.model.predict(frame)["prediction"] - frame["y"]) ** 2).mean()))


@pytest.mark.parametrize(("scale", "offset"), [(1e-5, 0), (1e-30, 0), (1e25, 0), (20, 1.7e9), (1e-4, -5), (1, 1e13)])
@pytest.mark.parametrize("settings", [{}, {"loss": "quantile", "rounds": 20}, {"coverage": 0.8, "workers": 2}])
def test_the_unit_and_the_offset_do_not_matter(scale, offset, settings, train):
    past, new = (frame.assign(y=offset + scale * frame["y"]) for frame in (PAST, NEW))

    plain, run = train(PAST, "y", **settings), train(past, "y", **settings)

    assert error(run, new) / scale == pytest.approx(error(plain, NEW), rel=0.05)
    reported = [one.metrics["final"]["validation"]["rmse"] for one in (run, plain)]
    assert reported[0] / scale == pytest.approx(reported[1], rel=0.1)
    assert run.model.predict_row(new.iloc[0].to_dict()) == run.model.predict(new[:1]).iloc[0].to_dict()


@pytest.mark.parametrize("effort", ["standard", "best"])
def test_a_search_and_its_explanations_are_in_the_targets_unit(effort, search):
    past, new = (frame.assign(y=7 + 1e-5 * frame["y"]) for frame in (PAST, NEW))

    run = search(past, "y", effort, refit=True)

    assert error(run, new) < 0.45e-5
    found = run.model.predict(new[:50], explain=9)
    sums = [sum(json.loads(text).values()) for text in found["explanations"]]
    assert np.ptp(found["prediction"] - sums) < 1e-8


@pytest.mark.parametrize(
    "objective", ["reg:pseudohubererror", "reg:squaredlogerror", "count:poisson", "reg:tweedie", "reg:gamma"]
)
@pytest.mark.parametrize("unit", [90_000, 1e-6])
def test_each_loss_learns_prices_in_any_unit(objective, unit, train):
    past, new = (frame.assign(y=unit * np.exp(frame["y"] / 3)) for frame in (PAST, NEW))

    run = train(past, "y", rounds=30, learning_rate=0.3, xgboost_params={"objective": objective})

    assert error(run, new) < 0.45 * new["y"].std()


def test_a_slope_with_which_nothing_can_be_learned_is_refused(train):
    with pytest.raises(DataError, match="huber_slope"):
        train(
            PAST.assign(y=1e7 * PAST["y"]), "y", xgboost_params={"objective": "reg:pseudohubererror", "huber_slope": 1}
        )


@pytest.mark.parametrize(("low", "high"), [(0, None), (None, 0), (0, 1), (0, 100)])
def test_no_prediction_passes_a_natural_limit(low, high, train):
    past = PAST.assign(y=(PAST["y"] * (high or 1)).clip(low, high))

    predictions = train(past, "y", rounds=20).model.predict(NEW)["prediction"]

    assert predictions.equals(predictions.clip(low, high))
    assert predictions.nunique() > 100


def labelled(*spellings):
    is_positive = PAST["y"] > 0
    return PAST.assign(y=np.where(is_positive, np.resize(spellings, len(PAST)), "no"))


def test_spaces_around_a_label_make_no_class(train):
    run = train(labelled("yes", "yes ", "\u00a0yes", "yes\t"), "y")

    assert run.features["target"]["classes"] == ["no", "yes"]


@pytest.mark.parametrize(
    "pair",
    [
        ("yes", "Yes"),
        ("très bon", "tres  bon"),
        ("on hold", "on_hold"),
        ("1", "1.0"),
        ("1.5", "1.50"),
        ("don't know", "don\u2019t know"),
        ("type 1", "type-1"),
        ("non-smoker", "nonsmoker"),
    ],
)
def test_labels_that_were_typed_differently_are_shown_unless_they_are_meant(pair, train):
    with pytest.raises(DataError, match="differ only in how they were typed") as refusal:
        train(labelled(*pair), "y")

    assert all(repr(label) in str(refusal.value) for label in pair)
    assert len(train(labelled(*pair), "y", categorical=["y"]).features["target"]["classes"]) == 3


@pytest.mark.parametrize(
    "values", [[f"{n},5" for n in range(30)], [f"{n} kg" for n in range(30)], ["<2", "2", "3", "4", "5", ">5"]]
)
def test_readings_in_any_spelling_never_become_classes(values, train):
    with pytest.raises(DataError, match="is mostly numbers"):
        train(PAST.assign(y=np.resize(values, len(PAST))), "y")


def test_a_loss_of_ratios_refuses_a_target_that_is_nearly_all_offset(train):
    with pytest.raises(DataError, match="varies by under"):
        train(PAST.assign(y=1e9 + 20 * PAST["y"]), "y", xgboost_params={"objective": "reg:gamma"})


def test_grades_and_signs_stay_apart(train):
    assert len(train(labelled("A", "A+", "A-", "<30", ">30"), "y").features["target"]["classes"]) == 6


@pytest.mark.parametrize("settings", [{}, {"task": "regression"}])
@pytest.mark.parametrize(("decimals", "limit"), [(0, 1), (2, 1), (2, -3)])  # the last is on under 1% of the rows
def test_readings_under_a_limit_are_shown_and_never_become_classes(decimals, limit, settings, train, tmp_path):
    readings = (5 + 3 * PAST["y"]).round(decimals)
    PAST.assign(y=readings.map("{:g}".format).mask(readings < limit, f"<{limit}")).to_csv(
        tmp_path / "a.csv", index=False
    )

    with pytest.raises(DataError, match=f"such as '<{limit}'"):
        train(tmp_path / "a.csv", "y", **settings)


def test_amounts_that_are_stored_as_text_are_a_regression(train, tmp_path):
    past, new = (frame.assign(y=frame["y"].round(3).astype(str)) for frame in (PAST, NEW))

    run = train(past, "y")

    assert dku_ray_ml.evaluate(run, new, tmp_path / "out")["metrics"]["rmse"] == pytest.approx(
        error(run, NEW), rel=0.01
    )
    assert error(run, NEW) < 0.45


@pytest.mark.parametrize(
    ("formula", "told"),
    [
        (lambda parts: parts.iloc[:, :12].sum(axis=1), "is a sum of"),
        (
            lambda parts: (1.2 * parts["p0"] - parts["p1"]).round(2).mask(parts.index % 30 == 0, 0),
            "is a sum of 'p0', 'p1'",
        ),
        (lambda parts: (parts.iloc[:, :3].sum(axis=1) / 20).round(), "is a sum of"),
        (lambda parts: parts["p0"] * parts["p1"] * parts["p2"], "is a product of"),
        (lambda parts: parts.sum(axis=1) + 20 * PAST["a"], ""),
    ],
)
def test_a_target_that_is_computed_from_other_columns_gets_a_note(formula, told, train):
    parts = pd.DataFrame(np.random.default_rng(0).gamma(2, 50, (1000, 14)).round(2)).add_prefix("p")

    warnings = " ".join(train(parts.assign(y=formula(parts)), "y").metrics["warnings"])

    assert told in warnings if told else "leak" not in warnings
