"""A script's filesystem, boto3 client and output datasets, under a real role that is confined to a prefix."""

import os
import time

import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from botocore.exceptions import ClientError
from pyarrow.fs import FileSelector, FileType, PyFileSystem, copy_files

from dku_ray_ml.errors import DataError, JobError
from dku_ray_ml.jobs.user_script import output as script_output
from dku_ray_ml.spec.jobs import FlowItem, ScriptJob
from dku_ray_ml.spec.locations import Location, Source
from dku_ray_ml.spec.scripts import ScriptSettings
from dku_ray_ml.storage import lease
from dku_ray_ml.storage.credentials import Credentials, FetchingKeyring
from dku_ray_ml.storage.s3.filesystem import S3Handler
from dku_ray_ml.storage.s3.renewing_client import renewing_client
from tests.support.s3 import WRITING


def access(bucket, seconds=3600):
    def session():
        return Credentials(*bucket.server.assume_role(bucket.name, "own", WRITING, seconds).values())

    location = Location(url=bucket.url("own"), endpoint=bucket.server.endpoint, region="us-east-1", path_style=True)
    return location, "own", FetchingKeyring({"own": session})


def test_pyarrow_can_do_with_it_what_it_does_with_any_filesystem(policies, bucket, tmp_path):
    filesystem, root = PyFileSystem(S3Handler(*access(bucket), is_file=False)), f"{bucket.name}/own"
    table, large = pa.table({"n": range(6), "day": ["a b", "é"] * 3}), os.urandom(9 << 20)
    (tmp_path / "large").write_bytes(large)

    assert filesystem.get_file_info(FileSelector(root)) == []
    ds.write_dataset(
        table, f"{root}/t", format="parquet", filesystem=filesystem, partitioning=["day"], partitioning_flavor="hive"
    )
    copy_files(str(tmp_path), f"{root}/t2", destination_filesystem=filesystem)
    filesystem.move(f"{root}/t2/large", f"s3://{root}/t.bin")
    filesystem.open_output_stream(f"{root}/empty").close()

    assert ds.dataset(f"{root}/t", filesystem=filesystem, partitioning="hive").to_table().sort_by("n") == table
    assert filesystem.open_input_stream(f"{root}/t.bin").read() == large
    assert {info.base_name: info.type for info in filesystem.get_file_info(FileSelector(root))} == {
        "empty": FileType.File,
        "t": FileType.Directory,
        "t.bin": FileType.File,
    }
    assert filesystem.get_file_info(f"{root}/t2").type == FileType.NotFound
    with pytest.raises(FileNotFoundError):
        filesystem.open_input_file(f"{root}/t.b")
    with pytest.raises(OSError, match="refused the credentials"):
        filesystem.open_output_stream(f"{bucket.name}/other/a")
    filesystem.delete_dir(f"{root}/t")
    assert bucket.sizes() == {"own/empty": 0, "own/t.bin": len(large)}


def test_the_client_outlives_an_expiry_and_still_reports_a_denial(policies, bucket):
    client = renewing_client(*access(bucket, seconds=2))
    client.put_object(Bucket=bucket.name, Key="own/a", Body=b"first")
    time.sleep(2.1)

    client.put_object(Bucket=bucket.name, Key="own/b", Body=b"second")

    assert bucket.get("own/b") == b"second"
    with pytest.raises(ClientError, match="AccessDenied"):
        client.put_object(Bucket=bucket.name, Key="other/a", Body=b"")


def output_of(bucket):
    location, _, keyring = access(bucket)
    job = ScriptJob(settings=ScriptSettings(wait_seconds=0.3), entry="", requirements=[], items=[])
    item = FlowItem(name="out", is_output=True, format="parquet", source=Source(location=location))
    return script_output.Output(job, item, FetchingKeyring({"output out": lambda: keyring.get("own")}))


def test_one_job_writes_to_a_dataset_at_a_time_and_a_lapsed_one_deletes_nothing(bucket, monkeypatch):
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 0.1)
    with output_of(bucket), pytest.raises(JobError, match="still writes to s3://"), output_of(bucket):
        pass
    monkeypatch.setattr(lease, "_RENEW_SECONDS", 2)
    monkeypatch.setattr(lease, "_LOCK_EXPIRY_SECONDS", 0.1)

    with output_of(bucket):
        bucket.put("own/orphans.parquet", {"n": [1]})
        with output_of(bucket) as later:
            bucket.put("own/a.parquet", {"n": [None]})
            bucket.put("own/b.parquet", {"n": [2.5]})
            assert later.schema() == [{"name": "n", "type": "double"}]
            later.is_accepted = True

    assert list(bucket.sizes()) == ["own/a.parquet", "own/b.parquet"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"_SUCCESS": b""}, "wrote no data file"),
        ({"a": {"n": [1]}, "metrics.json": b"{}"}, "not Parquet"),
        ({"a": {"n": [1]}, "b": {"n": ["one"]}}, "integer in .* but text in"),
        ({"day=mon/a": {"n": [1]}}, "only in folder names"),
    ],
)
def test_files_that_dss_would_misread_fail_the_script_and_go(bucket, files, cause):
    bucket.put("own/earlier", {"n": [0]})

    with output_of(bucket) as output:
        for name, content in files.items():
            bucket.put(f"own/{name}", content)
        with pytest.raises(DataError, match=cause):
            output.schema()

    assert list(bucket.sizes()) == ["own/earlier"]
