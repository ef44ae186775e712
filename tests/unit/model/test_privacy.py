"""No file of a run, or of an evaluation, holds a value that singles out a row."""

import base64
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st

import dku_ray_ml
from dku_ray_ml.columns.privacy import rounded_edges


def people(rows=600):
    random = np.random.default_rng(0)
    salary, seconds = random.lognormal(6, 1, rows).round(3), random.choice(10**6, rows, replace=False)
    card = 4_000_123_400_000_000 + random.choice(10**8, rows, replace=False)
    job = np.where(np.arange(rows) % 15 == 0, [f"sole-job-{n}" for n in range(rows)], random.choice(["a", "b"], rows))
    return pd.DataFrame(
        {
            "salary": salary,
            "card_number": card,
            "at": pd.Timestamp("2024-01-01") + pd.to_timedelta(1000 * seconds + 7, "ms"),
            "job": job,
            "height": random.normal(170, 9, rows).round(3).astype(str).astype(object),
            "y": (np.log(salary) + (card % 10**8 > 5e7) + np.log(salary) / 5 * random.normal(size=rows)).round(6),
        }
    ).pipe(lambda frame: frame.assign(height=frame["height"].mask(frame.index == 7, "call sole-job-x")))


def thresholds(booster):
    model = json.loads(xgboost.Booster(model_file=bytearray(booster)).save_raw("json"))
    trees = model["learner"]["gradient_booster"]["model"]["trees"]
    return [value for tree in trees for value in tree["split_conditions"]]


@pytest.mark.parametrize(
    "settings",
    [
        {"effort": "manual", "coverage": 0.8, "segments": ["job", "salary"], "export_mlflow": True},
        {"effort": "quick", "folds": 2, "workers": 2},
        {"effort": "standard", "refit": True},
    ],
)
def test_no_stored_value_is_that_of_one_row(settings, search, train, tmp_path):
    frame = people()
    run = (search if settings["effort"] == "standard" else train)(frame, "y", features=list(frame)[:-1], **settings)
    dku_ray_ml.evaluate(run, frame, tmp_path / "evaluation")

    files = [*Path(run.location).rglob("*"), *(tmp_path / "evaluation").iterdir()]
    text = " ".join(path.read_text() for path in files if path.suffix in (".json", ".html"))
    numbers = np.array(re.findall(r"-?\d+\.?\d*(?:e[+-]?\d+)?", text), float)
    boosters = [path.read_bytes() for path in files if path.suffix == ".ubj"]
    boosters += [base64.b64decode(one["booster"]) for one in run.features.get("adjustments", {}).values()]
    numbers = np.concatenate([numbers, *map(thresholds, filter(None, boosters))])
    milliseconds = frame["at"].astype("datetime64[ms]").astype("int64")
    assert "sole-job" not in text
    assert not np.isin([*frame["card_number"], *milliseconds, *frame["y"]], numbers).any()
    assert not re.search(r"\d\d:\d\d:\d\d\.007", text)
    unround = frame["salary"][frame["salary"] != frame["salary"].round(2)]  # a round one can be met by chance
    assert np.isin(unround.astype(np.float32), numbers[np.abs(numbers) < 1e9].astype(np.float32)).sum() <= 1


@given(
    st.lists(st.integers(-(10**17), 10**17), min_size=1, unique=True).map(np.array)
    | st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=1, unique=True).map(np.float32)
)
def test_rounded_edges_divide_the_values_as_before(values):
    edges = np.sort(values)

    rounded = rounded_edges(edges, np.zeros(len(edges), bool))

    assert np.searchsorted(rounded, edges, "right").tolist() == list(range(1, len(edges) + 1))
