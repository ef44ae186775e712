"""Delta and Iceberg tables, against their own libraries' scans."""

import datetime as dt
import json
import shutil
import sys
from decimal import Decimal
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.types import DoubleType, LongType

import dku_ray_ml
from dku_ray_ml.errors import RayMlError
from dku_ray_ml.training.data import loading
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import customers, write

pytestmark = pytest.mark.filterwarnings("ignore:.*(SQLite|sqlite|Delete operation)")


def rows(count=120, first=0):
    frame = customers(count, first).assign(id=range(first, first + count))
    return pa.table(
        {
            **{name: pa.array(frame[name].tolist()) for name in frame},
            "shop": [["a b", "é/c", None, "5%25", "007"][n % 5] for n in range(count)],
            "day": [dt.date(2024, 1 + n % 2, 3) for n in range(count)],
            "at": pa.array([dt.datetime(2024, 1, 1, n % 24) for n in range(count)], pa.timestamp("us", "UTC")),
            "paid": pa.array([Decimal(n) / 4 for n in range(count)], pa.decimal128(9, 2)),
            "small": pa.array(range(count), pa.int32()),
            "tags": [["x"] * (n % 3) for n in range(count)],
        }
    )


@pytest.fixture
def assert_read_as(train, tmp_path):
    """Scoring copies every column, so its output shows what was read."""
    model = train(rows(), "churn", features=["age"], rounds=1)

    def check(table, scan, **settings):
        dku_ray_ml.score(model, table, tmp_path / "scored", workers=2, **settings)
        found = pq.read_table(tmp_path / "scored").select(scan.column_names)
        assert sorted(found.to_pylist(), key=itemgetter("id")) == sorted(scan.to_pylist(), key=itemgetter("id"))

    return check


def commit(table, change):
    """As Spark would, for what the Python library cannot write. `change` makes actions from those of version 0."""
    log = Path(table, "_delta_log")
    first = {
        kind: action
        for line in (log / f"{0:020}.json").read_text().splitlines()
        for kind, action in json.loads(line).items()
    }
    (log / f"{DeltaTable(table).version() + 1:020}.json").write_text("\n".join(map(json.dumps, change(first))))


def test_delta_with_changed_rows_and_columns_and_its_earlier_versions(assert_read_as, tmp_path):
    write_deltalake(path := tmp_path / "t", rows(), partition_by=["shop", "day"])
    (table := DeltaTable(path)).delete("id < 10")
    table.create_checkpoint()
    table.update(new_values={"age": 99}, predicate="id > 100")
    table.create_checkpoint()
    write_deltalake(path, rows(20, 200).append_column("new", pa.array([1.5] * 20)), mode="append", schema_mode="merge")

    for version in (None, 0, 2):
        assert_read_as(path, DeltaTable(path, version).to_pyarrow_table(), table_version=version)


@pytest.mark.parametrize("mode", ["name", "id"])
def test_delta_with_renamed_columns(mode, assert_read_as, tmp_path):
    write_deltalake(
        path := tmp_path / "t", rows(), partition_by=["shop"], configuration={"delta.columnMapping.mode": mode}
    )

    def swap(first):
        schema = first["metaData"]["schemaString"].replace('"spend"', '"x"').replace('"small"', '"spend"')
        return [{"metaData": first["metaData"] | {"schemaString": schema}}]

    commit(path, swap)

    assert pa.table(DeltaTable(path).scan())["spend"].type == pa.int32()
    assert_read_as(path, pa.table(DeltaTable(path).scan()))


def test_deletion_vectors_are_refused_once_there_are_any(assert_read_as, train, tmp_path):
    write_deltalake(path := tmp_path / "t", rows(), configuration={"delta.enableDeletionVectors": "true"})
    assert_read_as(path, rows())
    vector = {
        "storageType": "u",
        "pathOrInlineDv": "ab^-aqEH.-t@S}K{vb[*k^",
        "offset": 4,
        "sizeInBytes": 40,
        "cardinality": 6,
    }

    commit(path, lambda first: [{"remove": first["add"]}, {"add": first["add"] | {"deletionVector": vector}}])

    with pytest.raises(RayMlError, match="has deletion vectors"):
        train(path, "churn")


def test_a_version_is_pinned_through_a_restart_and_recorded(train, faults, tmp_path, monkeypatch):
    write_deltalake(path := tmp_path / "t", rows())
    load = loading.TrainingData.load
    monkeypatch.setattr(
        loading.TrainingData, "load", lambda data: (write_deltalake(path, rows(9), mode="overwrite"), load(data))
    )
    faults.at["boost"] = Loss.DIED

    run = train(path, "churn", validation_fraction=0, workers=2)

    assert (run.metrics["rows"]["train"], run.metrics["restarts"]) == (120, 1)
    assert (run.record["inputs"]["train"]["format"], run.record["inputs"]["train"]["version"]) == ("delta", 0)
    DeltaTable(path).vacuum(0, dry_run=False, enforce_retention_duration=False)
    for version, message in ((0, "Version 0 .* was vacuumed"), (999, "no version 999")):
        with pytest.raises(RayMlError, match=message):
            train(path, "churn", table_version=version)


@pytest.fixture
def iceberg(tmp_path):
    catalog = SqlCatalog("test", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("n")
    table = catalog.create_table("n.t", rows().schema)
    table.update_spec().add_identity("shop").commit()
    table.append(rows())
    return table


def test_iceberg_with_changed_rows_and_columns_and_its_earlier_versions(iceberg, assert_read_as, tmp_path):
    first, before = iceberg.current_snapshot().snapshot_id, iceberg.scan().to_arrow()
    first_file = iceberg.metadata_location
    iceberg.delete("id < 10")
    with iceberg.update_schema() as update:
        update.rename_column("spend", "spent").delete_column("city").update_column("small", LongType())
    iceberg.update_schema().add_column("city", DoubleType()).commit()
    iceberg.update_spec().remove_field("shop").commit()
    iceberg.append(rows(20, 200).drop_columns(["spend", "city"]).append_column("city", pa.array([1.5] * 20)))

    assert_read_as(iceberg.location(), iceberg.scan().to_arrow())
    assert_read_as(iceberg.location(), before, table_version=first)
    assert_read_as(first_file, before)


def test_iceberg_with_files_that_were_added_as_they_are(iceberg, assert_read_as):
    added = write(Path(iceberg.location().removeprefix("file://"), "imported/_a.parquet"), rows(5, 500)[1:2])
    iceberg.add_files([f"file://{added}"])
    iceberg.update_schema().rename_column("spend", "spent").commit()

    assert_read_as(iceberg.location(), iceberg.scan().to_arrow())


def test_the_fields_of_a_struct_follow_their_own_changes(iceberg, assert_read_as, tmp_path):
    nested = rows(4, 900).append_column("s", pa.array([{"a": 1, "b": 7}, None] * 2))
    iceberg.update_schema().union_by_name(nested.schema).commit()
    iceberg.append(nested)
    iceberg.update_schema().delete_column("s.b").rename_column("s.a", "c").commit()
    iceberg.update_schema().add_column(("s", "b"), LongType()).commit()
    write_deltalake(merged := tmp_path / "merged", rows(4).append_column("s", pa.array([{"a": 1}] * 4)))
    write_deltalake(merged, nested, mode="append", schema_mode="merge")
    write_deltalake(mapped := tmp_path / "mapped", nested, configuration={"delta.columnMapping.mode": "name"})

    assert_read_as(iceberg.location(), iceberg.scan().to_arrow())
    assert_read_as(merged, DeltaTable(merged).to_pyarrow_table())
    assert_read_as(mapped, nested)


def test_what_an_iceberg_table_leaves_in_doubt_is_refused(iceberg, train, monkeypatch):
    current = Path(iceberg.metadata_location.removeprefix("file://"))
    with pytest.raises(RayMlError, match="no snapshot 5"):
        train(iceberg.location(), "churn", table_version=5)
    shutil.copy(current, current.with_name(f"{current.name[:6]}rival.metadata.json"))
    with pytest.raises(RayMlError, match="Give the path of its metadata file"):
        train(iceberg.location(), "churn")
    assert train(current, "churn").record["inputs"]["train"]["version"] == iceberg.current_snapshot().snapshot_id

    with iceberg.transaction() as change, change.update_snapshot().fast_append() as snapshot:
        file = next(iter(iceberg.scan().plan_files())).file
        given = {name: getattr(file, name) for name in ("partition", "record_count", "file_size_in_bytes")}
        deletes = DataFile.from_args(
            content=DataFileContent.POSITION_DELETES,
            file_path=f"{file.file_path}.deletes",
            file_format=FileFormat.PARQUET,
            **given,
        )
        snapshot.append_data_file(deletes)
    with pytest.raises(RayMlError, match="has delete files"):
        train(iceberg.metadata_location, "churn")
    Path(file.file_path.removeprefix("file://")).unlink()
    with pytest.raises(RayMlError, match="was vacuumed"):
        train(current, "churn")


def test_on_s3_they_train_validate_and_evaluate_as_the_same_rows_in_parquet(iceberg, bucket, train, tmp_path):
    others = rows().set_column(0, "age", pa.array(rows()["age"].to_numpy() + 1))
    write_deltalake(tmp_path / "delta", others, partition_by=["shop"])
    for name, folder in (("delta", tmp_path / "delta"), ("iceberg", Path(iceberg.location().removeprefix("file://")))):
        for file in filter(Path.is_file, folder.rglob("*")):
            bucket.put(f"{name}/{file.relative_to(folder)}", file.read_bytes())

    run, plain = train(bucket.url("delta"), "churn", bucket.url("iceberg")), train(others, "churn", rows())

    assert run.metrics["final"]["validation"] == pytest.approx(plain.metrics["final"]["validation"])
    found = dku_ray_ml.evaluate(run, bucket.url("iceberg"), tmp_path / "evaluation", reference=bucket.url("delta"))
    assert (found["metrics"], found["drifted"]) == (pytest.approx(plain.metrics["final"]["validation"]), [])


def test_only_such_a_table_needs_its_library_or_takes_a_version(train, tmp_path, monkeypatch):
    write_deltalake(tmp_path / "t", rows())
    monkeypatch.delitem(sys.modules, "dku_ray_ml.table.versions.delta", raising=False)
    monkeypatch.setitem(sys.modules, "deltalake", None)

    with pytest.raises(RayMlError, match=r"pip install 'dku-ray-ml\[delta\]'"):
        train(tmp_path / "t", "churn")
    with pytest.raises(RayMlError, match="is not read as a Delta or an Iceberg table"):
        train(rows(), "churn", table_version=1)
