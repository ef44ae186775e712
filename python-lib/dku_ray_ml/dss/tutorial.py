"""What `dku_ray.utils` offers. It runs in the user's code env, so it needs only boto3, pydantic and packaging."""

import posixpath
import re
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import JobError, SettingsError, suggest
from ..spec.cluster import Cluster
from ..storage.credentials import quieten_libraries, without_secrets
from .calls import ask, logger
from .code_envs import cluster_packages, package_lines
from .flow import Flow
from .partitions import partition_to_write
from .project_library import ProjectLibrary

_handed_out: set[str] = set()  # Ray's log starts with the job's command line, where the tutorial puts these


def s3_path_from_dataset(dataset_name: str) -> str:
    """`s3://bucket/prefix`; for a partitioned dataset, of the partitions that the recipe reads or writes."""
    dataset, config, root = _flow("cluster").dataset("", dataset_name)
    if not (config.get("partitioning") or {}).get("dimensions"):
        return root.url
    if written := getattr(dataset, "writePartition", None):
        return partition_to_write(dataset_name, written, config, root).url

    def paths(partitions: list[str]) -> list[str]:
        files = ask(f"list the files of '{dataset_name}'", lambda: dataset.get_files_info(partitions=partitions), 600)
        return [f"/{file['path'].lstrip('/')}" for file in files.get("globalPaths") or []]

    read = paths(list(getattr(dataset, "read_partitions", None) or []))
    folder = posixpath.commonpath([posixpath.dirname(path) for path in read]).rstrip("/") if read else ""
    if {path for path in paths([]) if path.startswith(f"{folder}/")} != set(read):
        raise SettingsError(
            f"No one folder of '{dataset_name}' holds just the partitions that the recipe reads. Read one or all, or "
            "use the recipe 'Run a script on Ray', which gives their files."
        )
    return root.url + folder


def s3_path_from_managed_folder(folder_id: str) -> str:
    """`bucket/prefix`, with no `s3://`."""
    return _flow("cluster").managed_folder("", folder_id)[2].url.removeprefix("s3://")


def s3_credentials_from_dataset(dataset_name: str) -> tuple[str, str, str]:
    """Access key, secret key and session token. The token is empty unless the connection assumes a role."""
    (flow := _flow("connection")).dataset("", dataset_name)
    return _keys(flow)


def s3_credentials_from_managed_folder(folder_id: str) -> tuple[str, str, str]:
    """As `s3_credentials_from_dataset`. A folder of another project is `PROJECT.id`."""
    (flow := _flow("connection")).managed_folder("", folder_id)
    return _keys(flow)


def copy_project_lib_to_tmp(file_dir: str, file_name: str, timestamp: object) -> str:
    """Copy a file of the library into `ray-<timestamp>/`, which is returned, and removed when Python ends."""
    library, path = ProjectLibrary(), posixpath.normpath(f"/{file_dir}/{file_name}").lstrip("/")
    if path not in library.paths:
        raise SettingsError(f"The project library has no file '{path}'. {suggest(path, library.paths)}")
    folder = Path(_scratch().name, f"ray-{re.sub(r'[^A-Za-z0-9_.: -]', '-', str(timestamp))}")
    target = folder / posixpath.normpath(f"/{file_name}").lstrip("/")
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(library.read([path])[path])
    return f"{folder}/"


def extract_packages_list_from_pyenv(env_name: str) -> list[str]:
    """The code env's packages, for a runtime environment's `pip`. What is left out is logged."""
    return cluster_packages(package_lines(env_name))


def wait_until_rayjob_completes(ray_client: Any, job_id: str, timeout_seconds: float = 3600) -> None:
    """Print the job's log as it grows. Raises unless it succeeds; a timeout or an interrupt stops it."""
    deadline, printed = time.monotonic() + timeout_seconds, 0
    try:
        while True:
            status = str(ray_client.get_job_status(job_id))
            has_ended, log = status in ("SUCCEEDED", "FAILED", "STOPPED"), ray_client.get_job_logs(job_id)
            end = len(log) if has_ended else log.rfind("\n") + 1
            print(without_secrets(log[printed:end], _handed_out), end="", flush=True)
            printed = max(printed, end)
            if has_ended:
                break
            if time.monotonic() > deadline:
                raise JobError(
                    f"Job {job_id} was stopped, as it had not ended in {timeout_seconds:g} s. Raise timeout_seconds."
                )
            time.sleep(1)
    except (JobError, KeyboardInterrupt):
        with suppress(Exception):
            _stop(ray_client, job_id)
        raise
    if status != "SUCCEEDED":
        lines = [line for line in log.splitlines() if line.strip() and not line.startswith("Running entrypoint")]
        last_line = without_secrets("".join(lines[-1:]), _handed_out)[:300]
        raise JobError(f"Job {job_id} ended as {status}. Its last line: {last_line}")


def _stop(ray_client: Any, job_id: str) -> None:
    """Ray ignores a stop while a job is pending."""
    deadline = time.monotonic() + 12
    while str(ray_client.get_job_status(job_id)) in ("PENDING", "RUNNING") and time.monotonic() < deadline:
        ray_client.stop_job(job_id)
        time.sleep(0.3)


def _flow(credentials: str) -> Flow:
    quieten_libraries()
    return Flow(Cluster.model_validate({"credentials": credentials}))


def _keys(flow: Flow) -> tuple[str, str, str]:
    held = flow.providers[""]()
    if not held.session_token:
        logger.warning(
            "These keys never expire, and Ray keeps a job's command line. Use AssumeRole, or the script recipe."
        )
    _handed_out.update(held.secrets, [held.access_key])
    return held.access_key, held.secret_key, held.session_token


@cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="ray-ml-")
