"""Data that means the same in another form, and data that would quietly give a useless model."""

import numpy as np
import pandas as pd
import pytest

import dku_ray_ml
from dku_ray_ml.errors import DataError
from tests.support.tables import customers, write

FRAME = customers(1000)


def warnings(run):
    return " ".join(run.metrics["warnings"])


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (["Lyon", "Oslo"], [" Lyon", "Oslo "]),
        (["01", "02"], [1, 2]),
        (["True", "False"], [True, False]),
        (["1.50", "V4"], ["1.50", "V4"]),
        ([7, 8], ["7", "8"]),
    ],
)
def test_a_category_is_found_in_the_form_that_pandas_gives_it(trained, given, train):
    run = train({"x": [*trained, None] * 40, "y": [1.0, 5.0, 9.0] * 40}, "y", categorical=["x"], rounds=12)

    assert list(run.model.predict(pd.DataFrame({"x": given}))["prediction"]) == pytest.approx([1, 5], abs=0.05)


def test_scoring_reads_text_and_paths_as_training_did(train, tmp_path):
    for place, offset in (("01", 0), ("2A", 10)):
        (tmp_path / f"old/dep={place}").mkdir(parents=True)
        (tmp_path / f"old/dep={place}/a.csv").write_text(
            "amount,day,y\n"
            + f"1.200,13/01/2024,{offset + 1}\n7.800,14/01/2024,{offset + 5}\n7.800,13/01/2024,{offset + 5}\n" * 30
        )
    run = train(tmp_path / "old", "y", csv_decimal="comma", rounds=12)
    (tmp_path / "new/dep=01").mkdir(parents=True)
    (tmp_path / "new/dep=01/a.csv").write_text(
        "amount,day,phone\n7.800,01/02/2024,+33612\n1.200,01/02/2024,+33613\noops,01/02/2024,+33614\n"
    )

    dku_ray_ml.score(run, tmp_path / "new", tmp_path / "scored")

    scored = pd.read_parquet(tmp_path / "scored")
    assert list(scored["prediction"][:2]) == pytest.approx([5, 1], abs=0.05)
    assert list(scored.iloc[0, :4].astype(str)) == ["7.800", "01/02/2024", "+33612", "01"]


def test_numbers_and_months_stored_as_text_are_used_as_such(train):
    months = (pd.Timestamp("2020-01-01") + pd.to_timedelta(FRAME.index, "D")).strftime("%Y-%m")
    frame = FRAME.astype(str).assign(month=months, broken=["0000-00-00", *months[1:]])

    run = train(frame, "churn", time_column="month")

    assert [column["encoding"] for column in run.features["inputs"]] == [
        "number",
        "number",
        "category",
        "date",
        "date",
    ]
    assert "'age' is stored as text, and read as numbers" in warnings(run)
    assert "'broken' holds dates but also other values. They count as missing" in warnings(run)
    with pytest.raises(DataError, match="its values are numbers"):
        train(frame, "age")


def test_stray_quotes_cannot_swallow_rows(train, tmp_path):
    (tmp_path / "a.tsv").write_text(
        FRAME.assign(city=FRAME["city"].mask(FRAME.index % 500 == 300, "Lima"))
        .to_csv(sep="\t", index=False)
        .replace("Lima", '"Lima')
    )

    with pytest.raises(DataError, match="quote that is not closed"):
        train(tmp_path / "a.tsv", "churn")


def test_na_can_be_a_class(train, tmp_path):
    FRAME.replace({"Oslo": "NA"}).to_csv(tmp_path / "a.csv", index=False)

    assert "NA" in train(tmp_path / "a.csv", "city", csv_missing=["?"], rounds=1).features["target"]["classes"]


def test_weights_that_sum_to_one_train_as_well_as_none(train):
    assert (
        train(FRAME.assign(w=1 / 1024), "churn", weight="w").metrics["final"] == train(FRAME, "churn").metrics["final"]
    )


def test_a_model_that_learned_nothing_or_diverged_says_so(train):
    assert "made no split" in warnings(train(FRAME, "spend", xgboost_params={"gamma": 1e9}))
    with pytest.raises(DataError, match="diverged"):
        train(FRAME, "spend", learning_rate=30, rounds=60)


def test_integer_labels_take_a_validation_set_of_floats(train):
    assert train(FRAME, "age", FRAME.assign(age=FRAME["age"] + 0.5)).metrics["task"] == "regression"
    flags = FRAME.assign(churn=(FRAME["churn"] == "yes") * 1)
    assert (
        train(flags[:800], "churn", flags[800:].astype({"churn": float})).model.predict(FRAME)["prediction"].dtype
        == "int64"
    )


def test_ranking_holds_out_the_share_asked_for_when_queries_span_time(train):
    run = train(FRAME.assign(at=np.arange(1000)), "spend", task="ranking", group="age", time_column="at", rounds=1)

    assert 80 <= run.metrics["rows"]["validation"] <= 120


def test_a_rival_that_may_have_seen_the_hold_out_is_marked(train, tmp_path):
    def is_marked():
        return (train(tmp_path / "d", "churn", output=tmp_path / "out").metrics["in_use"] or {}).get("may_have_seen")

    write(tmp_path / "d/b.parquet", FRAME)
    assert is_marked() is None
    write(tmp_path / "d/c.parquet", customers(100, seed=1))
    assert is_marked() is False
    write(tmp_path / "d/a.parquet", customers(100, seed=2))
    assert is_marked() is True
