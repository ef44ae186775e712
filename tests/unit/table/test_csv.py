"""CSV as people save it gives the model of the clean table, or a message."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dku_ray_ml.columns.spelling import parse
from dku_ray_ml.errors import DataError
from tests.support.tables import customers

FRAME = customers(300).assign(
    spend=lambda f: (f["spend"] * 31).round(2).mask(f.index % 17 == 3),
    day=pd.date_range("2024-01-01", periods=300).date,
)
CLEAN = FRAME.to_csv(index=False)
DATED = FRAME.assign(day=pd.to_datetime(FRAME["day"]))
SAVED = {
    "clean": CLEAN.encode(),
    "gzipped tabs": gzip.compress(FRAME.to_csv(index=False, sep="\t").encode()),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=",").encode(),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": CLEAN.encode("utf-16"),
    "old Mac line ends": CLEAN.replace("\n", "\r").encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n  \n", 5).encode(),
    "a row of no units": CLEAN.replace("\n", "\n-,-,,,\n", 1).encode(),
    "full-width digits": CLEAN.translate({ord("0") + digit: 0xFF10 + digit for digit in range(10)}).encode(),
    "a title": f"Customers, by city\n\n{CLEAN}".encode(),
    "a padded title": f"Customers,,,,\nExported:,2024-01-01,,,\n,,,,\n{CLEAN}".encode(),
    "a sep line": ("sep=;\n" + FRAME.to_csv(index=False, sep=";")).encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "NA": FRAME.to_csv(index=False, na_rep="NA").encode(),
    "question marks": FRAME.to_csv(index=False, na_rep="?").encode(),
    "all quoted": FRAME.to_csv(index=False, quoting=1).encode(),
    "a row index": FRAME.to_csv().encode(),
    "thousands": FRAME.assign(spend=FRAME["spend"].map("{:,.2f}".format, na_action="ignore"))
    .to_csv(index=False)
    .encode(),
    "day first": DATED.to_csv(index=False, date_format="%d/%m/%Y").encode(),
    "month first": DATED.to_csv(index=False, date_format="%m/%d/%y").encode(),
    "month names": DATED.to_csv(index=False, date_format="%d-%b-%Y").encode(),
    "long month names": DATED.to_csv(index=False, date_format="%B %d, %Y").encode(),
    "two files joined": (FRAME[:100].to_csv(index=False) + FRAME[100:].to_csv(index=False)).encode(),
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize("way", SAVED)
def test_it_gives_the_same_model_as_parquet(way, train, saved):
    ours, clean = train(saved(SAVED[way]), "churn", rounds=3), train(FRAME, "churn", rounds=3)

    # A run remembers how its numbers and dates were written, to read such text again when it scores.
    assert [{**found, "style": ""} for found in ours.features["inputs"]] == clean.features["inputs"]
    assert ours.booster_bytes == clean.booster_bytes


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n1.234;a\n2.500;b\n", "two ways.*--csv-decimal"),
        ('x,y\n"1,234",a\n"2,500",b\n', "two ways.*--csv-decimal"),
        ("x,y\n01/02/2024,a\n03/04/2024,b\n", "two ways.*--csv-date-order"),
        ("x;y\n1,5;a\n2,5;b\n3.5;b\n", "other way round"),
        ("x,y\n1,a\n2,b\n4,b\n3,b,extra\n", "'3,b,extra' has 3 field"),
        ('x,y\n1,a\n2,"b\n3,a\n4,b\n', "never closed"),
        ("x,x,y\n1,2,a\n3,4,b\n", "two columns named 'x'"),
        ("x,y\n" + "p,1\nq,2\n" * 5 + "Total,15\n", "ends with a 'Total' row"),
        ("x,y\n", "no rows"),
        ("PK\x03\x04", "Excel"),
        (gzip.compress(CLEAN.encode())[:-30], "cannot be read"),
    ],
)
def test_what_is_ambiguous_or_broken_is_named(text, message, train, saved):
    with pytest.raises(DataError, match=message):
        train(saved(text), "y")


def test_a_setting_resolves_an_ambiguity(train, saved):
    path = saved("x;y\n" + "1.234;1\n2.500;2\n" * 20)
    for mark, between in (("point", 2), ("comma", 2000)):
        model = train(path, "y", csv_decimal=mark).model
        assert list(model.predict(pd.DataFrame({"x": [between, between * 1.5]}))["prediction"]) == [1, 2]


def test_values_far_down_the_file_decide_the_type_too(train, saved, capsys):
    rows = "".join(f"{n % 1000},{n % 3},{n % 500},007,,{n % 2}\n" for n in range(170_000))
    path = saved("amount,code,size,zip,late,y\n" + rows + "0.5,A,unknown,008,3,1\n")
    assert path.stat().st_size > 2 << 20  # more than one block

    run = train(path, "y", workers=2, rounds=1, validation_fraction=0)

    columns = {column["name"]: (column["kind"], column.get("vocabulary", [])) for column in run.features["inputs"]}
    assert columns == {
        "amount": ("float", []),
        "code": ("text", ["0", "1", "2"]),
        "size": ("integer", []),
        "zip": ("text", ["007"]),
        "late": ("integer", []),
    }
    assert run.metrics["rows"]["train"] == 170_001
    assert "also other values. They count as missing" in " ".join(run.metrics["warnings"])
    assert "such as 'unknown' on few rows" in capsys.readouterr().out


def test_numbers_and_dates_come_back_from_any_spelling():
    random = np.random.default_rng(0)
    numbers = (random.normal(size=500) * 10.0 ** random.integers(-2, 9, 500)).round(2)
    grouped = [f"{number:,.2f}" for number in numbers]
    assert parse(pa.array(grouped), "point").to_pylist() == list(numbers)
    assert parse(pa.array([text.translate({44: ".", 46: ","}) for text in grouped]), "comma").to_pylist() == list(
        numbers
    )
    times = pd.to_datetime(random.integers(-(10**9), 4 * 10**9, 500), unit="s")
    for style, layout in (
        ("iso", "%Y-%m-%dT%H:%M:%S.000Z"),
        ("dmy", "%d.%m.%Y %H:%M:%S"),
        ("mdy", "%m/%d/%Y %I:%M:%S %p"),
    ):
        assert parse(pa.array(list(times.strftime(layout))), style).to_pylist() == list(times)
    assert parse(pa.array(["2023-02-30", "2024-01-01 05:30+05:30"]), "iso").to_pylist() == [
        None,
        pd.Timestamp("2024-01-01"),
    ]
