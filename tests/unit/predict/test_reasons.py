"""Reasons add up to the prediction, and a what-if varies one column."""

import json

import numpy as np
import pandas as pd
import pytest

from dku_ray_ml.errors import SettingsError
from tests.support.tables import customers, policies

FRAME = customers(1500)
CLASSES = FRAME.assign(churn=np.where(FRAME["age"] > 60, "old", FRAME["churn"]))
AMOUNTS = FRAME.assign(churn=FRAME["age"] * 1e7 + 1e12)
CASES = {
    "two classes": (FRAME, "churn", {"calibrate": True}),
    "three classes": (CLASSES, "churn", {"calibrate": True}),
    "a scaled number": (AMOUNTS, "churn", {"coverage": 0.8}),
    "a rate": (policies(1500), "claims", {"loss": "poisson", "exposure": "years"}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_base_and_the_effects_add_up_to_the_prediction(name, train):
    frame, target, settings = CASES[name]
    model, rows = train(frame, target, **settings).model, frame[:200]

    every, one = (model.predict(rows, explain=count) for count in (99, 1))

    for index, row in every.iterrows():
        found, largest = json.loads(row["reasons"]), json.loads(one["reasons"][index])
        expected = {"two classes": "proba_yes", "three classes": f"proba_{row['prediction']}"}.get(name, "prediction")
        total = pytest.approx(row[expected], rel=1e-4, abs=2e-4)
        assert (found["of"], found["base"] + sum(reason["effect"] for reason in found["reasons"])) == (expected, total)
        assert largest["reasons"] == found["reasons"][:1]
        assert largest["base"] + largest["reasons"][0]["effect"] + largest["others"] == total
        for reason in found["reasons"]:
            value = rows[reason["column"]][index]
            assert reason["value"] == (None if pd.isna(value) else value)


def test_the_base_is_near_the_usual_prediction_and_the_cause_comes_first(train):
    model = train(CLASSES, "churn", rounds=20).model

    found = json.loads(model.predict_row({**CLASSES.iloc[0], "age": 70}, explain=2)["reasons"])

    assert (found["of"], found["reasons"][0]["column"], found["reasons"][0]["value"]) == ("proba_old", "age", 70)
    assert found["base"] < 0.4 < 0.5 < found["reasons"][0]["effect"]


def test_a_what_if_is_the_rows_prediction_with_each_value(train):
    model, row = train(CLASSES, "churn").model, CLASSES.iloc[3]

    by_age, by_city = model.what_if(row, "age"), model.what_if(row, "city")

    one_city = model.what_if(CLASSES[3:4], "city", "Oslo")

    assert list(one_city.index) == ["Oslo"]
    assert by_age.index.min() < 40 < 61 <= by_age.index.max()
    assert set(by_age["prediction"][by_age.index > 60]) == {"old"}
    assert set(by_city.index) == set(CLASSES["city"].dropna())
    for found in (by_age, by_city, model.what_if(dict(row), "spend", [0.5, 1000]), one_city):
        for value, predicted in found.iterrows():
            assert dict(predicted) == model.predict_row({**row, found.index.name: value})
    with pytest.raises(SettingsError, match="Did you mean 'age'"):
        model.what_if(row, "agee")
