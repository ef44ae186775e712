"""The same rows get the same scores from Parquet, CSV and a frame."""

import datetime as dt
import json
import unicodedata
import uuid
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dku_ray_ml
from dku_ray_ml.columns.extensions import full_type, plain, with_type
from tests.support.tables import customers, write

WORDS = [
    *(
        "NA",
        "N/A",
        "null",
        "None",
        "nan",
        "?",
        "-",
        "\\N",
        " padded ",
        "padded",
        '"quoted"',
        'TV 55" screen',
        "a,b",
        "a;b",
    ),
    *(
        "two\nlines",
        "back\\slash",
        "007",
        "7",
        "7.0",
        "1.10",
        "1.1",
        "true",
        "True",
        "2024-01-01",
        "2010-11",
        "(1 row)",
    ),
    *("Orléans", unicodedata.normalize("NFD", "Orléans"), "東京", " ", ""),
]
DAYS = st.dates(dt.date(1900, 1, 1), dt.date(2100, 1, 1))
TIMES = st.datetimes(dt.datetime(1980, 1, 1), dt.datetime(2037, 1, 1))
KINDS = {
    "words": (st.sampled_from(WORDS), object),
    "pandas categories": (st.sampled_from(WORDS), "category"),
    "small integers": (st.integers(-9, 9), "Int8"),
    "close integers": (st.integers(2**60, 2**60 + 9), "Int64"),
    "far integers": (st.integers(-(2**63) + 1, 2**63 - 1), "Int64"),
    "compact dates": (DAYS.map(lambda day: int(f"{day:%Y%m%d}")), "Int64"),
    "floats": (st.floats(), "float64"),
    "whole floats": (st.integers(0, 9).map(float), "float64"),
    "float32": (st.floats(-1e4, 1e4, width=32), "float32"),
    "decimals": (st.decimals(-99, 99, places=2), object),
    "booleans": (st.booleans(), "boolean"),
    "dates": (DAYS, object),
    "timestamps": (TIMES, "datetime64[us]"),
    "zoned": (TIMES.map(lambda time: time.replace(tzinfo=dt.timezone.utc)), "datetime64[us, Europe/Paris]"),
    "durations": (st.timedeltas(dt.timedelta(-9), dt.timedelta(9)), "timedelta64[us]"),
    "times": (st.times(), object),
    "months": (DAYS.map(lambda day: pd.Period(day, "M")), "period[M]"),
    "quarters": (DAYS.map(lambda day: pd.Period(day, "Q")), "period[Q]"),
    "intervals": (st.integers(0, 9).map(lambda low: pd.Interval(low / 2, low + 1.0)), "interval[float64, right]"),
}


def scores(run, data, tmp_path):
    dku_ray_ml.score(run, data, tmp_path / "scored", columns=["row"])
    return pq.read_table(tmp_path / "scored")["prediction"].to_pylist()


@settings(max_examples=4)
@given(st.data())
def test_over_all_column_types_and_awkward_values(train, tmp_path, data):
    """Each column decides a share of the target, so that one misread value moves its row's score."""
    random, columns = np.random.default_rng(0), {}
    for name, (values, dtype) in KINDS.items():
        pool = data.draw(st.lists(values, min_size=2, max_size=6, unique_by=repr), label=name)
        columns[name] = pd.Series([*pool, None], dtype=object).astype(dtype)
    picks = {name: random.integers(0, len(pool), 240) for name, pool in columns.items()}
    frame = pd.DataFrame({name: pool.take(picks[name]).reset_index(drop=True) for name, pool in columns.items()})
    frame = frame.assign(row=range(240), y=sum(np.sin(chosen + 1) for chosen in picks.values()))
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    named = data.draw(st.lists(st.sampled_from(list(KINDS)), unique=True), label="categorical")
    source = data.draw(st.sampled_from(["a.parquet", "a.csv"]), label="trained on")
    run = train(tmp_path / source, "y", exclude=["row"], categorical=named, rounds=20, validation_fraction=0)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        from_frame = list(run.model.predict(frame)["prediction"])
        one_by_one = [run.model.predict_row(row)["prediction"] for row in frame[:15].to_dict("records")]

    assert len(set(from_frame)) > 100
    assert one_by_one == from_frame[:15]
    assert scores(run, tmp_path / "a.parquet", tmp_path) == from_frame
    assert scores(run, tmp_path / "a.csv", tmp_path) == from_frame


@pytest.mark.parametrize("pooled", [{}, {"max_categories": 3}])
def test_na_and_accents_are_found_from_every_source(pooled, train, tmp_path):
    composed, combining = (unicodedata.normalize(form, "Orléans") for form in ("NFC", "NFD"))
    cities = ["NA", composed, combining, "Lyon", None] * 30 + ["Rare"]
    run = train({"city": cities, "y": [1, 5, 5, 9, 13] * 30 + [0]}, "y", rounds=15, **pooled)
    rows = pd.DataFrame({"row": range(5), "city": ["NA", combining, composed, None, "NULL"]})
    rows.to_csv(tmp_path / "a.csv", index=False)

    for found in (
        list(run.model.predict(rows)["prediction"]),
        scores(run, tmp_path / "a.csv", tmp_path),
        scores(run, write(tmp_path / "a.parquet", rows), tmp_path),
    ):
        assert found == pytest.approx([1, 5, 5, 13, 13], abs=0.1)


@pytest.mark.parametrize(("labels", "threshold"), [(["no", "yes"], 0.2), ([3, 1, 2], None)])
def test_one_row_gets_the_keys_values_and_types_of_predict(labels, threshold, train):
    frame = customers(300).assign(churn=lambda rows: np.take(labels, rows["age"] // 25 % len(labels)))
    model = train(frame, "churn", task="binary" if threshold else "multiclass").model
    rows = [*frame[:5].to_dict("records"), {"age": None, "spend": np.inf, "city": "Unseen"}]

    found = [model.predict_row(row, threshold, explain=2) for row in rows]

    assert json.dumps(found) == json.dumps(model.predict(pd.DataFrame(rows), threshold, explain=2).to_dict("records"))
    with pytest.raises(dku_ray_ml.RayMlError, match="'spend'"):
        model.predict_row({"age": 30, "city": "Oslo"})
    with pytest.raises(dku_ray_ml.RayMlError, match="'age'"):
        model.predict_row(rows[0] | {"age": "thirty"})


def test_one_row_reads_odd_values_as_predict_does(train):
    times = pd.date_range("2024-01-01", periods=60, freq="7h", tz="Europe/Paris")
    model = train({"x": range(60), "at": times, "y": range(60)}, "y", validation_fraction=0).model
    numbers = [np.float32(7.5), np.int64(40), np.True_, "12", "-0.5", "31.250", "007", "1e1", "", pd.NA, 2**60]
    sentinels = ["9999-12-31T23:00:00-05:00", "0001-01-01T00:00:00+05:00", "1970-01-01T00:00:00+05:00", pd.NaT]

    for row in [{"x": x, "at": None} for x in numbers] + [{"x": None, "at": at} for at in sentinels]:
        assert model.predict_row(row) == model.predict(pd.DataFrame([row])).iloc[0].to_dict(), row


def test_a_float32_category_is_found_after_it_was_widened(train):
    sizes = np.float32([0.1, 0.2, 0.3] * 20)
    model = train({"size": sizes, "y": [1, 9, 5] * 20}, "y", categorical=["size"]).model

    found = [model.predict_row({"size": float(size)})["prediction"] for size in sizes[:3]]

    assert found == pytest.approx([1, 9, 5], abs=0.1)


def test_a_class_is_one_class_in_either_unicode_form(train):
    composed, combining = (unicodedata.normalize(form, "résilié") for form in ("NFC", "NFD"))

    run = train({"x": [1, 1, 2] * 20, "y": [composed, combining, "actif"] * 20}, "y", positive_class=combining)

    assert run.features["target"]["classes"] == ["actif", composed]


@pytest.mark.parametrize("unit", ["D", "M", "Q", "Q-MAR", "Y", "W", "W-WED", "h", "min", "s", "ms", "2D"])
def test_a_period_is_spelled_as_pandas_does_without_pandas(unit):
    periods = pd.Series(pd.PeriodIndex(["1969-07-20 20:17", "2024-02-10", None], freq=unit))
    column = pa.array(periods)
    marks = {
        b"ARROW:extension:name": b"pandas.period",
        b"ARROW:extension:metadata": column.type.__arrow_ext_serialize__(),
    }

    spelled = plain(with_type(column.storage, full_type(pa.field("", pa.int64(), metadata=marks))))

    assert spelled.to_pylist() == [*map(str, periods[:2]), None]


def test_pandas_own_types_are_copied_as_themselves(train, tmp_path):
    frame = pd.DataFrame(
        {
            "month": pd.period_range("2024-01", periods=40, freq="M"),
            "band": pd.arrays.IntervalArray.from_breaks(range(41)),
            "wait": pd.to_timedelta(range(40), "h"),
            "price": [Decimal("1.10")] * 40,
            "y": np.arange(40.0),
        }
    )
    frame.to_parquet(tmp_path / "a.parquet")

    dku_ray_ml.score(train(tmp_path / "a.parquet", "y"), tmp_path / "a.parquet", tmp_path / "scored")

    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scored")[frame.columns], frame)


def test_columns_that_only_a_frame_can_have(train):
    ids, times = [uuid.UUID(int=number) for number in (1, 2)], [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 12)]
    stored = {"band": ["(0, 2]", "(2, 4]"], "flag": [0.0, 1.0], "at": times, "id": list(map(str, ids))}
    held = {
        "band": pd.cut([1, 3], [0, 2, 4]),
        "flag": pd.arrays.SparseArray([0.0, 1.0], fill_value=0),
        "at": pd.Series([times[0].date(), times[1]], dtype=object),
        "id": ids,
    }
    for name in stored:
        model = train({name: stored[name] * 20, "y": [1, 5] * 20}, "y").model
        assert list(model.predict(pd.DataFrame({name: held[name]}))["prediction"]) == [1, 5], name
