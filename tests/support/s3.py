"""An S3 server with AssumeRole sessions: MinIO, which enforces their policies, or else the demo's moto."""

import base64
import io
import json
import os
import secrets
import sys
from datetime import datetime, timedelta, timezone

import boto3
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import requests

from dku_ray_ml.launch.processes import free_ports, is_listening, service

from .parts import need, program

KMS_KEY = "test-key"
READING = ["s3:GetObject"]
WRITING = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"]


class S3Server:
    def __init__(self, port):
        self.endpoint = f"http://127.0.0.1:{port}"
        self.keys = {"aws_access_key_id": "minio-admin", "aws_secret_access_key": secrets.token_hex(20)}
        self.s3, self._sts = (
            boto3.client(name, endpoint_url=self.endpoint, region_name="us-east-1", **self.keys)
            for name in ("s3", "sts")
        )
        self.secrets = {self.keys["aws_secret_access_key"]}

    def assume_role(self, bucket, prefix, actions, seconds=3600):
        """A session that may act only under `prefix`, and that stops working after `seconds`."""
        end = datetime.now(timezone.utc) + timedelta(seconds=seconds)
        in_time = {"DateLessThan": {"aws:CurrentTime": f"{end:%Y-%m-%dT%H:%M:%SZ}"}}
        in_prefix = {"StringLike": {"s3:prefix": [f"{prefix}/*"]}}
        statements = [
            {
                "Effect": "Allow",
                "Action": actions,
                "Resource": f"arn:aws:s3:::{bucket}/{prefix}/*",
                "Condition": in_time,
            },
            {
                "Effect": "Allow",
                "Action": "s3:ListBucket",
                "Resource": f"arn:aws:s3:::{bucket}",
                "Condition": in_time | in_prefix,
            },
        ]
        policy = json.dumps({"Version": "2012-10-17", "Statement": statements})
        role = self._sts.assume_role(
            RoleArn="arn:aws:iam::123456789012:role/test", RoleSessionName="test", Policy=policy
        )["Credentials"]
        self.secrets |= {role["SecretAccessKey"], role["SessionToken"]}
        return {
            "accessKey": role["AccessKeyId"],
            "secretKey": role["SecretAccessKey"],
            "sessionToken": role["SessionToken"],
        }


class Bucket:
    def __init__(self, server):
        self.server, self.name = server, f"test-{secrets.token_hex(6)}"
        server.s3.create_bucket(Bucket=self.name)

    def url(self, key):
        return f"s3://{self.name}/{key}"

    def put(self, key, content):
        if isinstance(content, (pd.DataFrame, dict, pa.Table)):
            table, content = pa.table(content), io.BytesIO()
            pq.write_table(table, content, row_group_size=5000)
            content = content.getvalue()
        self.server.s3.put_object(Bucket=self.name, Key=key, Body=content)

    def get(self, key):
        return self.server.s3.get_object(Bucket=self.name, Key=key)["Body"].read()

    def json(self, key):
        return json.loads(self.get(key))

    def sizes(self, prefix=""):
        pages = self.server.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return {item["Key"]: item["Size"] for page in pages for item in page.get("Contents", [])}

    def latest(self, name, folder="model"):
        """A file of the run in use."""
        return self.get(f"{folder}/runs/{self.json(f'{folder}/latest.json')['run']}/{name}")


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    folder, (port,) = tmp_path_factory.mktemp("s3"), free_ports(1)
    server = S3Server(port)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "MINIO_ROOT_USER": server.keys["aws_access_key_id"],
        "MINIO_ROOT_PASSWORD": server.keys["aws_secret_access_key"],
        "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(secrets.token_bytes(32)).decode()}",
    }

    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    if minio := program("minio"):
        command = [minio, "server", str(folder / "data"), "--address", f"127.0.0.1:{port}"]

    def is_ready():
        return is_listening(port) and (
            not minio or requests.get(f"{server.endpoint}/minio/health/cluster", timeout=5).ok
        )

    with service(command, environment, folder / "log", is_ready):
        yield server


@pytest.fixture(scope="session")
def policies():
    """For a test in which S3 must refuse a session."""
    need(
        program("minio"),
        "needs MinIO, which enforces policies: micromamba create -p .tools -c conda-forge minio-server",
    )


@pytest.fixture
def bucket(s3_server, monkeypatch):
    """A fresh bucket, which boto3's usual sources lead to."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server.endpoint)
    for name, value in s3_server.keys.items():
        monkeypatch.setenv(name.upper(), value)
    return Bucket(s3_server)
