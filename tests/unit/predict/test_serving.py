"""What the Serve application answers, and when it changes its model. tests/cluster has it behind HTTP."""

import json

import pytest

import dku_ray_ml
from dku_ray_ml.errors import InputError, ModelError, SettingsError
from dku_ray_ml.serve import app
from dku_ray_ml.serve.answers import TooLargeError, answer
from dku_ray_ml.serve.model_in_use import ModelInUse
from dku_ray_ml.spec.operations import ServeSettings
from tests.support.tables import customers

FRAME = customers(600)
ROWS = json.loads(FRAME[:20].to_json(orient="records"))


@pytest.fixture
def in_use(train, tmp_path):
    train(FRAME, "churn", output=tmp_path / "model")
    return ModelInUse(ServeSettings(model=str(tmp_path / "model")))


def ask(in_use, given, **query):
    return answer(in_use.served, given if isinstance(given, bytes) else json.dumps(given).encode(), query, 200)


def test_a_row_has_the_answer_of_predict_alone_and_among_others(in_use, tmp_path):
    rows = [*ROWS, ROWS[0] | {"age": "41", "city": 7}, ROWS[0] | {"age": None, "city": "Atlantis"}]

    many = ask(in_use, rows, explain="2", threshold="0.2")

    expected = dku_ray_ml.load_model(tmp_path / "model").predict(FRAME[:20], 0.2, 2)
    assert [one["proba_yes"] for one in many[:20]] == pytest.approx(expected["proba_yes"].tolist())
    assert [one["prediction"] for one in many[:20]] == expected["prediction"].tolist()
    assert {(one["run"], len(one["reasons"]["reasons"])) for one in many} == {(in_use.served.run, 2)}
    assert [one["proba_yes"] for one in many] == [ask(in_use, row)["proba_yes"] for row in rows]
    assert ask(in_use, []) == []
    assert ["warnings" in one for one in ask(in_use, [ROWS[0], ROWS[0] | {"age": 1e9}])] == [False, True]
    for last in (ROWS[0], ROWS[0] | {"age": True}):  # as one batch, and one by one since the types do not mix
        assert [one["proba_yes"] for one in ask(in_use, [*rows * 5, last])[:-1]] == [
            one["proba_yes"] for one in many
        ] * 5


@pytest.mark.parametrize(
    ("given", "query", "message"),
    [
        ({"age": 3}, {}, "needs the column.*'city'.*Add or rename"),
        ([*ROWS * 6, {**ROWS[0], "age": "old"}], {}, "Row 121: Column 'age' holds 'old'.*Correct"),
        ([*ROWS * 6, {key: ROWS[0][key] for key in ROWS[0] if key != "age"}], {}, "Row 121: .*'age'"),
        (ROWS[0] | {"age": [1, 2]}, {}, "Column 'age' holds list values"),
        ([*ROWS * 6, ROWS[0] | {"city": {"a": 1}}], {}, "Column 'city'"),
        (b"age,city", {}, "not JSON"),
        (b'{"city": "\\ud800"}', {}, "not JSON"),
        (b"[" * 100_000, {}, "not JSON"),
        ([1, 2], {}, "Send one row"),
        (ROWS[0], {"explain": "yes"}, r"\(explain\) is invalid"),
        (ROWS[0], {"treshold": "0.2"}, "Did you mean 'threshold'"),
    ],
    ids=range(11),
)
def test_bad_input_is_named(given, query, message, in_use):
    with pytest.raises(InputError, match=message):
        ask(in_use, given, **query)


def test_too_many_rows_are_refused(in_use):
    with pytest.raises(TooLargeError, match="220 rows, and the limit is 200"):
        ask(in_use, ROWS * 11)


def test_it_follows_the_model_in_use_and_keeps_the_old_one_if_the_new_is_damaged(in_use, train, tmp_path):
    first, folder = in_use.served.run, tmp_path / "model"
    second = train(FRAME, "churn", output=folder, rounds=3)
    (booster := folder / "runs" / second.id / "model.ubj").write_bytes(b"damaged")

    in_use.refresh()
    assert (ask(in_use, ROWS[0])["run"], "damaged" in in_use.problem) == (first, True)
    with pytest.raises(ModelError, match="damaged"):
        app({"model": str(folder)})

    booster.write_bytes(train(FRAME, "churn", rounds=3).booster_bytes)
    in_use.refresh()
    assert (ask(in_use, ROWS[0])["run"], in_use.problem) == (second.id, "")

    dku_ray_ml.use(folder, "previous")
    in_use.refresh()
    assert ask(in_use, ROWS[0])["run"] == first
    with pytest.raises(SettingsError, match="Add model="):
        app({})
