"""The forecast recipe."""

import io
import json

import pandas as pd
import pytest

from tests.support.dss import DEFAULT_CSV, ON_THREADS, schema_of
from tests.support.series import cut, sales

PICKS = {"target": "units", "time_column": "day", "series": ["store"], "horizon": 2, "backtests": 1}


def start(dss, preset, inputs=("history",), outputs=("forecast", "report"), **config):
    roles = {"inputs": {name: name for name in inputs}, "outputs": {name: name for name in outputs}}
    return dss.start("custom-recipes/ray-ml-forecast/recipe", {"cluster": preset, **config}, **roles)


def test_the_avocado_series_on_two_workers_beat_last_year(dss, ray, bucket, shared):
    history, future = (
        pd.read_parquet(shared / f"data/series/avocado_volume/{n}.parquet") for n in ("history", "future")
    )
    dss.table("history", history)
    dss.table("future", future.drop(columns="volume"))
    dss.dataset("forecast", [], is_output=True)
    dss.folder("report")
    picks = {"target": "volume", "time_column": "Date", "series": ["region", "type"], "horizon": 13}

    recipe = start(dss, ray.preset, ("history", "future"), **picks, backtests=2, workers=2).succeeds()

    rows = pd.concat(pd.read_parquet(io.BytesIO(bucket.get(key))) for key in bucket.sizes("forecast/part-"))
    both = future.merge(rows.assign(Date=rows["Date"].dt.date), validate="1:1")
    assert len(both) == len(rows) == len(future)
    assert (both["prediction"] - both["volume"]).abs().sum() / both["volume"].sum() < 0.11  # last year has 0.138
    assert 0.67 < both["volume"].between(both["prediction_low"], both["prediction_high"]).mean() < 0.92
    assert [column["name"] for column in recipe.effects["schema of forecast"]] == list(rows)
    found = json.loads(bucket.get("report/metrics.json"))
    assert recipe.effects["metrics of forecast"]["rmsse"] == pytest.approx(found["metrics"]["rmsse"])
    assert "Backtest 2 of 2" in recipe.log
    assert b"Forecast of volume" in bucket.get("report/report.html")


def test_a_csv_forecast_is_appended_to_and_needs_no_report(dss, bucket):
    history = sales(3, 30)
    dss.table("history", history)
    dss.dataset("forecast", [], DEFAULT_CSV | {"compress": ""}, True, append=True)

    schema = start(dss, ON_THREADS, outputs=["forecast"], **PICKS).succeeds().effects["schema of forecast"]
    dss.datasets["forecast"]["schema"]["columns"] = schema
    start(dss, ON_THREADS, outputs=["forecast"], **PICKS).succeeds()

    lines = "".join(bucket.get(key).decode() for key in bucket.sizes("forecast/part-")).splitlines()
    assert [column["type"] for column in schema] == ["string", "date", "double", "double", "double"]
    assert len(lines) == 12
    assert lines[0].startswith("s00\t2023-02-01T00:00:00.000Z\t")


def test_datasets_that_only_dss_reaches_go_through_the_report_folder(dss, bucket):
    history = cut(sales(3, 30), 2)[0]
    text = history.to_csv(sep="\t", header=False, index=False, date_format="%Y-%m-%dT%H:%M:%S.000Z")
    dss.sql("history", schema_of(history), text)
    dss.sql("forecast", [], is_output=True)
    dss.folder("report")

    assert "Did you mean 'units'" in start(dss, ON_THREADS, **PICKS | {"target": "unit"}).failure()
    recipe = start(dss, ON_THREADS, **PICKS).succeeds()

    assert [row["store"] for row in recipe.effects["rows of forecast"]] == ["s00", "s00", "s01", "s01", "s02", "s02"]
    assert set(bucket.sizes("report/")) == {"report/metrics.json", "report/report.html"}
