"""A column that holds names is never parsed as amounts, and one that scoring copies comes out as it went in."""

import datetime as dt

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dku_ray_ml
from tests.support.tables import customers, write

COMMON = [str(code) for code in range(2100, 2300)]


def csv(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns, dtype=object).to_csv(path, index=False)
    return path


def vocabulary(run):
    return run.features["inputs"][0]["vocabulary"]


@pytest.mark.parametrize(
    "odd",
    [
        ["02134"],
        ["85123A", "POST"],
        ["250.1", "250.10"],
        ["250", "250.0", "250.1"],
        ["1e3", "1000"],
        ["+2134"],
        ["NA", "POST"],
        ["?", "-"],
    ],
)
def test_categories_are_the_names_as_written(odd, train, tmp_path):
    codes = (COMMON + odd) * 3
    data = csv(tmp_path / "a.csv", code=codes, y=([1.0] * 200 + [100.0 * n for n in range(1, len(odd) + 1)]) * 3)

    run = train(data, "y", task="regression", categorical=["code"], validation_fraction=0, rounds=30)
    dku_ray_ml.score(run, data, tmp_path / "scored")

    assert vocabulary(run) == sorted({*codes})
    scored = pd.read_parquet(tmp_path / "scored")
    assert list(scored["code"]) == codes
    assert list(scored["prediction"]) == pytest.approx(list(scored["y"]), abs=1)


@pytest.mark.parametrize("codes", [["7", "8", "NA"], ["7.0", "8.0", ""], ["7", "8.0", ""]])
def test_whole_numbers_are_the_same_categories_whichever_tool_wrote_them(codes, train, tmp_path):
    run = train(csv(tmp_path / "a.csv", code=codes * 9, y=[1, 5, 9] * 9), "y", categorical=["code"])

    assert vocabulary(run) == ["7", "8"]


def test_classes_queries_and_groups_are_names_too(train, tmp_path):
    names = ["1.1", "1.10", "01.1", "1.100"] * 50
    data = csv(tmp_path / "a.csv", name=names, x=list(range(4)) * 50, y=[0, 0, 1, 1] * 25 + [1, 1, 0, 0] * 25)
    same = write(tmp_path / "a.parquet", pd.read_csv(data, dtype={"name": str}))

    assert train(data, "name", task="multiclass").features["target"]["classes"] == sorted(set(names))
    for settings in ({"split_by": "name"}, {"task": "ranking", "group": "name"}):
        ours, clean = (train(path, "y", validation_fraction=0.5, seed=3, **settings) for path in (data, same))
        assert ours.metrics["rows"] == clean.metrics["rows"]
        assert 0 < ours.metrics["rows"]["validation"] < 200


def test_a_named_partition_keeps_its_zeros(train, tmp_path):
    for folder, y in (("01", 1.0), ("1", 5.0), ("02", 9.0)):
        write(tmp_path / f"d/shop={folder}/a.parquet", {"y": [y] * 20})

    assert vocabulary(train(tmp_path / "d", "y", categorical=["shop"])) == ["01", "02", "1"]


@pytest.mark.parametrize(
    ("regions", "amounts", "kept"),
    [
        (["EU", "APAC", "NA"], [1, 2, 3], True),
        (["Europe", "", "NA"], [1, 2, 3], True),
        (["Europe", "Asia", "NA"], [1, 2, 3], False),
        (["EU", "APAC", "NA"], [1, "NA", 3], False),
    ],
)
def test_na_is_a_name_where_the_table_shows_that(regions, amounts, kept, train, tmp_path):
    run = train(csv(tmp_path / "a.csv", region=regions * 9, amount=amounts * 9, y=[1, 5, 9] * 9), "y")

    assert ("NA" in vocabulary(run)) == kept


def test_scoring_inherits_what_training_took_for_missing(train, tmp_path):
    data = csv(tmp_path / "a.csv", x=[1, 2, -999] * 20, y=[1, 5, 9] * 20)

    dku_ray_ml.score(train(data, "y", csv_missing=["-999"], rounds=15), data, tmp_path / "scored")

    assert list(pd.read_parquet(tmp_path / "scored")["prediction"][:3]) == pytest.approx([1, 5, 9], abs=0.1)


def test_a_copied_column_is_typed_only_if_that_changes_no_value(train, tmp_path):
    as_text = {
        "version": ["1.10", "1.1"],
        "key": ["9007199254740993.0", "1.0"],
        "season": ["2010-11", "2011-12"],
        "month": ["2024-03", "2024-04"],
        "zip": ["2134", "02134"],
        "padded": [" 1", "2"],
        "exponent": ["1e5", "2E3"],
        "european": ["13/01/2024", "14/01/2024"],
        "zoned": ["2024-01-01 10:00:00+02:00", "2024-01-01 11:00:00+02:00"],
        "huge": ["12345678901234567890", "1"],
        "country": ["NA", "null"],
        "shout": ["TRUE", "FALSE"],
    }
    typed = {
        "id": (["1", "-20"], [1, -20]),
        "score": (["0.30000000000000004", "1e-05"], [0.1 + 0.2, 1e-5]),
        "gaps": (["NA", "3"], [None, 3]),
        "flag": (["True", "False"], [True, False]),
        "day": (["2024-01-31", ""], [dt.date(2024, 1, 31), None]),
    }
    run = train(customers(200), "churn", features=["age"])
    csv(tmp_path / "new/batch=07/a.csv", age=[30, 40], **as_text, **{name: pair[0] for name, pair in typed.items()})

    dku_ray_ml.score(run, tmp_path / "new", tmp_path / "scored")

    scored = pq.read_table(tmp_path / "scored").to_pydict()
    expected = as_text | {name: pair[1] for name, pair in typed.items()} | {"batch": ["07", "07"]}
    assert {name: scored[name] for name in expected} == expected


def test_files_of_pandas_categories_give_a_result_that_can_be_read(train, tmp_path):
    run = train(customers(200), "churn", features=["age"])
    for part in "ab":
        shops = pd.Categorical([f"{part}{number}" for number in range(100)])
        write(tmp_path / f"new/{part}.parquet", pd.DataFrame({"age": 30, "shop": shops}))

    dku_ray_ml.score(run, tmp_path / "new", tmp_path / "scored")

    shops = pq.read_table(tmp_path / "scored")["shop"]
    assert shops.to_pylist() == [f"{part}{number}" for part in "ab" for number in range(100)]
    assert pa.types.is_dictionary(shops.type)


def test_a_range_index_is_copied_and_is_a_feature_only_when_named(train, tmp_path):
    frame = customers(300).set_axis(pd.RangeIndex(1000, 1600, 2, name="id"))
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=70)

    run = train(tmp_path / "a.parquet", "churn")
    dku_ray_ml.score(run, tmp_path / "a.parquet", tmp_path / "scored", workers=3)
    named = train(tmp_path / "a.parquet", "churn", features=["id", "age"]).model

    assert "id" not in run.model.columns
    assert list(pd.read_parquet(tmp_path / "scored")["id"]) == list(frame.index)
    assert list(named.predict(frame)["proba_yes"]) == list(named.predict(frame.reset_index())["proba_yes"])


@pytest.mark.parametrize(("names", "settings"), [([b"Lyon", b"Oslo"], {}), ([b"\xff", b"a"], {"categorical": ["x"]})])
def test_strings_stored_as_bytes_are_learned_from(names, settings, train, tmp_path):
    run = train({"x": names * 30, "y": [b"no", b"yes"] * 30}, "y", **settings)

    assert list(run.model.predict(pd.DataFrame({"x": names}))["prediction"]) == ["no", "yes"]


def test_dates_that_are_categories_are_found_as_the_training_file_wrote_them(train, tmp_path):
    frame = pd.DataFrame({"batch": ["31/01/2024", "01/02/2024"] * 20, "y": [1, 5] * 20})
    frame.to_csv(tmp_path / "a.csv", index=False)

    run = train(tmp_path / "a.csv", "y", categorical=["batch"])

    assert list(run.model.predict(frame)["prediction"]) == list(frame["y"])


def test_labels_that_an_automatic_task_reads_as_one_number_are_pointed_out(train, tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n" + "1,250.1\n2,250.10\n3,250.2\n" * 20)

    assert "'250.1', '250.10' in 'y' are read as one number" in train(tmp_path / "a.csv", "y").metrics["warnings"][0]
