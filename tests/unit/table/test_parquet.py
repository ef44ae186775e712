"""Parquet as its many writers leave it, and folders as they are."""

import datetime as dt
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dku_ray_ml.columns.values import as_instants
from dku_ray_ml.errors import DataError
from dku_ray_ml.spec.locations import Location, Source
from dku_ray_ml.spec.settings import JobSettings
from dku_ray_ml.storage.local import LocalStore
from dku_ray_ml.table import parquet
from dku_ray_ml.table.schema import reconcile
from dku_ray_ml.table.shares import divide
from dku_ray_ml.table.sources.folder import FolderSource
from dku_ray_ml.table.sources.listing import data_files
from tests.support.tables import customers, write

STEPS = np.arange(300) % 3
DAYS = [dt.datetime(1700, 1, 1), dt.datetime(2024, 2, 29, 12), dt.datetime(9999, 12, 31)]
COLUMNS = {
    **{
        str(kind): pa.array([1, 5, 100]).cast(kind)
        for kind in (pa.int8(), pa.uint16(), pa.int32(), pa.uint64(), pa.float32())
    },
    "float16": pa.array(np.array([1, 5, 100], np.float16)),
    "huge uint64": pa.array([0, 2**63, 2**64 - 1], pa.uint64()),
    "decimal": pa.array([Decimal("0.10"), Decimal("0.11"), Decimal("1e20")], pa.decimal128(30, 2)),
    "boolean": pa.array([True, False, None]),
    "date": pa.array([day.date() for day in DAYS]),
    "int96": pa.array(DAYS, pa.timestamp("us")),
    "zoned": pa.array([0, 3600, 7200], pa.timestamp("s", "Asia/Kolkata")),
    "time": pa.array([dt.time(1), dt.time(2), dt.time(23)]),
    "dates as text": pa.array(["2024-01-01", "2024-01-02", "2025-06-01"]),
    "dictionary": pa.array(["a", "b", "c"]).dictionary_encode(),
    "large string": pa.array(["a", "b", "c"], pa.large_string()),
    "string view": pa.array(["a", "b", "c"], pa.string_view()),
}


def inputs(run):
    return {column["name"]: column for column in run.features["inputs"]}


def read(path, parts=1):
    source, settings = Source(location=Location(url=str(path))), JobSettings()
    table = FolderSource(LocalStore(str(path)), source, settings)
    files = data_files(table.store, source)
    survey = table.survey(table.parts(files))
    schema = reconcile(survey, files, source, settings)
    pieces = [piece for share in divide(table.parts(files), survey.rows, parts) for piece in share]
    return pa.concat_tables(batch for piece in pieces for batch in table.read(piece, schema, list(schema.columns)))


@pytest.mark.parametrize("kind", COLUMNS)
def test_each_type_is_learned_from_and_scored_alike(kind, train, tmp_path):
    column = pa.concat_arrays([COLUMNS[kind]] * 100)
    path = write(
        tmp_path / "t.parquet", {"x": column, "y": STEPS * 10.0}, use_deprecated_int96_timestamps=kind == "int96"
    )

    run = train(path, "y", rounds=12)

    assert run.model.predict_table(pa.table({"x": COLUMNS[kind]}))["prediction"].to_pylist() == pytest.approx(
        [0, 10, 20], abs=0.1
    )
    assert list(run.model.predict(pd.DataFrame({"x": COLUMNS[kind].to_pylist()}))["prediction"]) == pytest.approx(
        [0, 10, 20], abs=0.1
    )


def test_calendar_parts_carry_over_to_later_dates_in_any_zone(train):
    hours = pd.date_range("2023-01-01", periods=4000, freq="h", tz="UTC")
    run = train(pd.DataFrame({"at": hours, "y": (hours.day_of_week >= 5) * 10.0 + (hours.hour == 3)}), "y", rounds=15)

    later = pd.Series(pd.to_datetime(["2031-03-01 03:00", "2031-03-03 09:00"], utc=True))
    for spelled in (later, later.dt.tz_convert("Asia/Tokyo"), later.astype(str)):
        assert list(run.model.predict(pd.DataFrame({"at": spelled}))["prediction"]) == pytest.approx([11, 0], abs=0.1)


def test_every_file_of_parquet_testing_is_read_as_pyarrow_reads_it(shared):
    paths = sorted((shared / "data/parquet-testing").glob("*.parquet"))
    assert len(paths) > 20
    for path in paths:
        ours, theirs = read(path, parts=3), pq.ParquetFile(path, coerce_int96_timestamp_unit="us").read()
        assert ours.schema.types == theirs.schema.types
        assert all(
            a.equals(b) or repr(a.to_pylist()) == repr(b.to_pylist())
            for a, b in zip(ours.columns, theirs.columns, strict=True)
        ), path
    distant = as_instants(read(shared / "data/parquet-testing/int96_from_spark.parquet")[0], "a")
    assert distant[2].as_py().year == 9999


def test_unusable_columns_are_left_out_with_a_reason_or_refused_when_named(train):
    table = pa.table(customers(300))
    odd = {
        "tags": ([[1, 2]] * 300, "list"),
        "pairs": (pa.array([[("k", 1)]] * 300, pa.map_(pa.string(), pa.int8())), "map"),
        "address": ([{"zip": 1}] * 300, "struct"),
        "photo": ([b"\xff"] * 300, "binary"),
        "nothing": (pa.nulls(300, pa.float64()), "no values"),
        "uuid": ([f"u-{n}" for n in range(300)], "identifiers"),
        "comment": ([f"the parcel came {n} days late again" for n in range(300)], "free text"),
    }
    for name, (values, _) in odd.items():
        table = table.append_column(name, pa.array(values))

    run = train(table, "churn")

    assert list(inputs(run)) == ["age", "spend", "city"]
    for name, (_, reason) in odd.items():
        assert reason in run.features["left_out"][name]
        with pytest.raises(DataError, match=f"'{name}'.*{reason}"):
            train(table, "churn", features=["age", name])
    assert inputs(train(table, "churn", categorical=["uuid"]))["uuid"]["pooled_share"] == 1


def test_files_that_differ_train_as_one_table(train, tmp_path):
    write(
        tmp_path / "d/a.parquet",
        {
            "city": pa.array(["Lyon", "Oslo"] * 100).dictionary_encode(),
            "n": [1] * 200,
            "note": [np.nan] * 200,
            "y": [1, 5] * 100,
        },
    )
    write(
        tmp_path / "d/b.parquet",
        {
            "y": [5.0, 9.0] * 100,
            "n": [1.5] * 200,
            "new": [1, 2] * 100,
            "city": pa.array(["Oslo", "Pune"] * 100).dictionary_encode(),
        },
    )
    write(tmp_path / "d/c.parquet", {"note": pa.nulls(2), "city": ["Lyon"] * 2, "y": [1, 1]})

    run = train(
        tmp_path / "d",
        "y",
        workers=2,
        rounds=20,
        validation_fraction=0,
        xgboost_params={"interaction_constraints": [["city"], ["n"], ["new"]]},
    )

    assert run.metrics["rows"]["train"] == 402
    assert inputs(run)["city"]["vocabulary"] == ["Lyon", "Oslo", "Pune"]
    assert inputs(run)["new"]["missing_share"] == 202 / 402
    assert "'new' is absent from 2 of 3 files" in " ".join(run.metrics["warnings"])
    rows = pd.DataFrame({"city": ["Lyon", "Oslo", "Pune"], "n": [1, 1, 1.5], "new": [None, None, 2], "note": None})
    assert list(run.model.predict(rows)["prediction"]) == pytest.approx([1, 5, 9], abs=0.1)


def test_types_that_cannot_be_reconciled_name_the_column_and_two_files(train, tmp_path):
    write(tmp_path / "d/a.parquet", {"store": [7, 8] * 50, "y": [0, 1] * 50})
    write(tmp_path / "d/b.parquet", {"store": ["7", "X"] * 50, "y": [0, 1] * 50})

    with pytest.raises(DataError, match=r"'store' is integer in .*a.parquet but text in .*b.parquet"):
        train(tmp_path / "d", "y")
    assert inputs(train(tmp_path / "d", "y", categorical=["store"]))["store"]["vocabulary"] == ["7", "8", "X"]


def test_a_folder_on_s3_is_taken_as_it_is(train, bucket):
    rows = pa.table({"x": [1, 2, 3], "y": [0, 1, 1]})
    for key in (
        "data/year=2023/city=S%C3%A3o Paulo/a b+c%20.parquet",
        "data/year=2024/city=__HIVE_DEFAULT_PARTITION__/000000_0",
        "data/year=2024/city=a+b/x=y",
    ):
        bucket.put(key, rows)
    for key in (
        "data/_SUCCESS",
        "data/.a.crc",
        "data/_temporary/0/part.parquet",
        "data/.hidden/part.parquet",
        "data-old/part.parquet",
    ):
        bucket.put(key, b"not data")
    bucket.put("data/no-rows.parquet", pa.table({"x": pa.array([], pa.string())}))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: bucket.put(f"data/a-marker-{number}_$folder$", b""), range(1001)))

    run = train(bucket.url("data"), "y", validation_fraction=0)

    assert run.metrics["rows"]["train"] == 9
    assert inputs(run)["city"]["vocabulary"] == ["São Paulo", "a+b"]
    assert inputs(run)["year"]["encoding"] == "number"


@pytest.mark.parametrize(
    ("marker", "name"),
    [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")],
)
def test_hudi_and_a_damaged_log_are_refused_by_name(marker, name, train, tmp_path):
    write(tmp_path / "d/data/a.parquet", customers(50))
    (tmp_path / "d" / marker).parent.mkdir()
    (tmp_path / "d" / marker).write_text("{}")

    with pytest.raises(DataError, match=f"{name} table"):
        train(tmp_path / "d", "churn")


@pytest.mark.parametrize("name", ["b.parquet", "b"])
@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:-20], lambda b: b[:4] + bytes(900) + b[904:], lambda b: b"junk,in\nhere,too\n"],
    ids=["cut", "pages", "text"],
)
def test_a_corrupt_file_is_named_and_never_skipped(name, damage, train, tmp_path):
    (tmp_path / "d" / name).write_bytes(damage(write(tmp_path / "d/a.parquet", customers()).read_bytes()))

    with pytest.raises(DataError, match=f"d/{name} is.*corrupt"):
        train(tmp_path / "d", "churn")


def test_shares_hold_each_row_once_and_differ_by_at_most_one_row_a_stripe():
    random = np.random.default_rng(0)
    for _ in range(200):
        rows, parts, stripes = (
            random.integers(0, 40, random.integers(1, 9)).tolist(),
            int(random.integers(1, 12)),
            int(random.integers(1, 4)),
        )
        shares = [
            [p.offset + n for p in share for n in range(p.start, p.stop)]
            for share in divide(range(len(rows)), rows, parts, stripes)
        ]
        assert sorted(n for share in shares for n in share) == list(range(sum(rows)))
        assert max(map(len, shares)) - min(map(len, shares)) <= stripes


def test_a_broad_row_group_that_is_read_in_bands_gives_the_same_rows(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    table = pa.table(
        {f"n.{number}": pa.array(random.random(900), mask=random.random(900) < 0.1) for number in range(70)}
    )
    table = table.append_column("text", pa.array(map(str, range(900)))).append_column("list", pa.array([[1]] * 900))
    store = LocalStore(str(write(tmp_path / "a.parquet", table, row_group_size=400)))
    monkeypatch.setattr(parquet, "_BANDED_FROM_BYTES", 0)

    batches = parquet.ParquetFile(store, next(store.entries())).batches(table.column_names[2:], 350, 870, 128)

    assert pa.Table.from_batches(batches).select(table.column_names[2:]) == table[350:870].select(range(2, 72))
