"""What scoring does to an output: its format, its types, its earlier rows, and a second writer."""

import csv
import datetime as dt
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dku_ray_ml
from dku_ray_ml.errors import DataError, Problems, SettingsError, StorageError
from dku_ray_ml.launch import submission
from dku_ray_ml.spec.cluster import Cluster
from dku_ray_ml.spec.jobs import ScoreJob
from dku_ray_ml.spec.locations import Dialect, Location, Source
from dku_ray_ml.spec.settings import ScoreSettings
from dku_ray_ml.storage import lease
from dku_ray_ml.storage.local import LocalStore
from tests.support.tables import customers, write

FRAME = customers(50)[["age"]]
AWKWARD = ['a "quote"', "a\ttab", "two\nlines", "back\\slash", "end\\", "it's", "é", "plain"]
KEPT = {"age": "bigint", "prediction": "string", "proba_no": "double", "proba_yes": "double"}


@pytest.fixture
def run(train):
    return train(customers(200), "churn", features=["age"], rounds=1)


@pytest.fixture
def recipe(run, tmp_path):
    """The job as the recipe builds it. Returns the columns that it reports."""

    def score(table, workers=1, source=None, **fields):
        data = write(tmp_path / "new.parquet", table) if source is None else table
        job = ScoreJob(
            settings=ScoreSettings(workers=workers),
            model=Location(url=run.location),
            data=Source(location=Location(url=str(data)), **source or {}),
            output=Location(url=str(tmp_path / "out")),
            **{"declared_types": {}, "owns_output": True, **fields},
        )
        return submission.run_job(job, Cluster(), {}, Problems(), lambda _: None)["columns"]

    return score


def text_of(folder, encoding="utf-8"):
    return next(folder.glob("part-*")).read_bytes().decode(encoding)


@pytest.mark.parametrize(
    ("ours", "pythons"),
    [
        ({}, {}),
        ({"quote": "'", "encoding": "ISO-8859-1"}, {"quotechar": "'"}),
        ({"escape": "\\"}, {"escapechar": "\\", "doublequote": False}),
        ({"escape": "\\", "quote": "", "encoding": "UTF-16"}, {"escapechar": "\\", "quoting": csv.QUOTE_NONE}),
    ],
    ids=["excel", "other quote", "unix", "escape only"],
)
def test_each_csv_style_holds_any_text(ours, pythons, recipe, tmp_path):
    dialect = Dialect(separator="\t", skip_before=1, skip_after=2, **ours)

    recipe({"age": [30] * 8, "note": AWKWARD}, output_dialect=dialect)

    text = io.StringIO(text_of(tmp_path / "out", dialect.encoding), newline="")
    rows = list(csv.reader(text, delimiter="\t", **pythons))
    assert (rows[1][:2], [row[1] for row in rows[4:]]) == (["age", "note"], AWKWARD)


@pytest.mark.parametrize(
    ("dialect", "message"), [({"quote": ""}, "neither quote nor escape"), ({"encoding": "ascii"}, "has no 'é'")]
)
def test_text_that_a_style_cannot_hold_is_an_error(dialect, message, recipe):
    with pytest.raises(DataError, match=message):
        recipe({"age": [30] * 8, "note": AWKWARD}, output_dialect=Dialect(separator="\t", **dialect))


def test_dates_are_spelled_in_the_outputs_format(recipe, tmp_path):
    (tmp_path / "a.csv").write_text("30\t2024-05-01T10:00:01.500Z\t1.10\n")
    source = {
        "dialect": Dialect(separator="\t", header=False),
        "schema_kinds": {"age": "integer", "at": "timestamp", "price": "float"},
    }

    recipe(tmp_path / "a.csv", source=source, output_dialect=Dialect(separator="|", header=False, dates="HIVE"))

    assert text_of(tmp_path / "out").startswith("30|2024-05-01 10:00:01.500|1.10|")


def test_text_that_its_declared_type_cannot_hold_is_copied_as_text(recipe, tmp_path):
    (tmp_path / "a.csv").write_text("30\t02134\t9007199254740993.0\t1.50\n31\t85123A\t1\tNA\n")
    declared = {"age": "bigint", "zip": "bigint", "key": "double", "price": "double"}
    kinds = {name: "integer" if kind == "bigint" else "float" for name, kind in declared.items()}

    columns = recipe(
        tmp_path / "a.csv",
        source={"dialect": Dialect(separator="\t", header=False), "schema_kinds": kinds},
        declared_types=declared,
    )

    assert [column["type"] for column in columns[:4]] == ["bigint", "string", "string", "double"]
    assert pq.read_table(tmp_path / "out").select(list(declared)).to_pydict() == {
        "age": [30, 31],
        "zip": ["02134", "85123A"],
        "key": ["9007199254740993.0", "1"],
        "price": [1.5, None],
    }


@pytest.mark.parametrize(("declared", "day_type"), [({}, "date"), ({"day": "dateonly"}, "dateonly")])
def test_the_schema_is_that_of_what_was_written(declared, day_type, recipe, tmp_path):
    day = dt.date(2024, 5, 1)
    cases = {
        "age": (pa.array([30], pa.int32()), "int", 30),
        "price": (pa.array([Decimal("1.10")], pa.decimal128(38, 2)), "double", 1.1),
        "exact": (pa.array([Decimal("12345678901234567.89")]), "string", "12345678901234567.89"),
        "key": (pa.array([Decimal(2**53 + 1)], pa.decimal128(38, 0)), "bigint", 2**53 + 1),
        "count": (pa.array([2**32 - 1], pa.uint32()), "bigint", 2**32 - 1),
        "hash": (pa.array([2**64 - 1], pa.uint64()), "string", str(2**64 - 1)),
        "opens": (pa.array([dt.time(9, 30)]), "string", "09:30:00.000000"),
        "shop": (pa.array(["a"]).dictionary_encode(), "string", "a"),
        "month": (pa.array(pd.period_range("2024-05", periods=1, freq="M")), "string", "2024-05"),
        "sizes": (pa.array([[200]], pa.list_(pa.uint8())), "array", [200]),
        "day": (pa.array([day]), day_type, day if declared else dt.datetime(2024, 5, 1, tzinfo=dt.timezone.utc)),
    }

    columns = recipe({name: case[0] for name, case in cases.items()}, declared_types={"age": "string", **declared})

    (row,) = pq.read_table(tmp_path / "out").to_pylist()
    assert {column["name"]: (column["type"], row[column["name"]]) for column in columns[:-3]} == {
        name: case[1:] for name, case in cases.items()
    }
    assert columns[9]["arrayContent"]["type"] == "smallint"


def test_appended_rows_acquire_the_order_and_types_of_the_earlier_ones(recipe, tmp_path):
    kept = {"note": "string", "day": "dateonly", **dict(reversed(KEPT.items())), "age": "double"}
    recipe(FRAME)
    (first,) = (tmp_path / "out").glob("part-*")

    recipe(FRAME[:7], appends=True, kept_types=kept)

    (second,) = set((tmp_path / "out").glob("part-*")) - {first}
    added = pq.read_table(second)
    assert (len(pq.read_table(first)), len(added), added.column_names) == (50, 7, list(kept))
    assert (added["age"].type, added["day"].type) == (pa.float64(), pa.date32())
    for table, message in (
        (FRAME.assign(new=1), "'new', which the output has not"),
        (FRAME.astype(str), "'age' is str"),
    ):
        with pytest.raises(SettingsError, match=message):
            recipe(table, appends=True, kept_types=KEPT)


def test_an_append_that_fails_or_is_killed_adds_nothing(recipe, tmp_path, monkeypatch):
    recipe(FRAME)
    before, complete = sorted((tmp_path / "out").iterdir()), LocalStore.complete_upload

    def fail_at_the_second(store, path, *rest):
        if path.startswith("part-00001"):
            raise StorageError("refused")
        complete(store, path, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "complete_upload", fail_at_the_second)
        with pytest.raises(StorageError):
            recipe(FRAME, workers=2, appends=True)
    assert sorted((tmp_path / "out").iterdir()) == before

    (tmp_path / "out/_SUCCESS").rename(tmp_path / f"out/{lease.LOCK_PREFIX}20240101-000000-dead")
    write(tmp_path / "out/part-00000-20240101-000000-dead.snappy.parquet", FRAME)
    monkeypatch.setattr(lease, "_LOCK_EXPIRY_SECONDS", 0.1)
    recipe(FRAME[:7], appends=True)
    assert len(pq.read_table(tmp_path / "out")) == 57


def test_an_external_output_never_loses_another_file(recipe, tmp_path):
    for _ in range(2):
        recipe(FRAME, owns_output=False)
    assert len(pq.read_table(tmp_path / "out")) == 50
    theirs = write(tmp_path / "out/archive/2020.parquet", FRAME)

    with pytest.raises(SettingsError, match=r"'archive/2020.parquet'.*external"):
        recipe(FRAME, owns_output=False)
    recipe(FRAME, owns_output=False, appends=True)

    assert theirs.exists()


def test_scorings_that_end_together_leave_one_result(run, tmp_path, monkeypatch):
    data, together, take = write(tmp_path / "new.parquet", FRAME), threading.Barrier(3), lease.WriteLock._acquire
    monkeypatch.setattr(lease.WriteLock, "_acquire", lambda *given: (together.wait(30), take(*given)))

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: dku_ray_ml.score(run, data, tmp_path / "out", workers=2), range(3)))

    marker, *parts = sorted((tmp_path / "out").iterdir())
    assert marker.name == "_SUCCESS"
    assert list(map(str, parts)) in [result["files"] for result in results]
