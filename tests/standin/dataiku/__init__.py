"""A stand-in for the package that exists only inside DSS. The test that runs it writes `state.json`."""

import io
import json
import sys
import time
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import dataikuapi

STATE = json.loads(Path("state.json").read_text())
_effects = {}


def record(kind, value):
    _effects[kind] = value
    Path("effects.json").write_text(json.dumps(_effects, default=str))


def api_client():
    return dataikuapi.DSSClient(STATE["url"], "test-key")


def default_project_key():
    return STATE["project"]


def use_plugin_libs(plugin_id):
    sys.path.append(STATE["plugin_libs"][plugin_id])


def get_flow_variables():
    return STATE.get("flow_variables", {})


@cache
def _s3():
    import boto3

    return boto3.client("s3", **STATE["s3"])


def _files(prefix):
    pages = _s3().get_paginator("list_objects_v2").paginate(Bucket=STATE["bucket"], Prefix=f"{prefix}/")
    return [
        {"path": item["Key"][len(prefix) :], "size": item["Size"]}
        for page in pages
        for item in page.get("Contents", [])
    ]


class Dataset:
    def __init__(self, name, project_key=None, ignore_flow=False):
        self._name = name.partition(".")[2] or name
        self._config = STATE["datasets"][self._name]
        self.read_partitions = self._config.get("read_partitions")
        if self._config.get("has_text_options"):  # as later versions of DSS may
            self.iter_dataframes_forced_types = self._chunks
        self.writePartition = self._config.get("write_partition")
        if "append" in self._config:  # an input has none
            self.spec_item = {"appendMode": self._config["append"]}

    def get_config(self):
        return self._config

    def get_location_info(self, sensitive_info=False):
        return {"locationInfoType": "FS", "info": {"path": f"s3://{STATE['bucket']}/{self._name}"}}

    def read_schema(self, raise_if_empty=True):
        if raise_if_empty and not self._config["schema"]["columns"]:
            raise Exception("No column in schema")
        return self._config["schema"]["columns"]

    def get_files_info(self, partitions=()):
        """Each folder level is one dimension's value."""
        by_partition = {}
        for file in _files(self._name):
            partition = "|".join(file["path"].split("/")[1:-1]) if self._config["partitioning"]["dimensions"] else "NP"
            if not partitions or partition in partitions:
                by_partition.setdefault(partition, []).append(file)
        return {
            "globalPaths": [file for files in by_partition.values() for file in files],
            "pathsByPartition": by_partition,
        }

    def iter_dataframes(
        self,
        chunksize=10000,
        infer_with_pandas=True,
        parse_dates=True,
        bool_as_str=False,
        float_precision=None,
        na_values=None,
        keep_default_na=True,
        use_nullable_integers=False,
    ):
        assert not parse_dates
        kinds = {"double": "float64", "float": "float32", "boolean": str if bool_as_str else bool}
        kinds |= dict.fromkeys(("tinyint", "smallint", "int", "bigint"), "Int64" if use_nullable_integers else "int64")
        types = {column["name"]: kinds.get(column["type"], str) for column in self.read_schema()}
        given = None if infer_with_pandas else types
        return self._chunks(list(types), given, False, chunksize, float_precision, na_values, keep_default_na)

    def iter_dataframes_forced_types(self, names, dtypes, parse_date_columns, chunksize=10000):
        return self._chunks(names, dtypes, parse_date_columns, chunksize)

    def _chunks(
        self, names, dtypes, dates, chunksize=10000, float_precision=None, na_values=None, keep_default_na=True
    ):
        """One stream of tab-separated text. That it broke shows only after its last chunk."""
        import pandas as pd

        text = "".join(self._config["stream"][partition] for partition in self.read_partitions or ["NP"])
        options = {"float_precision": float_precision, "na_values": na_values, "keep_default_na": keep_default_na}
        yield from pd.read_csv(io.StringIO(text), sep="\t", names=names, dtype=dtypes, chunksize=chunksize, **options)
        time.sleep(self._config.get("stream_seconds", 0))
        if self._config.get("stream_breaks"):
            raise Exception("Reading dataset failed: connection reset")

    def write_schema(self, columns, drop_and_create=False):
        self._config["schema"]["columns"] = columns
        record(f"schema of {self._name}", columns)
        record(f"recreated {self._name}", drop_and_create)

    def write_with_schema(self, frame):
        record(f"rows of {self._name}", frame.to_dict("records"))

    def save_external_metric_values(self, values_dict, partition=""):
        record(f"metrics of {self._name}", values_dict)

    @contextmanager
    def get_writer(self):
        """Columns match the schema by position. It keeps what it was given, even if the block fails."""
        names, frames = [column["name"] for column in self.read_schema()], []

        def write(frame):
            frames.append(frame)
            if self._config.get("writer_breaks"):
                raise Exception("Broken pipe")

        try:
            yield SimpleNamespace(write_dataframe=write)
        finally:
            rows = [row for frame in frames for row in frame.set_axis(names, axis=1).to_dict("records")]
            record(f"rows of {self._name}", rows)
            record(f"text of {self._name}", "".join(f.to_csv(sep="\t", header=False, index=False) for f in frames))


class Folder:
    def __init__(self, lookup, project_key=None, ignore_flow=False):
        self._id = lookup.partition(".")[2] or lookup
        self._settings = STATE["folders"][self._id]
        self.read_partitions = self._settings.get("read_partitions")

    def get_info(self, sensitive_info=False):
        access = {"bucket": STATE["bucket"], "root": f"/{self._id}"}
        return {
            "id": self._id,
            "projectKey": self._settings.get("home", STATE["project"]),
            "name": self._settings.get("name", self._id),
            "type": self._settings["type"],
            "accessInfo": access,
        }

    def list_paths_in_partition(self, partition=""):
        """Each folder level is one dimension's value."""
        folder = f"/{partition.replace('|', '/')}/" if partition else ""
        return [file["path"] for file in _files(self._id) if file["path"].startswith(folder)]

    def get_download_stream(self, path):
        return closing(_s3().get_object(Bucket=STATE["bucket"], Key=f"{self._id}/{path.lstrip('/')}")["Body"])

    def upload_stream(self, path, f):
        _s3().put_object(Bucket=STATE["bucket"], Key=f"{self._id}/{path.lstrip('/')}", Body=f.read())

    def delete_path(self, path):
        _s3().delete_object(Bucket=STATE["bucket"], Key=f"{self._id}/{path.lstrip('/')}")

    def save_external_metric_values(self, values_dict, partition=""):
        record(f"folder metrics {partition}".strip(), values_dict)
