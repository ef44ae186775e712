"""Delta and Iceberg tables, against their own libraries' scans."""

import base64
import datetime as dt
import json
import shutil
import sys
import zlib
from decimal import Decimal
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given
from hypothesis import strategies as st
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.types import DoubleType, LongType
from pyroaring import BitMap64

import dku_ray_ml
from dku_ray_ml.errors import RayMlError
from dku_ray_ml.table.versions import delta
from dku_ray_ml.table.versions.deletion_vectors import deleted_rows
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


def bitmap(rows):
    return bytes.fromhex("d1d33964") + BitMap64(rows).serialize()


def framed(vector):
    return len(vector).to_bytes(4, "big") + vector + zlib.crc32(vector).to_bytes(4, "big")


@given(st.lists(st.tuples(st.integers(0, 2**33), st.integers(1, 30_000), st.sampled_from([1, 2, 50])), max_size=6))
def test_a_vector_gives_the_rows_that_the_roaring_library_put_in(ranges):
    rows = BitMap64(row for start, count, step in ranges for row in range(start, start + count * step, step))
    rows.run_optimize()

    found = deleted_rows(bytes.fromhex("d1d33964") + rows.serialize())

    assert np.concatenate([[], *found]).tolist() == list(rows)


@pytest.mark.parametrize("kind", ["u", "p", "i"])
def test_delta_without_the_rows_of_a_deletion_vector(kind, assert_read_as, train, tmp_path):
    write_deltalake(path := tmp_path / "t", rows(), configuration={"delta.enableDeletionVectors": "true"})
    gone = [0, 1, 7, *range(40, 90), 119]
    file = path / "ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"  # the example of Delta's protocol
    file.parent.mkdir()
    file.write_bytes(b"\x01" + framed(vector := bitmap(gone)))
    inline = base64.b85encode(vector, pad=True).decode().translate({new: old for old, new in delta._FROM_Z85.items()})
    place = {"u": "ab^-aqEH.-t@S}K{vb[*k^", "p": file.as_uri(), "i": inline}[kind]
    described = {"storageType": kind, "pathOrInlineDv": place, "sizeInBytes": len(vector), "cardinality": len(gone)}
    described |= {} if kind == "i" else {"offset": 1}

    commit(path, lambda first: [{"remove": first["add"]}, {"add": first["add"] | {"deletionVector": described}}])

    assert_read_as(path, rows().filter(~np.isin(range(120), gone)))
    assert_read_as(path, rows(), table_version=0)
    assert train(path, "churn", validation_fraction=0, workers=3).metrics["rows"]["train"] == 120 - len(gone)
    if kind != "i":
        file.write_bytes(file.read_bytes().replace(b"\x07\x00", b"\x08\x00"))
        with pytest.raises(RayMlError, match=r"deleted rows .* is damaged"):
            train(path, "churn")


def test_delta_with_absolute_paths_preview_features_and_a_variant(assert_read_as, tmp_path):
    write_deltalake(path := tmp_path / "t", rows())
    features = ["variantType", "typeWidening-preview"]

    def change(first):
        schema = json.loads(first["metaData"]["schemaString"])
        schema["fields"].append({"name": "payload", "type": "variant", "nullable": True, "metadata": {}})
        versions = {"minReaderVersion": 3, "minWriterVersion": 7}
        return [
            {"protocol": {**versions, "readerFeatures": features, "writerFeatures": features}},
            {"metaData": first["metaData"] | {"schemaString": json.dumps(schema)}},
            {"remove": first["add"]},
            {"add": first["add"] | {"path": (path / first["add"]["path"]).as_uri()}},
        ]

    commit(path, change)

    assert_read_as(path, rows(), columns=rows().column_names)
    with pytest.raises(RayMlError, match="'payload' holds variants"):
        assert_read_as(path, rows())


def test_a_library_that_cannot_see_deletion_vectors_refuses_them(shared, train, monkeypatch):
    monkeypatch.setattr("dku_ray_ml.table.versions.delta.__version__", "1.6.6")

    with pytest.raises(RayMlError, match="may have deletion vectors"):
        train(shared / "data/lakes/delta_deletion_vectors/table", "y")


LAKES = [f"delta_{name}" for name in ("column_mapping_id", "column_mapping_name", "deletion_vectors")]
LAKES += [f"iceberg_{name}" for name in ("column_defaults", "deletion_vectors", "equality_deletes", "position_deletes")]


@pytest.mark.parametrize("name", [*LAKES, "delta_deletion_vectors_replaced"])
def test_tables_that_other_programs_wrote(name, shared, train, tmp_path):
    expected = pq.read_table(shared / "data/lakes" / name / "expected.parquet", coerce_int96_timestamp_unit="us")
    feature = next(field.name for field in expected.schema if pa.types.is_integer(field.type))
    model = train({feature: [1, 2, 3] * 9, "y": [1.5, 2, 3] * 9}, "y", rounds=1)

    dku_ray_ml.score(
        model, shared / "data/lakes" / name / "table", tmp_path / "scored", workers=2, allow_changed=feature
    )

    found = pq.read_table(tmp_path / "scored", coerce_int96_timestamp_unit="us").select(expected.column_names)
    assert sorted(map(repr, found.cast(expected.schema).to_pylist())) == sorted(map(repr, expected.to_pylist()))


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

    assert_read_as(iceberg.metadata_location, iceberg.scan().to_arrow())
    assert_read_as(iceberg.location(), before, table_version=first)
    assert_read_as(first_file, before)


def test_iceberg_with_files_that_were_added_as_they_are(iceberg, assert_read_as):
    added = write(Path(iceberg.location().removeprefix("file://"), "imported/_a.parquet"), rows(5, 500)[1:2])
    iceberg.add_files([f"file://{added}"])
    iceberg.update_schema().rename_column("spend", "spent").commit()

    assert_read_as(iceberg.metadata_location, iceberg.scan().to_arrow())


def test_the_fields_of_a_struct_follow_their_own_changes(iceberg, assert_read_as, tmp_path):
    nested = rows(4, 900).append_column("s", pa.array([{"a": 1, "b": 7}, None] * 2))
    nested = nested.append_column("many", pa.array([None, [{"a": 1}, None], [], [{"a": 2}]]))
    by_name = pa.map_(pa.string(), nested["s"].type)
    nested = nested.append_column("named", pa.array([[("k", {"a": 3})], None, [], [("l", None)]], by_name))
    iceberg.update_schema().union_by_name(nested.schema).commit()
    iceberg.append(nested)
    iceberg.update_schema().delete_column("s.b").rename_column("s.a", "c").commit()
    iceberg.update_schema().add_column(("s", "b"), LongType()).commit()
    write_deltalake(merged := tmp_path / "merged", rows(4).append_column("s", pa.array([{"a": 1}] * 4)))
    write_deltalake(merged, nested, mode="append", schema_mode="merge")
    write_deltalake(mapped := tmp_path / "mapped", nested, configuration={"delta.columnMapping.mode": "name"})

    assert_read_as(iceberg.metadata_location, iceberg.scan().to_arrow())
    assert_read_as(merged, DeltaTable(merged).to_pyarrow_table())
    assert_read_as(mapped, nested)


def add_deletes(table, deleted, partition, equality_ids=None):
    """As Spark or Flink would, since the Python library only rewrites files. Without ids, they are positions."""
    ids = equality_ids or (2147483546, 2147483545)
    fields = [field.with_metadata({"PARQUET:field_id": str(id)}) for field, id in zip(deleted.schema, ids, strict=True)]
    file = Path(table.location().removeprefix("file://"), f"data/{len(table.snapshots())}-deletes.parquet")
    write(file, deleted.cast(pa.schema(fields)))
    described = DataFile.from_args(
        content=DataFileContent.EQUALITY_DELETES if equality_ids else DataFileContent.POSITION_DELETES,
        file_path=file.as_uri(),
        file_format=FileFormat.PARQUET,
        partition=Record(*partition),
        record_count=len(deleted),
        file_size_in_bytes=file.stat().st_size,
        equality_ids=equality_ids,
    )
    with table.transaction() as change, change.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(described)


def test_iceberg_without_the_rows_of_delete_files(iceberg, assert_read_as, monkeypatch):
    monkeypatch.setattr("dku_ray_ml.table.versions.deletes._CHUNK_ROWS", 2)
    ids = {field.name: field.field_id for field in iceberg.schema().fields}
    file = next(task.file.file_path for task in iceberg.scan().plan_files() if task.file.partition[0] == "007")
    add_deletes(iceberg, pa.table({"file_path": [file, file, f"{file}x"], "pos": [0, 2, 1]}), ["007"])  # ids 4 and 14
    add_deletes(iceberg, pa.table({"id": [0, 1, 5]}), ["a b"], [ids["id"]])  # 1 is in another partition
    iceberg.update_spec().remove_field("shop").commit()
    by_two = pa.table({"shop": [None, "é/c", "a b"], "small": pa.array([2, 6, 8], pa.int32())})  # no row is the last
    add_deletes(iceberg, by_two, [], [ids["shop"], ids["small"]])
    iceberg.append(rows()[2:3])  # later than its deletion
    iceberg.update_schema().delete_column("small").commit()

    live = rows().filter(~np.isin(range(120), [4, 14, 0, 5, 6])).drop_columns("small")
    assert_read_as(iceberg.metadata_location, live)


def test_the_file_of_a_commit_that_failed_does_not_pass_for_current(iceberg, assert_read_as, monkeypatch):
    write_metadata = SqlCatalog._write_metadata

    def write_and_fail(**arguments):
        write_metadata(**arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(SqlCatalog, "_write_metadata", staticmethod(write_and_fail))
    with pytest.raises(KeyboardInterrupt):
        iceberg.append(rows(20, 200))

    with pytest.raises(RayMlError, match=r"a commit that failed.*Give the path of its metadata file"):
        assert_read_as(iceberg.location(), rows())
    assert_read_as(iceberg.refresh().metadata_location, rows())


def test_what_a_copy_of_an_iceberg_table_leaves_in_doubt_is_refused(iceberg, train, tmp_path):
    copy = shutil.copytree(iceberg.location().removeprefix("file://"), tmp_path / "copy")
    current = copy / "metadata" / Path(iceberg.metadata_location).name
    assert train(copy, "churn").record["inputs"]["train"]["version"] == iceberg.current_snapshot().snapshot_id
    with pytest.raises(RayMlError, match="no snapshot 5"):
        train(copy, "churn", table_version=5)

    for name in (f"{current.name[:6]}rival", "vfinal"):
        rival = shutil.copy(current, current.with_name(f"{name}.metadata.json"))
        with pytest.raises(RayMlError, match="Give the path of its metadata file"):
            train(copy, "churn")
        rival.unlink()
    next((copy / "data").rglob("*.parquet")).unlink()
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
