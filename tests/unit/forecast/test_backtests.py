"""The figures are honest, and the output is whole."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dku_ray_ml.cli import main
from dku_ray_ml.errors import JobError, SettingsError
from dku_ray_ml.forecasting.backtests import choose_origins
from dku_ray_ml.series.features import FeaturePlan, Features
from dku_ray_ml.series.history import History, Points
from dku_ray_ml.series.panel import Panel
from dku_ray_ml.workers.handles import Loss
from tests.support.series import cut, sales, wape


@given(st.integers(0, 1000), st.integers(1, 9), st.integers(0, 40), st.booleans())
def test_no_feature_sees_a_period_after_its_origin(seed, season, origin, is_median):
    random = np.random.default_rng(seed)

    def matrix():
        return np.where(random.random((4, 70)) < 0.2, np.nan, random.poisson(2, (4, 70)) - 1.0)

    panel = Panel(np.arange(4), pa.table({}), matrix(), np.ones((4, 70), bool), {n: matrix() for n in "kps"})
    is_late = np.arange(70) > origin
    covariates = panel.covariates | {n: np.where(is_late, matrix(), panel.covariates[n]) for n in "ps"}
    changed = replace(panel, values=np.where(is_late, 1e6 * matrix(), panel.values), covariates=covariates)
    plan = FeaturePlan(season, 3 * season, 20, is_median, {}, ["k"], ["s"], ["p"], {})
    points = Points(np.repeat(np.arange(4), 20), np.full(80, origin), np.tile(np.arange(1, 21), 4))

    before, after = (Features(one, History(one, 60, season), points, plan) for one in (panel, changed))

    pd.testing.assert_frame_equal(before.table().to_pandas(), after.table().to_pandas(), check_exact=True)
    np.testing.assert_array_equal([before.base, before.scale], [after.base, after.scale])


@given(st.integers(3, 500), st.integers(1, 500), st.integers(1, 20))
def test_every_backtest_has_half_the_history_before_it_and_a_period_after(end, steps, count):
    origins = choose_origins(end, steps, count)

    assert 1 <= len(origins) <= count
    assert end // 2 <= origins[0] <= origins[-1] < end


@pytest.mark.parametrize("point", ["mean", "median"])
def test_a_backtest_is_the_forecast_that_the_history_up_to_its_origin_gives(point, forecast):
    """That history lacks the later values, so they cannot have reached the model, its bins or its examples."""
    whole = sales(periods=60).assign(visits=lambda rows: rows["units"] * 3)
    history, actual = cut(whole, 7)
    settings = {"point": point, "rounds": 15, "backtests": 1}

    measured = forecast(whole, future=cut(sales(periods=67), 7)[1], **settings).found["backtests"][0]
    then = forecast(history, future=actual.drop(columns="visits"), **settings | {"backtests": 3})

    assert (measured["origin"], then.found["seasonal_naive_series"]) == (f"{history['day'].max():%Y-%m-%d}", 0)
    assert measured["metrics"]["model"]["wape"] == pytest.approx(wape(then.rows, actual), rel=1e-9)


def test_new_values_bear_out_the_figures_and_the_range(forecast):
    rows = sales(200, 100).drop(columns="price")
    steps = np.random.default_rng(0).normal(0, 0.03, (200, 100))
    rows["units"] = (np.geomspace(1, 1e6, 200)[:, None] * np.exp(steps.cumsum(axis=1))).ravel()
    history, actual = cut(rows, 7)

    result = forecast(history, rounds=20, coverage=0.7)

    both = actual.merge(result.rows.astype({"day": actual["day"].dtype}))
    is_within = both["units"].between(both["prediction_low"], both["prediction_high"])
    widths = ((both["prediction_high"] - both["prediction_low"]) / both["prediction"]).to_numpy().reshape(200, 7)
    assert is_within.mean() == pytest.approx(0.7, abs=0.06)
    assert is_within[:700].mean() == pytest.approx(is_within[700:].mean(), abs=0.1)  # small series, and large ones
    assert result.found["metrics"]["coverage"] == pytest.approx(0.7, abs=0.06)
    assert (np.diff(widths.mean(axis=0)) > 0).all()
    changes = history.groupby("store")["units"].diff(7).abs().groupby(history["store"]).mean()
    mase = ((both["units"] - both["prediction"]).abs().groupby(both["store"]).mean() / changes).mean()
    assert mase == pytest.approx(result.found["metrics"]["mase"], rel=0.15)


def test_the_seasonal_naive_forecast_is_the_output_where_the_model_does_not_beat_it(forecast):
    exact = sales(noise=0).assign(units=lambda rows: rows["day"].dt.day_of_week.map([3, 1, 4, 1, 5, 9, 2].__getitem__))
    history, actual = cut(exact.drop(columns="price"), 7)

    result = forecast(history)
    mixed = forecast(pd.concat([history[history["store"] == "s00"].assign(store="x"), cut(sales(), 7)[0]]), rounds=20)

    assert (result.found["method"], wape(result.rows, actual)) == ("seasonal_naive", 0)
    assert "The model did not beat the seasonal naive forecast" in result.page
    assert (mixed.found["method"], mixed.found["seasonal_naive_series"]) == ("model", 1)
    assert mixed.rows["prediction"][-7:].tolist() == actual["units"][:7].tolist()


def test_the_forecast_is_the_same_in_any_order_on_any_workers_and_in_any_panels(forecast, monkeypatch):
    history, future = cut(sales(), 7)
    expected = forecast(history, future=future, rounds=10)
    monkeypatch.setattr("dku_ray_ml.forecasting.panels._PANEL_FORECASTS", 20)
    monkeypatch.setattr("dku_ray_ml.forecasting.panels._SORT_BYTES", 4000)

    other = forecast(history.sample(frac=1, random_state=0), future=future[::-1], rounds=10, workers=3)

    pd.testing.assert_frame_equal(other.rows, expected.rows, rtol=1e-5)
    assert other.found["metrics"] == pytest.approx(expected.found["metrics"], rel=1e-4)


@pytest.mark.parametrize("has_room", [True, False])
def test_a_worker_may_be_lost_at_any_step(has_room, forecast, faults):
    history = sales(periods=60)
    expected = forecast(history, workers=2, backtests=1).rows
    steps = ["read_rows", "build_panels", "_select", "_make_examples", "boost", "_errors", "_write"]

    for step in steps:
        faults.calls.clear()
        faults.at, faults.has_room = {step: Loss.DIED}, has_room
        pd.testing.assert_frame_equal(forecast(history, workers=2, backtests=1).rows, expected, rtol=1e-5)
        assert not faults.at


def test_an_earlier_forecast_stays_until_the_new_one_is_complete(forecast, faults, tmp_path):
    def files():
        return {path: path.read_bytes() for path in output.rglob("*") if path.is_file()}

    forecast(sales(), output=(output := tmp_path / "out"), workers=2)
    before, faults.at = files(), {"_write": "dies after"}

    with pytest.raises(JobError):
        forecast(sales(3), output=output, max_restarts=0)
    assert files() == before
    assert len(forecast(sales(3), output=output).rows) == 21


@pytest.mark.parametrize("name", ["report.html", "metrics.json", "forecast/mine.parquet"])
def test_files_that_no_forecast_wrote_are_not_replaced(name, forecast, tmp_path):
    (tmp_path / "out/forecast").mkdir(parents=True)
    (tmp_path / "out" / name).write_text("{}")

    with pytest.raises(SettingsError, match="would be replaced"):
        forecast(sales(), output=tmp_path / "out")


def test_the_report_stays_small_and_keeps_names_as_text(forecast):
    few = forecast(sales(20, 30)).page
    many = forecast(sales(3000, 30).assign(store=lambda rows: "<script>" + rows["store"])).page

    assert len(many) < 1.2 * len(few) < 150_000
    assert ("<script>" in many, "&lt;script&gt;" in many, many.count("<polygon")) == (False, True, 7)


def test_the_command_prints_both_methods(faults, tmp_path, capsys):
    sales(3, 40).to_csv(tmp_path / "sales.csv")
    picks = "--target units --time-column day --series store --horizon 3 --backtests 2".split()

    assert main(["forecast", str(tmp_path / "sales.csv"), str(tmp_path / "out"), *picks]) == 0

    assert "In 2 backtest(s):  model       seasonal naive\n  mase" in capsys.readouterr().out
    assert len(pd.read_parquet(tmp_path / "out/forecast")) == 9
