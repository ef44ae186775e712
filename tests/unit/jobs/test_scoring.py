"""What scoring writes."""

import datetime as dt
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xgboost

import dku_ray_ml
from dku_ray_ml.errors import DataError, InputError
from tests.support.tables import customers, write

FRAME = customers(900)


@pytest.fixture
def run(train):
    return train(FRAME, "churn", threshold=0.3)


@pytest.fixture
def score(run, tmp_path):
    def apply(data, model=run, **settings):
        data = data if isinstance(data, type(tmp_path)) else write(tmp_path / "new.parquet", data)
        dku_ray_ml.score(model, data, tmp_path / "scored", **settings)
        return pq.read_table(tmp_path / "scored")

    return apply


def test_each_row_comes_once_with_its_values_and_types_unchanged(run, score):
    table = pa.table(
        FRAME[["city", "spend", "age"]].assign(
            age=FRAME["age"].astype("float32"), city=FRAME["city"].astype("category")
        )
    )
    others = {
        "price": pa.array([Decimal("1.10")] * 900),
        "tags": pa.array([[1, None]] * 900, pa.list_(pa.field("element", pa.int64()))),
        "raw": pa.array([b"\xff"] * 900),
        "at": pa.array(range(900), pa.timestamp("ns", "Asia/Tokyo")),
        "big": pa.array([2**64 - 1] * 900, pa.uint64()),
        "none": pa.nulls(900, pa.int8()),
    }
    for name, column in others.items():
        table = table.append_column(name, column)

    scored = score(table, workers=3)

    assert scored.column_names == [*table.column_names, "prediction", "proba_no", "proba_yes"]
    assert scored.schema.types[1:-3] == table.schema.types[1:]
    assert scored.select(table.column_names).to_pylist() == table.to_pylist()
    pd.testing.assert_frame_equal(scored.select([9, 10, 11]).to_pandas(), run.model.predict(FRAME))


def test_a_second_run_replaces_the_first_and_a_failed_one_leaves_it(score, tmp_path):
    assert len(score(FRAME, workers=3)) == 900
    assert len(score(FRAME[:10], columns=["age"])) == 10
    before = sorted((tmp_path / "scored").iterdir())

    with pytest.raises(DataError, match="'age' holds 'old'"):
        score(FRAME.assign(age=FRAME["age"].astype(str).mask(FRAME.index == 899, "old")), workers=2)

    assert sorted((tmp_path / "scored").iterdir()) == before
    assert before[0].name == "_SUCCESS"


def test_the_runs_threshold_applies_unless_another_is_given(score):
    for given, used in (({}, 0.3), ({"threshold": 0.6}, 0.6)):
        scored = score(FRAME, **given).to_pandas()
        assert list(scored["prediction"] == "yes") == list(scored["proba_yes"] > used)


@pytest.mark.parametrize("target", ["churn", "city", "spend"])
def test_contributions_go_by_original_column_and_sum_to_the_margin(target, train, score):
    frame = FRAME.assign(**{'sign "up"': pd.Timestamp("2024-01-01") + pd.to_timedelta(FRAME["age"] * 9, "D")})
    run = train(frame, target)

    every, two = (score(frame, run, explain=count).to_pandas() for count in (99, 2))

    rows = xgboost.DMatrix(
        run.model.encoding.matrix(pa.table(frame)),
        feature_types=run.model.encoding.feature_types,
        enable_categorical=True,
    )
    margins = run.model.booster.predict(rows, output_margin=True, strict_shape=True)
    bias = run.model.booster.predict(rows, pred_contribs=True, strict_shape=True)[:, :, -1]
    explained = [json.loads(text) for text in every["explanations"]]
    assert [sum(row.values()) for row in explained] == pytest.approx(
        (margins - bias)[np.arange(900), margins.argmax(axis=1)], abs=1e-3
    )
    assert set(explained[0]) == set(frame.columns) - {target}
    assert [json.loads(text) for text in two["explanations"]] == [
        dict(sorted(row.items(), key=lambda item: -abs(item[1]))[:2]) for row in explained
    ]


def test_csv_and_hive_values_keep_their_meaning(train, score, tmp_path):
    run = train({"code": ["1.50", "V45"] * 50, "y": [1.0, 9.0] * 50}, "y", task="regression")
    (tmp_path / "new/day=2024-05-01").mkdir(parents=True)
    (tmp_path / "new/day=2024-05-01/a.csv").write_text("code;zip;country;amount\n1.50;007;NA;2,5\n")

    (row,) = score(tmp_path / "new", run).to_pylist()

    assert row == {
        "code": "1.50",
        "zip": "007",
        "country": "NA",
        "amount": "2,5",
        "day": dt.date(2024, 5, 1),
        "prediction": pytest.approx(1, abs=0.1),
    }


def test_drift_is_warned_of(score, capsys):
    score(
        FRAME.assign(city=FRAME["city"].mask(FRAME.index < 450, "Lima"), age=FRAME["age"].mask(FRAME.index < 180)),
        allow_changed=["age"],
    )

    log = capsys.readouterr().out
    assert "'city' has a category that training never saw in 50%" in log
    assert "'age' is missing in 20% of the rows, against 0%" in log
    assert "'spend'" not in log


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (FRAME.rename(columns={"age": "ages"}), {}, "lacks the column.*'age'.*Did you mean 'ages'"),
        (FRAME, {"allow_changed": ["cty"]}, "allow_changed.*Did you mean 'city'"),
        (FRAME.assign(age=pd.Timestamp("2024-01-01")), {}, "'age' is timestamp"),
        (FRAME.assign(prediction=1), {}, "already has a column 'prediction'"),
        (FRAME, {"columns": ["cty"]}, "Did you mean 'city'"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_the_job(frame, settings, message, score, monkeypatch):
    monkeypatch.setattr("dku_ray_ml.jobs.score.job.run", None)

    with pytest.raises(InputError, match=message):
        score(frame, **settings)


def test_files_that_scoring_did_not_write_are_never_replaced(run, tmp_path):
    data = write(tmp_path / "in/part-0.parquet", FRAME)
    write(tmp_path / "mine/part-00000-abc.snappy.parquet", FRAME)

    for output, message in (("mine", "did not write"), ("in", "overlaps"), (".", "overlaps")):
        with pytest.raises(InputError, match=message):
            dku_ray_ml.score(run, data, tmp_path / output)
