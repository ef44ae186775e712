"""Columns and configs that would give a network wrong scores, a late failure, or one row's values to store."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dku_ray_ml.errors import InputError
from tests.support.tables import reviews


def rows(count=800, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, 2)), columns=["a", "b"])
    return frame.assign(y=100 + 10 * frame["a"] + random.normal(size=count))


def r2(run):
    return run.metrics["final"]["validation"]["r2"]


def metadata(run):
    return json.loads(run.model_files["training_set_metadata.json"])


def stored_text(run):
    return "".join(path.read_text("latin-1") for path in Path(run.location).rglob("*") if path.is_file())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"normalization": "iq"}])
def test_what_was_constant_in_training_changes_no_prediction(train, options):
    then = {"price": 4990.0, "snapshot": pd.Timestamp("2024-01-31"), "is_open": True}
    now = {"price": 5100.0, "snapshot": pd.Timestamp("2024-02-18"), "is_open": False}
    frame = rows().assign(vector=[[b, 7.5] for b in rows()["b"]])
    model = train(
        frame.assign(**then), "y", epochs=2, config={"defaults": {"number": {"preprocessing": options}}}
    ).model

    changed = frame.assign(**now, vector=[[b, 900.0] for b in frame["b"]])

    pd.testing.assert_frame_equal(model.predict(changed), model.predict(frame.assign(**then)))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("unit", [1, 1e25])
def test_outliers_spoil_neither_the_training_nor_their_own_prediction(train, unit):
    frame = rows()
    frame.loc[10:12, "a"] = 999_999
    run = train(frame.assign(a=frame["a"] * unit), "y")

    assert run.metrics["final"]["validation"]["mae"] < 2.5
    assert run.model.predict_row({"a": 0, "b": 99_999})["prediction"] == pytest.approx(100, abs=8)


def test_a_flag_that_is_too_rare_for_the_sample_is_learned(train, monkeypatch):
    monkeypatch.setattr("dku_ray_ml.training.ludwig.encoding._SAMPLED_ROWS", 40)
    frame = rows(3000).assign(flag=np.arange(3000) % 100 == 0)

    model = train(frame.assign(y=frame["y"] + 50 * frame["flag"]), "y").model

    predicted = model.predict(pd.DataFrame({"a": 0.0, "b": 0.0, "flag": [False, True]}))["prediction"]
    assert list(predicted) == pytest.approx([100, 150], abs=12)


def test_options_in_a_columns_own_unit_do_not_act_on_its_scaled_values(train):
    frame = rows().assign(shares=lambda own: [[p, 1 - p] for p in (0.5 + own["a"] / 10)])
    config = {
        "input_features": [
            {"name": "a", "preprocessing": {"missing_value_strategy": "fill_with_const", "fill_value": 40}}
        ],
        "output_features": [{"name": "shares", "decoder": {"clip": [0, 1]}}],
    }

    run = train(frame, config=config)

    assert metadata(run)["a"]["preprocessing"]["computed_fill_value"] == 0
    lowest = min(run.model.predict_row({"a": -2})["prediction"])
    assert 0 <= lowest < 0.4  # clipped after scaling, it could not fall below the mean of 0.5


def test_a_column_that_is_filled_only_after_the_training_rows_is_left_out(train):
    frame = rows(1000).assign(order_date=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(1000) // 4, "D"))
    late = frame[840:]
    new = {"income": late["b"] * 2, "joined": late["order_date"], "vector": late["b"].map(lambda b: [b, 0.5])}

    run = train(frame.assign(**new), "y", time_column="order_date")

    assert run.features["left_out"].keys() >= new.keys()
    assert r2(run) > 0.9


def test_no_single_value_is_stored(train):
    frame = rows(900).assign(customer_id=np.arange(900) // 9, note=[f"called about bill {n} today" for n in range(900)])
    for customer in range(10):
        frame.loc[9 * customer : 9 * customer + 8, "note"] = [f"zebediah{customer} is ill on day {n}" for n in range(9)]
    frame["tags"] = frame["note"].str.split()
    once = {"salary": 87654.25, "vector": [1234.5, 6789.25], "born": pd.Timestamp("1987-06-05")}
    frame = frame.assign(**{name: pd.Series({500: value}) for name, value in once.items()})

    run = train(frame, "y", split_by="customer_id", epochs=1)

    assert {"salary", "vector", "born"} <= set(run.model.columns)
    assert "called" in metadata(run)["note"]["idx2str"]
    assert not [value for value in ("zebediah", "87654.2", "1234.5", "6789.2", "-11898") if value in stored_text(run)]


def test_no_option_of_the_config_stores_a_single_value(train):
    frame = rows(300).assign(c=lambda own: own["b"] ** 2, note=reviews(300)["review"])
    inputs = [
        {"name": "a", "preprocessing": {"normalization": "minmax", "missing_value_strategy": "fill_with_mode"}},
        {"name": "c", "preprocessing": {"normalization": "iq"}},
        {"name": "note", "preprocessing": {"missing_value_strategy": "fill_with_mode"}},
    ]

    run = train(frame, "y", config={"input_features": inputs}, epochs=1)

    a, c, _ = (metadata(run)[feature["name"]] for feature in inputs)
    stored = [a["min"], a["max"], a["preprocessing"]["computed_fill_value"], c["q1"], c["q2"]]
    assert not np.isin(np.float32(stored), frame[["a", "c"]].to_numpy(np.float32)).any()
    assert not [text for text in frame["note"] if text in stored_text(run)]


def test_tied_columns_share_their_vocabulary(train):
    frame = reviews(300)[["review", "liked"]]
    frame["reply"] = [f"thanks for writing to us about it and about word{n % 9} in case {n}" for n in range(300)]
    inputs = [{"name": "review"}, {"name": "reply", "tied": "review"}]

    stored = metadata(train(frame, "liked", config={"input_features": inputs}, epochs=1))

    assert stored["review"]["str2idx"] == stored["reply"]["str2idx"]
    assert {"thanks", "thing"} <= stored["review"]["str2idx"].keys()


def test_names_that_ludwig_reserves_or_would_merge_stay_apart(train):
    frame = rows().rename(columns={"a": "x.y", "b": "x_y"}).assign(items=rows()["b"])
    frame["x_y is missing"] = rows(seed=1)["a"]
    config = {"output_features": [{"name": "y", "dependencies": ["items"]}, {"name": "items"}]}

    final = train(frame, config=config).metrics["final"]["validation"]

    assert min(final["y.r2"], final["items.r2"]) > 0.9


def test_a_percentage_loss_is_taken_of_the_targets_own_values(train):
    config = {"output_features": [{"name": "y", "loss": {"type": "root_mean_squared_percentage_error"}}]}

    run = train(rows(), config=config | {"trainer": {"learning_rate": 0.005}}, epochs=20)

    best = run.metrics["history"][run.metrics["rounds"] - 1]
    assert best["validation"]["loss"] == pytest.approx(run.metrics["final"]["validation"]["rmse"] / 100, rel=0.4)


def test_a_long_time_series_is_read_to_its_end(train):
    frame = rows(200).assign(series=lambda own: [[0.5] * (300 + n % 2) + [a] for n, a in enumerate(own["a"])])
    config = {"input_features": [{"name": "series", "encoder": {"type": "dense", "output_size": 32}}]}

    model = train(frame, "y", config=config, epochs=1).model

    low, high = (model.predict_row({"series": [0.5] * 300 + [last]})["prediction"] for last in (-1, 1))
    assert low != high


def test_an_epoch_that_train_steps_cuts_short_repeats_no_losses(train):
    history = train(rows(300), "y", epochs=0, config={"trainer": {"train_steps": 12}}).metrics["history"]

    assert history[0]["validation"]
    assert history[1]["validation"] != history[0]["validation"]


@pytest.mark.parametrize(
    ("labels", "config", "cause"),
    [
        ([[f"item{n}"] for n in range(300)], {}, "too rare"),
        ([[n / 7] for n in range(300)], {}, "arrays of one number"),
        ([0, 1] * 150, {"input_features": [{"name": "review", "encoder": {"type": "tf_idf"}}]}, "cannot load"),
    ],
)
def test_what_cannot_be_learned_or_loaded_is_refused_before_the_first_epoch(train, faults, labels, config, cause):
    with pytest.raises(InputError, match=cause):
        train(reviews(300)[["review"]].assign(y=labels), "y", config=config)

    assert "_train_epoch" not in faults.calls
