"""MinIO on loopback, which ours reads the tables from. It shares the machine's cores with the job."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import boto3
import requests

from dku_ray_ml.launch.processes import free_ports, is_listening, service

from .environments import WORK


@contextmanager
def on_s3(table: Path) -> Iterator[dict[str, str]]:
    """Serves the table's training files at s3://tables/train. Yields the environment that leads a client there."""
    minio = shutil.which("minio", path=f"{WORK.parent / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    if not minio:
        raise SystemExit("The benchmark needs MinIO: micromamba create -p .tools -c conda-forge minio-server")
    (port,), user, secret = free_ports(1), "benchmark", secrets.token_hex(20)
    endpoint = f"http://127.0.0.1:{port}"
    settings = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_ROOT_USER": user, "MINIO_ROOT_PASSWORD": secret}

    def is_ready() -> bool:
        return is_listening(port) and requests.get(f"{endpoint}/minio/health/cluster", timeout=5).ok

    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        command = [minio, "server", f"{folder}/data", "--address", f"127.0.0.1:{port}"]
        settings |= {"HOME": folder, "PATH": os.environ["PATH"]}
        with service(command, settings, Path(folder, "log"), is_ready):
            s3 = boto3.client("s3", endpoint_url=endpoint, aws_access_key_id=user, aws_secret_access_key=secret)
            s3.create_bucket(Bucket="tables")
            for file in (table / "train").iterdir():
                s3.upload_file(str(file), "tables", f"train/{file.name}")
            yield {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": secret}
