"""Dates and large numbers keep their meaning, and each guess about them is said."""

import numpy as np
import pandas as pd
import pytest

import dku_ray_ml
from dku_ray_ml.errors import DataError
from tests.support.tables import write

DAYS = pd.date_range("2024-01-01", periods=28).repeat(10)
WEEKEND = np.asarray(DAYS.day_of_week >= 5)
HOURS = pd.Series(pd.date_range("2024-01-01", periods=1500, freq="7h", tz="America/New_York"))
OPEN = HOURS.dt.hour.between(9, 17).to_numpy()


def warnings(run):
    return " ".join(run.metrics["warnings"])


def accuracy(run, values, labels):
    return (run.model.predict(pd.DataFrame({"x": values}))["prediction"] == labels).mean()


@pytest.mark.parametrize("kind", [int, float, str])
def test_days_written_as_digits_are_dates(kind, train):
    def digits(days):
        return list(map(kind, days.strftime("%Y%m%d")))

    run, later = train({"x": digits(DAYS), "y": WEEKEND}, "y"), DAYS + pd.Timedelta(weeks=60)

    assert accuracy(run, digits(DAYS), WEEKEND) == accuracy(run, digits(later), WEEKEND) == 1
    assert accuracy(run, later, WEEKEND) == accuracy(run, later.astype(str), WEEKEND) == 1
    assert "'x' is read as dates, on the guess" in warnings(run)
    with pytest.warns(UserWarning, match="is empty: 'x'"):
        accuracy(run, [kind(20240230)], True)


@pytest.mark.parametrize(
    "values",
    [
        1_700_000_000 + np.arange(28),
        2**62 + np.arange(28),
        -(10**12) - np.arange(28.0),
        np.concatenate([np.arange(14), 10**10 + np.arange(7), 10**15 + np.arange(7)]),
        5e6 + np.arange(28) / 100,
        pd.date_range("2024-01-01", periods=28, freq="s"),
    ],
)
def test_large_values_that_differ_little_stay_apart(values, train, tmp_path):
    frame = pd.DataFrame({"x": values.repeat(10), "y": WEEKEND})
    frame.to_csv(tmp_path / "a.csv", index=False)

    run = train(frame, "y", rounds=15, workers=2, split="random")
    dku_ray_ml.score(run, tmp_path / "a.csv", tmp_path / "scored")

    assert accuracy(run, frame["x"], WEEKEND) == 1
    assert list(pd.read_parquet(tmp_path / "scored")["prediction"]) == list(WEEKEND)


def test_ordinary_large_amounts_do_not_become_ranks(train):
    prices = np.random.default_rng(0).lognormal(13, 1, 3000).round(2)

    run = train({"x": prices, "at": pd.date_range("2024-01-01", periods=3000, freq="h"), "y": prices > 5e5}, "y")

    assert [column["edges"] for column in run.features["inputs"]] == [[], []]


def test_local_times_stop_scoring_and_if_allowed_are_taken_in_the_zone_of_training(train, tmp_path, capsys):
    run, local = train({"x": HOURS, "y": OPEN}, "y", rounds=15), HOURS.dt.tz_localize(None)
    zoned = accuracy(run, HOURS.dt.tz_convert("Asia/Tokyo"), OPEN)
    mixed = pd.DataFrame({"x": local.astype(str).where(local.index % 2 == 0, HOURS.astype(str))})
    mixed.to_csv(tmp_path / "a.csv", index=False)

    for values in (local, local.astype(str), mixed["x"]):
        with pytest.warns(UserWarning, match="without a zone, where training had times in America/New_York"):
            assert accuracy(run, values, OPEN) == zoned > 0.98
    for data in (write(tmp_path / "a.parquet", {"x": local}), tmp_path / "a.csv"):
        with pytest.raises(DataError, match=r"'x' has times without a zone.*allow_changed"):
            dku_ray_ml.score(run, data, tmp_path / "scored")
        dku_ray_ml.score(run, data, tmp_path / "scored", allow_changed=["x"])
        assert (pd.read_parquet(tmp_path / "scored")["prediction"] == OPEN).mean() == zoned
        assert "'x' has times without a zone" in capsys.readouterr().out
    validated = train({"x": HOURS[::5], "y": OPEN[::5]}, "y", {"x": local[1::5], "y": OPEN[1::5]}, rounds=15)
    assert validated.metrics["final"]["validation"]["accuracy"] > 0.98
    assert "taken to be in America/New_York" in warnings(validated)


def test_local_times_are_refused_where_training_had_several_offsets(train, tmp_path):
    pd.DataFrame({"x": HOURS, "y": OPEN}).to_csv(tmp_path / "a.csv", index=False)

    with pytest.raises(DataError, match=r"several offsets.*Give every time its zone"):
        accuracy(train(tmp_path / "a.csv", "y"), HOURS.dt.tz_localize(None), OPEN)


def test_zoned_times_for_a_model_of_local_ones_warn(train):
    run = train({"x": HOURS.dt.tz_localize(None), "y": OPEN}, "y")

    with pytest.warns(UserWarning, match="where training had none"):
        accuracy(run, HOURS, OPEN)


def test_int96_is_utc_whatever_the_zone_of_training(train, tmp_path, capsys):
    run = train({"x": HOURS, "y": OPEN}, "y", rounds=15)

    data = write(tmp_path / "a.parquet", {"x": HOURS}, use_deprecated_int96_timestamps=True, store_schema=False)
    dku_ray_ml.score(run, data, tmp_path / "scored")

    assert (pd.read_parquet(tmp_path / "scored")["prediction"] == OPEN).mean() == accuracy(run, HOURS, OPEN)
    assert "zone" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("values", "said"),
    [
        (["01/02/2024", "03/04/2024"], "the order of day and month follows other data.* '03/04/2024' is 2024-04-03"),
        (["24-01-15", "23-02-16"], "a year of two digits comes last.* '03/04/24' is 2024-04-03"),
        (["2024-03", "2024-04"], "a month stands for its first day"),
    ],
)
def test_each_guess_about_a_date_is_said(values, said, train, tmp_path):
    pd.DataFrame({"x": values * 9, "other": "31/01/2024", "y": [1, 5] * 9}).to_csv(tmp_path / "a.csv", index=False)

    assert pd.Series(train(tmp_path / "a.csv", "y").metrics["warnings"]).str.contains(f"'x' is read as .*{said}").any()


def test_seasons_are_no_dates(train):
    run = train({"x": ["2009-10", "2010-11", "2011-12"] * 9, "y": [1, 5, 9] * 9}, "y")

    assert run.features["inputs"][0]["vocabulary"] == ["2009-10", "2010-11", "2011-12"]
