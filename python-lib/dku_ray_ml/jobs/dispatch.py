"""Runs the job that a spec describes."""

import socket
from importlib import import_module
from typing import Any

from pydantic import TypeAdapter

from ..cluster.packages import Packages, connect
from ..cluster.session import Session
from ..errors import Problems, SettingsError
from ..spec.jobs import AnyJob, Job
from ..storage.backends import open_stores
from ..workers.context import Context


def run_job(spec: bytes, packages: Packages) -> dict[str, Any]:
    """The job's result, as JSON."""
    job: Job = TypeAdapter(AnyJob).validate_json(spec)
    session = Session(job)
    for location in job.locations.values():
        if not location.is_s3 and job.host != socket.gethostname():
            raise SettingsError(
                f"{location.url} is a path on {job.host}, but the cluster runs elsewhere. Give an s3:// URL."
            )
    connect()
    with session.owned():
        stores = open_stores(job.locations, session.keyring)
        if stores and not job.inventories:
            from ..checks.preflight import check_data

            problems = Problems()
            job = job.model_copy(update={"inventories": check_data(job, stores, problems)})
            problems.raise_any()
        result: dict[str, Any] = import_module(f".{job.kind}", __package__).run(job, Context(session, stores, packages))
        return result
