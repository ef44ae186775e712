"""Scores as one CSV file."""

import csv

import pandas as pd
import pytest

import dku_ray_ml
from dku_ray_ml.errors import DataError, JobError, SettingsError
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import customers, write

FRAME = customers(900)


@pytest.fixture
def run(train):
    return train(FRAME.assign(churn=FRAME["churn"].replace("yes", "=yes")), "churn")


def test_the_file_has_one_header_and_every_row_in_order_through_a_lost_worker(run, faults, tmp_path):
    (folder := tmp_path / "out").mkdir()
    data = write(
        folder / "new.parquet", FRAME.assign(at=pd.Timestamp("2024-05-01 10:00"), kind=pd.Categorical([1] * 900))
    )
    (folder / "scored.CSV").write_text("earlier")
    faults.at = {"score": Loss.DIED, "_join": "dies after"}

    result = dku_ray_ml.score(run, data, folder / "scored.CSV", workers=3, explain=1)

    found, expected = pd.read_csv(folder / "scored.CSV"), run.model.predict(FRAME, explain=1)
    pd.testing.assert_frame_equal(found[FRAME.columns], FRAME, check_dtype=False)
    pd.testing.assert_frame_equal(found[expected.columns[1:]], expected.iloc[:, 1:], check_dtype=False)
    assert (result["files"], faults.at) == ([str(folder / "scored.CSV")], {})
    assert sorted(path.name for path in folder.iterdir()) == ["new.parquet", "scored.CSV"]


def test_no_text_is_a_formula_and_numbers_stay_numbers(run, tmp_path):
    formulas = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", " =A1", "\t=A1", '=HYPERLINK("a","b")']
    plain = ["-1.50", "+7", "a=b", 'é, "ü"\nnext', "007"]
    data = FRAME[:12].assign(**{"=note": formulas + plain, "change": -1.5})

    dku_ray_ml.score(run, write(tmp_path / "new.parquet", data), tmp_path / "new/scored.csv", threshold=0.001)

    assert (tmp_path / "new/scored.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with (tmp_path / "new/scored.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["'=note"] for row in rows] == [f"'{text}" for text in formulas] + plain
    assert {(row["change"], row["prediction"]) for row in rows} == {("-1.5", "'=yes")}


@pytest.mark.parametrize("fault", ["a broken column", "_join"])
def test_a_failure_leaves_the_earlier_file_and_nothing_else(fault, run, faults, tmp_path):
    (folder := tmp_path / "out").mkdir()
    (folder / "scored.csv").write_text("earlier")
    faults.at = {fault: "dies after"}

    with pytest.raises(JobError if fault == "_join" else DataError):
        dku_ray_ml.score(
            run, FRAME if fault == "_join" else FRAME.assign(age=None), folder / "scored.csv", max_restarts=0
        )

    assert {path.name: path.read_text() for path in folder.iterdir()} == {"scored.csv": "earlier"}


def test_the_input_and_a_folder_are_not_replaced(run, tmp_path):
    data = write(tmp_path / "in/new.csv", FRAME)
    write(tmp_path / "old.csv/part.parquet", FRAME)

    for source, output in ((data, data), (data.parent, data.with_name("scored.csv"))):
        with pytest.raises(SettingsError, match="overlaps the input"):
            dku_ray_ml.score(run, source, output)
    with pytest.raises(SettingsError, match="is a folder"):
        dku_ray_ml.score(run, data, tmp_path / "old.csv")
