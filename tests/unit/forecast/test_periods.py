"""Each way to date a history gives the periods that follow it, written in the same way."""

import numpy as np
import pandas as pd
import pytest

from dku_ray_ml.errors import DataError, SettingsError
from tests.support.series import sales


def history_at(times):
    values = 100 + np.random.default_rng(0).normal(size=len(times))
    return pd.DataFrame({"store": "a", "day": times, "units": values}).sample(frac=1, random_state=0)


def dates(start, periods, frequency, zone=None):
    return pd.date_range(start, periods=periods, freq=frequency, tz=zone)


OPENING_HOURS = (hours := dates("2024-01-01", 24 * 21, "h"))[
    (hours.hour >= 9) & (hours.hour < 17) & (hours.day_of_week < 6)
]
# The last five times of each are to be forecast.
TIMES = {
    "15 minutes": (dates("2024-01-01", 300, "15min"), "15 minutes", 96),
    "hours into summer time": (dates("2024-03-28", 75, "h", "Europe/Paris"), "hour", 24),
    "hours into winter time": (dates("2024-10-24", 77, "h", "Europe/Paris"), "hour", 24),
    "hours past winter time": (dates("2024-11-01", 100, "h", "America/New_York"), "hour", 24),
    "local hours past winter time": (dates("2024-10-25", 100, "h", "Europe/Paris").tz_localize(None), "hour", 24),
    "6 hours of UTC in a zone": (dates("2024-03-20", 60, "6h", "UTC").tz_convert("Europe/Paris"), "6 hours", 4),
    "opening hours": (OPENING_HOURS[:-6], "hour", 8),
    "days into summer time": (dates("2024-03-01", 33, "D", "Europe/Paris"), "day", 7),
    "local midnights in UTC": (dates("2024-03-01", 243, "D", "Europe/London").tz_convert("UTC"), "day", 7),
    "business days": (dates("2024-01-01", 42, "B"), "business day", 5),
    "weeks": (dates("2023-01-01", 70, "W-WED"), "week", 52),
    "4 weeks": (dates("2023-01-01", 30, "4W"), "4 weeks", 13),
    "month starts": (dates("2021-01-01", 40, "MS"), "month", 12),
    "month ends": (dates("2021-01-01", 40, "ME"), "month", 12),
    "business month ends": (dates("2021-01-01", 40, "BME"), "month", 12),
    "the 30th": (
        pd.DatetimeIndex([pd.Timestamp("2022-01-30") + pd.DateOffset(months=n) for n in range(28)]),
        "month",
        12,
    ),
    "quarter ends": (dates("2018-01-01", 25, "QE"), "quarter", 4),
    "fiscal quarters": (dates("2018-01-01", 25, "QS-FEB"), "quarter", 4),
    "years": (dates("1950-01-01", 30, "YE"), "year", 1),
    "numbered years": (pd.Index(range(1990, 2020)), "day", 7),  # the column is named day
    "YYYYMM": (dates("2021-01-01", 39, "MS").strftime("%Y%m").astype(int), "month", 12),
    "YYYYMMDD": (dates("2024-01-01", 62, "D").strftime("%Y%m%d").astype(int), "day", 7),
    "YYYYWW": (dates("2020-03-02", 46, "W-MON").strftime("%G%V").astype(int), "week", 52),
    "seconds": (pd.Index(1_700_000_000 + 3600 * np.arange(60)), "hour", 24),
}


@pytest.mark.parametrize("name", TIMES)
def test_the_forecast_has_the_times_that_follow(name, forecast):
    times, frequency, season = TIMES[name]

    result = forecast(history_at(times[:-5]), horizon=5, backtests=1)

    assert list(result.rows["day"]) == list(times[-5:])
    assert (result.found["frequency"], result.found["season"]) == (frequency, season)
    assert result.rows["prediction"].between(95, 105).all()


@pytest.mark.parametrize("ending", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("frequency", "layout"),
    [("MS", "%Y-%m"), ("MS", "%b %Y"), ("D", "%d/%m/%Y"), ("W-MON", "%G-W%V"), ("QS", None), ("D", "%d %b %Y")],
)
def test_times_that_are_text_become_dates(frequency, layout, ending, forecast, tmp_path):
    times = dates("2020-01-01", 35, frequency)
    history = history_at(times[:-5].strftime(layout) if layout else times[:-5].to_period("Q").astype(str))
    getattr(history, f"to_{ending}")(path := tmp_path / f"history.{ending}", index=False)

    assert list(forecast(path, horizon=5, backtests=1).rows["day"]) == list(times[-5:].date)


def test_the_horizon_is_one_season_and_a_frequency_may_be_named_as_in_pandas(forecast):
    history = sales(4, 40, "W-SUN")
    history.loc[history["store"] == "s01", "day"] += pd.Timedelta(days=1)

    with pytest.raises(DataError, match=r"not evenly spaced.*\(frequency\)"):
        forecast(history)
    result = forecast(history, frequency="W-SUN", season=4, horizon=None)

    assert (result.found["frequency"], result.rows.groupby("store").size().tolist()) == ("week", [4] * 4)


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("2032-01-04", "2032-01-04 on 1 row"),
        ("1970-01-04", "1970-01-04 on 1 row"),
        ("2023-03-14", "each week, but 2023-03-14 is none of them"),
        (None, "has no time in 'day'"),
    ],
)
def test_a_time_that_cannot_be_right_is_named(time, message, forecast):
    history = sales(4, 60, "W-SUN")
    history.loc[10, "day"] = pd.Timestamp(time)

    with pytest.raises(DataError, match=message):
        forecast(history)


def test_one_stray_saturday_does_not_open_saturdays(forecast):
    history = sales(4, 120, "B")
    history.loc[4, "day"] += pd.Timedelta(days=1)

    with pytest.raises(DataError, match="each business day, but 2023-01-07 is none of them"):
        forecast(history)


@pytest.mark.parametrize(("frequency", "horizon"), [("MS", 1), ("MS", 12), ("YS", 3)])
def test_a_short_trend_goes_on(frequency, horizon, forecast):
    history = history_at(dates("2000-01-01", 24, frequency)).sort_index().assign(units=100 + 10 * np.arange(24))

    assert forecast(history, rounds=150, horizon=horizon).rows["prediction"][0] == pytest.approx(340, abs=8)


def test_a_history_that_is_too_short_is_refused(forecast):
    with pytest.raises(DataError, match="only 3 period"):
        forecast(sales(periods=3))
    with pytest.raises(SettingsError, match="is 52, which is one season, but the history has only 30"):
        forecast(sales(periods=30, frequency="W"), horizon=None)


@pytest.mark.parametrize("periods", range(4, 10))
def test_any_short_history_has_a_forecast(periods, forecast):
    rows = forecast(sales(periods=periods), horizon=periods).rows

    assert len(rows) == 12 * periods
    assert rows.notna().all().all()
