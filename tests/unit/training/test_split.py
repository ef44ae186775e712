"""`split: auto`: what is found in the rows, and what is left alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import dku_ray_ml
from dku_ray_ml.errors import DataError
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import days, measures

RANDOM = np.random.default_rng(7)
ROWS = 1200
FRAME, CLASSES = measures(ROWS), measures(ROWS, cut=0)
DAYS = pd.Series(days(RANDOM.integers(0, 200, ROWS)))
BORN = pd.Series(days(RANDOM.integers(0, 18_000, ROWS), "1950-01-01"))
DEEP = {"rounds": 40, "max_depth": 12}  # such trees learn a row or a customer by heart


def visits(customers=300, seed=0, each=5, has_one_outcome=True):
    """A few rows for each customer, who has the same `a` and `b` in all."""
    random = np.random.default_rng(seed + 100)
    frame = measures(customers, seed, cut=0 if has_one_outcome else None)
    frame = frame.assign(customer_id=[f"C{seed}-{number}" for number in range(customers)])
    frame = frame.loc[frame.index.repeat(each)].sample(frac=1, random_state=0).reset_index(drop=True)
    noise = 0 if has_one_outcome else random.normal(0, 0.5, len(frame))
    return frame.assign(spend=random.gamma(2, size=len(frame)), y=frame["y"] + noise)


def found(run):
    split = run.record["split"]
    return split["time_column"], split["group_column"], bool(split["copied_columns"])


def auc_gap(run, new):
    """By how much the reported AUC exceeds that on new rows."""
    return run.metrics["final"]["validation"]["auc"] - roc_auc_score(new["y"], run.model.predict(new)["proba_1"])


EVENT_DATES = {
    "a timestamp": {"when": DAYS},
    "a date": {"when": DAYS.dt.date},
    "a zone": {"when": DAYS.dt.tz_localize("Asia/Tokyo")},
    "text": {"when": DAYS.dt.strftime("%Y-%m-%d")},
    "text with a stray": {"when": DAYS.dt.strftime("%Y-%m-%d").mask(DAYS.index == 700, "soon")},
    "digits": {"when": DAYS.dt.strftime("%Y%m%d").astype(int)},
    "seconds": {"event_time": (DAYS - pd.Timestamp(0)) // pd.Timedelta("1s")},
    "milliseconds": {"timestamp": (DAYS - pd.Timestamp(0)) // pd.Timedelta("1ms")},
    "a few gaps": {"when": DAYS.mask(DAYS.index % 40 == 0)},
    "more gaps": {"when": DAYS.mask(DAYS.index % 7 == 0)},
    "the start of an event": {"start_time": DAYS},
    "a last change": {"last_updated": DAYS},
    "months as digits": {"month": 202001 + np.arange(ROWS) * 7 % 50 // 10 * 100 + np.arange(ROWS) * 7 % 10},
    "a sorted count": {"week": np.arange(ROWS) // 30},
    "decades, by name": {"date": BORN},
    "beside a birth date": {"when": DAYS, "other": BORN},
    "beside a start and an end": {
        "when": DAYS,
        "signup": DAYS - pd.Timedelta("99D"),
        "expiry": DAYS + pd.Timedelta("9D"),
    },
}


@pytest.mark.parametrize("columns", EVENT_DATES.values(), ids=list(EVENT_DATES))
def test_the_event_date_is_found_and_its_latest_rows_are_held_out(columns, train):
    name, values = next(iter(columns.items()))
    order = (pd.Series(values) if name in ("week", "date", "month") else DAYS).mask(pd.Series(values).isna())

    run = train(FRAME.assign(**columns), "y", rounds=1, workers=2)

    assert found(run) == (name, "", False)
    latest = FRAME.assign(**columns).loc[order.nlargest(run.metrics["rows"]["validation"]).index]
    error = ((run.model.predict(latest)["prediction"] - latest["y"]) ** 2).mean() ** 0.5
    assert len(latest) == pytest.approx(order.count() / 10, abs=8)
    assert run.metrics["final"]["validation"]["rmse"] == pytest.approx(error, rel=1e-5)


OTHER_DATES = {
    "decades": {"d": BORN},
    "a bell": {"d": days(RANDOM.normal(0, 300, ROWS).round())},
    "pupils' birthdays": {"DateOfBirth": DAYS},
    "sorted birthdays": {"dob": DAYS.sort_values().to_numpy()},
    "a start": {"signup_date": DAYS},
    "a recency": {"last_login": DAYS},
    "the end of a contract": {"contract_end": DAYS},
    "still valid": {"date": DAYS.mask(DAYS.index % 6 == 0, pd.Timestamp("2099-12-31"))},
    "half filled": {"when": DAYS.mask(DAYS.index % 2 == 0)},
    "two values": {"date": days(np.arange(ROWS) % 2)},
    "a weekday": {"day": np.arange(ROWS) % 7},
    "a duration": {"time": RANDOM.gamma(2, 100, ROWS)},
}


@pytest.mark.parametrize("columns", OTHER_DATES.values(), ids=list(OTHER_DATES))
def test_a_date_that_describes_the_row_is_no_event_date(columns, train):
    run = train(FRAME.assign(**columns), "y", rounds=1)

    assert (found(run), run.features["left_out"]) == (("", "", False), {})


ENTITIES = {
    "one outcome": lambda frame: frame,
    "numbered": lambda frame: frame.assign(customer_id=frame["customer_id"].str[3:].astype(int)),
    "numbered class after class": lambda frame: frame.assign(
        customer_id=frame["customer_id"].str[3:].astype(int) + 1000 * frame["y"]
    ),
    "some guests": lambda frame: frame.assign(customer_id=frame["customer_id"].mask(frame["a"] > 1, "guest")),
}


@pytest.mark.parametrize("change", ENTITIES.values(), ids=list(ENTITIES))
def test_a_customers_rows_stay_on_one_side(change, train):
    run = train(change(visits(600)), "y", workers=2, validation_fraction=0.3, **DEEP)

    assert found(run) == ("", "customer_id", False)
    assert "entity" in run.features["left_out"]["customer_id"]
    assert auc_gap(run, visits(2000, seed=1)) < (0.15 if "guest" in set(change(visits())["customer_id"]) else 0.08)


@pytest.mark.parametrize(
    ("frame", "settings", "column"),
    [
        (visits(has_one_outcome=False), {}, "customer_id"),
        (visits(each=np.arange(300) % 9 + 1), {}, "customer_id"),
        (visits(100, each=25), {}, "customer_id"),
        (visits(100, each=25).rename(columns={"customer_id": "who"}), {}, "who"),
        (visits(25, each=150), {}, "customer_id"),
        (visits(60, each=60).rename(columns={"customer_id": "machine_id"}), {}, "machine_id"),
        (visits().rename(columns={"customer_id": "email"}), {"exclude": ["email"]}, "email"),
        (visits().rename(columns={"customer_id": "who"}), {}, "who"),
        (visits(), {"exclude": ["customer_id"]}, "customer_id"),
        (visits(), {"features": ["a", "spend"]}, "customer_id"),
        (visits(), {"categorical": ["customer_id"]}, "customer_id"),
        (visits().drop(columns="customer_id"), {}, "a"),
    ],
)
def test_an_entity_is_found_whatever_its_size_name_or_role(frame, settings, column, train):
    run = train(frame, "y", rounds=1, **settings)

    assert found(run) == ("", column, False)
    assert "a" in run.model.columns


def test_related_rows_are_found_in_a_thin_sample(train, monkeypatch):
    monkeypatch.setattr("dku_ray_ml.training.data.detection._USUAL_ROWS", 0)
    many = measures(20_000, cut=0)

    assert found(train(visits(12_000), "y", rounds=1)) == ("", "customer_id", False)
    assert found(train(pd.concat([many] * 3), "y", rounds=1)) == ("", "", True)
    assert list(train(many.assign(n=many.index), "y", rounds=1).features["left_out"]) == ["n"]


SHOP = RANDOM.integers(0, 40, ROWS)
NO_ENTITIES = {
    "a shop": FRAME.assign(shop_id=[f"s{n}" for n in SHOP], y=FRAME["y"] + 3 * np.sin(SHOP)),
    "a zip code": FRAME.assign(zip=[f"z{n % 200}" for n in range(ROWS)], y=FRAME["y"] + 3 * np.sin(FRAME.index % 200)),
    "a phrase": FRAME.assign(title=[f"I give it {n}" for n in (FRAME["y"] * 30).round()]),
    "a rounded amount": FRAME.assign(a=FRAME["a"].round(2), y=FRAME["a"].round(2) ** 2),
    "an amount in two units": FRAME.assign(a=FRAME["a"].round(2), c=2 * FRAME["a"].round(2), y=FRAME["a"] + FRAME["b"]),
    "an unrelated code": FRAME.assign(code=[f"c{n}" for n in RANDOM.integers(0, 300, ROWS)]),
    "stores that come back": FRAME.assign(
        store=[f"s{n % 150}" for n in range(ROWS)], date=days(np.arange(ROWS) // 150), y=FRAME["y"] + FRAME.index % 150
    ),
}


@pytest.mark.parametrize("frame", NO_ENTITIES.values(), ids=list(NO_ENTITIES))
def test_a_value_that_new_rows_will_have_stays_a_feature(frame, train):
    run = train(frame, "y", rounds=1)

    assert (found(run)[1:], run.features["left_out"]) == (("", False), {})


COPIES = {
    "all rows": pd.concat([CLASSES] * 3),
    "a rare class": pd.concat([CLASSES[CLASSES["y"] == 0], *[CLASSES[CLASSES["y"] == 1][:40]] * 15]),
    "drawn with replacement": CLASSES.sample(4000, replace=True, random_state=0),
    "numbered before": pd.concat([CLASSES.assign(id=range(ROWS))] * 3),
    "numbered after": pd.concat([CLASSES] * 3).assign(id=range(3 * ROWS), ref=[f"r{n}" for n in range(3 * ROWS)]),
    "beside many empty rows": pd.concat([*[CLASSES] * 3, CLASSES.assign(a=0.0, b=0.0)]),
}


@pytest.mark.parametrize("frame", COPIES.values(), ids=list(COPIES))
@pytest.mark.parametrize("split", ["auto", "random"])
def test_copies_of_a_row_stay_on_one_side(frame, split, train):
    run = train(frame, "y", split=split, workers=2, validation_fraction=0.3, **DEEP)

    assert found(run) == ("", "", True)
    assert run.metrics["final"]["validation"]["auc"] < 0.93  # 1 if the copies are parted
    assert run.metrics["rows"]["validation"] == pytest.approx(0.3 * len(frame), rel=0.25)


@pytest.mark.parametrize("values", [(4, 3), (30, 20), (2,) * 9])
@pytest.mark.parametrize("noise", [0, 0.2])
def test_rows_of_a_few_categories_are_no_copies(values, noise, train):
    codes = pd.DataFrame({f"c{n}": RANDOM.integers(0, count, 2000) for n, count in enumerate(values)})
    y = (codes.sum(axis=1) % 2 == 0) ^ (RANDOM.random(2000) < noise)

    assert found(train(codes.astype(str).add("x").assign(y=y), "y", rounds=1)) == ("", "", False)


SORTED = CLASSES.sort_values("y", ignore_index=True)
IS_ONE = SORTED["y"] == 1
FLATTERING = {
    "a row number": {"n": np.arange(ROWS)},
    "as floats with gaps": {"n": np.where(np.arange(ROWS) % 50, 3.0 * np.arange(ROWS), np.nan)},
    "a sparse id": {"PatientID": np.sort(RANDOM.integers(0, 10**12, ROWS))},
    "a reason with strays": {"n": np.where(IS_ONE | (SORTED.index % 30 == 0), "moved", None)},
    "a reason that says none": {"cancel_reason": np.where(IS_ONE, np.resize(["price", "moved"], ROWS), "still here")},
    "a refund of 0": {"refund": SORTED["a"].abs() * IS_ONE},
    "numbered in each class": {"id": SORTED.groupby("y").cumcount()},
    "a reason": {"n": np.where(IS_ONE, "moved", None)},
    "a reason for some": {"n": np.where(IS_ONE & (SORTED.index % 4 == 0), "moved", "")},
    "a word for none": {"n": np.where(IS_ONE, "moved", "None")},
    "an amount": {"n": SORTED["a"].where(~IS_ONE)},
    "a date": {"n": DAYS.where(IS_ONE)},
}


@pytest.mark.parametrize("columns", FLATTERING.values(), ids=list(FLATTERING))
def test_a_column_that_only_tells_the_training_labels_is_left_out(columns, train):
    (name,) = columns
    frame = SORTED.assign(**columns).sample(frac=1, random_state=0)

    run = train(frame, "y", workers=2)

    assert (run.model.columns, found(run)) == (["a", "b"], ("", "", False))
    assert "list it with the other features in 'Features'" in run.features["left_out"][name]
    assert name in train(frame, "y", features=["a", name], rounds=1).model.columns


def test_a_number_that_rises_from_row_to_row_is_left_out_however_wide_its_gaps(train):
    assert list(train(SORTED.assign(n=RANDOM.integers(1, 10**5, ROWS).cumsum()), "y").features["left_out"]) == ["n"]


def test_a_column_that_is_filled_for_all_classes_but_the_usual_one_is_left_out(train):
    frame = FRAME.assign(y=pd.cut(FRAME["y"], [-99, 0.5, 1.5, 99], labels=["stays", "quit", "fired"]).astype(str))

    run = train(frame.assign(note=np.where(frame["y"] == "stays", None, "gone")), "y")

    assert "'y' is not 'stays'" in run.features["left_out"]["note"]


def test_a_column_that_is_filled_where_an_amount_is_not_zero_is_left_out(train):
    frame = FRAME.assign(y=FRAME["y"].clip(0), kind=np.where(FRAME["y"] > 0, "fire", None))

    assert "'y' is not '0'" in train(frame, "y").features["left_out"]["kind"]


@pytest.mark.parametrize(
    "frame",
    [
        FRAME.assign(y=FRAME["a"] > 0),
        FRAME.assign(plan=SHOP.astype(str), y=SHOP % 2),
        FRAME.assign(price=RANDOM.integers(0, 10**7, ROWS)).eval("y = price > 5e6"),
        FRAME.assign(price=RANDOM.permutation(ROWS)).eval("y = price > 700"),
        FRAME.assign(fee=FRAME["a"].where(FRAME["b"] > 0)).eval("y = fee > 0"),
        pd.DataFrame({"x": range(ROWS)}).eval("y = x > 500"),
    ],
)
def test_a_target_that_a_rule_decides_still_trains(frame, train):
    run = train(frame, "y")

    assert (run.features["left_out"], run.metrics["final"]["validation"]["auc"] > 0.99) == ({}, True)


def test_the_log_and_the_report_say_what_was_found_and_how_to_override_it(train, capsys):
    run = train(FRAME.assign(when=DAYS), "y", rounds=2)

    for text in (capsys.readouterr().out, Path(run.report).read_text().replace("&#39;", "'")):
        assert "'when' dates each row" in text
        assert "or set 'Hold-out' (split) to random" in text
    assert run.metrics["warnings"] == []


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("when", "customer_id")),
        ({"split": "random"}, ("", "")),
        ({"split_by": "b"}, ("", "b")),
        ({"time_column": "spend"}, ("spend", "customer_id")),
        ({"time_column": "spend", "split": "random"}, ("spend", "")),
        ({"time_column": "spend", "split_by": "b"}, ("spend", "b")),
    ],
)
def test_the_settings_override_what_is_found(settings, expected, train):
    frame = visits(240).assign(when=DAYS)

    assert found(train(frame, "y", rounds=1, **settings))[:2] == expected


def test_customers_whose_rows_share_a_day_need_only_the_date(train):
    frame = visits(240).assign(when=lambda rows: days(rows["customer_id"].str[3:].astype(int)))

    run = train(frame, "y", rounds=1)

    assert (found(run), list(run.features["left_out"])) == (("when", "", False), ["customer_id"])


@pytest.mark.parametrize("more", [{}, {"folds": 2}, {"calibrate": True}, {"early_stopping_rounds": 3}])
def test_by_time_and_group_neither_a_later_row_nor_a_held_out_customer_is_learned_from(more, train):
    frame = pd.concat([visits(400).assign(when=days(RANDOM.integers(0, 200, 2000)))] * 3)  # so each customer is named
    frame = frame.assign(y=frame["y"] + 10 * (frame["when"] > "2024-07-01") * ("calibrate" not in more))
    settings = {"time_column": "when", "split_by": "customer_id", "categorical": ["customer_id"], "workers": 2}

    run = train(frame, "y", task="binary" if "calibrate" in more else "regression", **settings | more)

    is_early = frame["when"] < run.record["split"]["from"]
    is_known = frame["customer_id"].isin(run.features["inputs"][2]["vocabulary"])
    assert run.metrics["rows"]["train"] == (is_early & is_known).sum()
    assert 400 < run.metrics["rows"]["validation"] <= (~is_early & ~is_known).sum()
    assert run.model.predict(frame)["prediction"].max() < 2


@pytest.mark.parametrize("role", [{"time_column": "when"}, {"split_by": "customer_id"}, {}])
def test_a_validation_dataset_goes_with_a_time_or_a_group_that_it_may_lack(role, train):
    frame, other = visits(240).assign(when=DAYS), visits(100, seed=1).drop(columns="customer_id")

    run = train(frame, "y", other, exclude=["when"], refit=True, early_stopping_rounds=3, **role)

    assert (run.metrics["rows"]["validation"], run.metrics["rows"]["refit"]) == (500, 1700)


def test_the_search_the_folds_and_the_calibration_keep_a_found_customer_together(search):
    run = search(visits(400), "y", folds=2, calibrate=True, validation_fraction=0, workers=2)

    new = visits(2000, seed=1)
    chances = run.model.predict(new)["proba_1"]
    true_loss = -np.log(np.where(new["y"], chances, 1 - chances)).mean()
    assert min(one["value"] for one in run.metrics["search"]["tried"]) > 0.8 * true_loss
    assert run.metrics["cross_validation"]["mean"]["logloss"] == pytest.approx(true_loss, rel=0.15)
    assert run.metrics["cross_validation"]["kind"] == "group"


def test_what_is_found_depends_neither_on_the_workers_nor_on_their_loss(train, faults):
    frame = visits(240).assign(when=DAYS, n=range(ROWS))
    alone = train(frame, "y")
    faults.at = {"_detect": Loss.DIED, "_set_keys": "dies after", "boost": Loss.DIED}

    shared = train(frame, "y", workers=3)

    assert (shared.record["split"], shared.metrics["rows"]) == (alone.record["split"], alone.metrics["rows"])
    assert (shared.features["left_out"], shared.metrics["restarts"]) == (alone.features["left_out"], 3)


def test_too_few_days_for_the_folds_are_refused_with_the_way_out(train):
    with pytest.raises(DataError, match=r"values of 'date'.*\(split\) to random"):
        train(FRAME.assign(date=days(np.arange(ROWS) % 4)), "y", folds=5)


def test_intervals_resample_days_in_training_and_in_evaluation(train, tmp_path):
    def period(seed, first, count):
        day = np.arange(30 * count) // 30
        frame = measures(len(day), seed, noise=0.3).assign(date=days(first + day))
        return frame.assign(y=frame["y"] + np.random.default_rng(seed + 999).normal(size=count)[day])

    run = train(period(0, 0, 200), "y", exclude=["date"], validation_fraction=0.3)
    evaluated = dku_ray_ml.evaluate(run, period(1, 200, 60), tmp_path / "evaluation")

    later = [period(seed, 200, 60) for seed in range(2, 60)]
    errors = [((run.model.predict(one)["prediction"] - one["y"]) ** 2).mean() ** 0.5 for one in later]
    for intervals in (run.metrics["intervals"], evaluated["intervals"]):
        assert 0.6 < np.ptp(intervals["rmse"]) / (2 * 1.96 * np.std(errors)) < 1.7
