"""Series and tables as they come."""

import numpy as np
import pandas as pd
import pytest

from dku_ray_ml.errors import DataError, InputError
from tests.support.series import cut, sales, wape


def test_odd_series_get_the_forecast_that_their_past_suggests(forecast):
    usual = sales()
    days, random = usual["day"].unique(), np.random.default_rng(1)
    odd = {
        "late": (days[-30:], random.normal(500, 5, 30)),
        "new": (days[-1:], [70.0]),
        "ended": (days[:60], random.normal(50, 1, 60)),
        "constant": (days, 3.25),
        "zero": (days, 0.0),
        "mostly zero": (days, random.poisson(0.1, len(days))),
        "negative": (days, random.normal(-40, 1, len(days))),
        "far from zero": (days, random.normal(1e9, 1, len(days))),
        "falling": (days, np.linspace(60, 0, len(days))),
        "emptied": (days, np.where(np.arange(len(days)) < 60, 5.0, np.nan)),
        "blank": (days, np.nan),
        None: (days, random.normal(9, 0.1, len(days))),
    }
    history = pd.concat([usual, *(pd.DataFrame({"store": n, "day": d, "units": u}) for n, (d, u) in odd.items())])

    result = forecast(history, rounds=40)

    rows = result.rows.fillna({"store": "unnamed"})
    of = {name: own["prediction"] for name, own in rows.groupby("store")}
    assert result.found["method"] == "model"
    assert set(of) == {*usual["store"], *odd, "unnamed"} - {"ended", "emptied", "blank", None}
    assert "2 series ended before the history does, such as 'emptied', 'ended'" in result.warnings
    assert "1 series have no value to go by, such as 'blank'" in result.warnings
    assert set(rows["day"]) == set(pd.date_range(days[-1], periods=8)[1:])
    assert (set(of["constant"]), set(of["zero"])) == ({3.25}, {0})
    for name, level, slack in [("late", 500, 30), ("new", 70, 35), ("negative", -40, 4), ("far from zero", 1e9, 20)]:
        assert np.abs(of[name] - level).max() < slack, name
    assert of["mostly zero"].mean() < 0.5
    assert (rows.loc[rows["store"] != "negative", "prediction_low"] >= 0).all()
    assert rows["prediction"].between(rows["prediction_low"], rows["prediction_high"]).all()


def test_sales_without_their_zeros_give_the_forecast_of_the_whole_table_and_it_adds_up(forecast):
    whole = sales(150, 60).drop(columns="price")
    whole["units"] = np.random.default_rng(0).poisson(0.4, len(whole)).astype(float)
    whole.loc[whole["day"] == whole["day"].min(), "units"] = 1

    sparse = forecast(whole[whole["units"] > 0], rounds=30)

    pd.testing.assert_frame_equal(sparse.rows, forecast(whole, rounds=30).rows)
    assert "count as zero" in sparse.warnings
    assert sparse.rows["prediction"].mean() == pytest.approx(0.4, rel=0.1)
    assert forecast(whole[whole["units"] > 0], gaps="missing").rows["prediction"].mean() > 1


@pytest.mark.parametrize("known", ["price", "weekday", "weekday by store"])
def test_a_known_column_that_is_missing_with_each_zero_does_not_give_the_zeros_away(known, forecast):
    whole = sales(100, 67)
    is_odd = whole["store"].str[1:].astype(int) % 2
    weekday = whole["day"].dt.day_of_week
    whole["price"] = {"price": 10 + (whole["day"].dt.day > 20) * is_odd, "weekday": weekday}.get(
        known, weekday + is_odd
    )
    whole["units"] = np.random.default_rng(0).poisson(0.5, len(whole))
    history, future = cut(whole, 7)

    result = forecast(history[history["units"] > 0], rounds=30, future=future)

    assert result.rows["prediction"].mean() == pytest.approx(0.5, rel=0.15)
    assert (result.found["columns"]["price"] == "known in advance") == (known != "weekday by store")


def test_the_revenue_of_rare_sales_has_zeros_in_its_gaps(forecast):
    whole, random = sales(30), np.random.default_rng(0)
    whole["units"] = random.poisson(0.15, len(whole)) * random.uniform(15, 25, len(whole))

    assert forecast(whole[whole["units"] > 0]).found["gaps"] == "zero"


def test_readings_that_were_lost_are_not_zeros(forecast):
    history, actual = cut(sales(noise=0.01).query("price == 10"), 7)

    result = forecast(history.sample(frac=0.8, random_state=0), rounds=20)

    assert result.found["gaps"] == "missing"
    assert wape(result.rows, actual) < 0.05


@pytest.mark.parametrize("fault", ["low values", "rows lacking"])
def test_a_last_period_that_is_partly_filled_does_not_lower_the_forecast(fault, forecast):
    history, actual = cut(sales(40).assign(units=lambda rows: rows["units"] / np.where(rows["price"] < 10, 1.5, 1)), 7)
    history.loc[history["day"] == "2023-02-01", "units"] = 0  # a holiday
    is_last = history["day"] == history["day"].max()
    if fault == "low values":
        history = history.assign(units=history["units"] * np.where(is_last, 0.4, 1))
    else:
        history = history[~is_last | (history["store"] < "s20")]

    result = forecast(history, rounds=20, gaps="zero")

    assert "seems to be partly filled" in result.warnings
    assert wape(result.rows, actual) < 0.07


def test_a_drop_that_comes_every_season_is_no_partial_period(forecast):
    history = sales(periods=119)
    history.loc[history["day"].dt.day_of_week == 6, "units"] *= 0.2

    assert "partly" not in forecast(history).warnings


def test_several_rows_for_a_period_are_refused_with_the_column_that_tells_them_apart(forecast):
    history = pd.concat([sales(2).assign(brand=brand) for brand in "ab"])

    with pytest.raises(DataError, match=r"2 rows for 2023-01-02 of the series s0\d.*differ in 'brand'.*\(series\)"):
        forecast(history)
    with pytest.raises(DataError, match="has 30 rows for 2023-01"):
        forecast(sales(1, 200), frequency="month", horizon=2)
    assert len(forecast(history, series=["store", "brand"]).rows) == 28


def test_known_columns_are_used_ahead_and_others_only_from_the_past(forecast):
    rows = sales().assign(size=lambda rows: rows["store"].str[1], revenue=lambda rows: rows["units"] * rows["price"])
    rows["offer"] = np.where(rows["price"] < 10, "discount", None)
    history, actual = cut(rows, 7)

    blind = forecast(history, rounds=40)
    by_price = forecast(history, rounds=40, future=actual[["store", "day", "price", "units"]])
    by_text = forecast(history, rounds=40, future=actual[["store", "day", "offer"]])

    assert max(wape(by_price.rows, actual), wape(by_text.rows, actual)) < 0.6 * wape(blind.rows, actual)
    assert blind.found["metrics"]["wape"] > 0.1  # which reading revenue in the forecast period would beat
    assert by_price.found["columns"] == {
        "price": "known in advance",
        "size": "constant within a series",
        "revenue": "past values only",
        "offer": "constant within a series",
    }
    wrong_target = actual[["store", "day", "price"]].assign(units=0).rename(columns={"price": "Price"})
    pd.testing.assert_frame_equal(forecast(history, rounds=40, future=wrong_target).rows, by_price.rows)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[rows["store"] != "s03"], "no row for 2023-04-25 of the series s03"),
        (lambda rows: rows[rows["day"] != "2023-04-27"], "no row for 2023-04-27"),
        (lambda rows: rows.assign(price=rows["price"].mask(rows["store"] == "s05")), "no value of 'price'.*s05"),
        (lambda rows: rows.assign(offer="no"), r"no value of 'offer' that the history has too \('No', 'Yes'\)"),
        (lambda rows: rows.assign(offer=None), "no value of 'offer' for"),
        (lambda rows: pd.concat([rows, rows[:1]]), "future table has 2 rows"),
        (lambda rows: rows.drop(columns="store"), "future table lacks the column"),
        (lambda rows: rows.assign(day=range(len(rows))), "dates in one table, and period numbers"),
    ],
)
def test_what_the_future_table_lacks_is_named(change, message, forecast):
    history, future = cut(sales().assign(offer=lambda rows: np.where(rows["price"] < 10, "Yes", "No")), 7)
    history.loc[0, "price"] = None

    with pytest.raises(DataError, match=message):
        forecast(history, future=change(future))


def test_a_csv_as_people_save_it_gives_the_same_forecast_and_keeps_its_codes(forecast, tmp_path):
    history, future = cut(sales(4).round({"units": 2}).replace({"store": {"s00": "007", "s01": "7", "s02": "NA"}}), 7)
    saved = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "utf-8-sig", "index": False}
    history.sample(frac=1, random_state=0).to_csv(tmp_path / "history.csv", **saved)
    future.to_csv(tmp_path / "future.csv", **saved)

    from_text = forecast(tmp_path / "history.csv", future=tmp_path / "future.csv").rows

    pd.testing.assert_frame_equal(
        from_text.drop(columns="day"), forecast(history, future=future).rows.drop(columns="day")
    )
    assert set(from_text["store"]) == {"007", "7", "NA", "s03"}


def test_series_columns_keep_their_types_and_one_series_needs_none(forecast):
    history = sales(4).assign(store=lambda rows: rows["store"].str[1:].astype("int16"), is_big=True)

    assert forecast(history, series=["store", "is_big"]).rows.dtypes[:2].tolist() == ["int16", "bool"]
    alone = forecast(history[history["store"] == 1], series=[], workers=2).rows
    assert alone.columns.tolist() == ["day", "prediction", "prediction_low", "prediction_high"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "unit"}, "Did you mean 'units'"),
        ({"time_column": ""}, r"\(time_column\) is empty"),
        ({"series": ["store", "day"]}, "name the same column"),
        ({"target": "store", "series": []}, "holds 's00', which is not plainly a number"),
        ({"time_column": "store", "series": []}, "holds 's00', which cannot be read as a time"),
        ({"frequency": "fortnight"}, r"\(frequency\) is invalid"),
    ],
)
def test_a_wrong_pick_is_named(settings, message, forecast):
    with pytest.raises(InputError, match=message):
        forecast(sales(), **settings)
