"""Runs the job that a spec describes."""

import socket
from importlib import import_module

from pydantic import TypeAdapter

from ..channel.events import Event
from ..cluster.driver import Driver
from ..cluster.packages import Packages, connect
from ..cluster.session import Session
from ..errors import Problems, SettingsError
from ..spec.jobs import AnyJob, Job
from ..storage.backends import is_shared, open_stores
from ..workers.context import Context

# Imported only when it is run, as each kind needs other packages.
_MODULES = {
    "train": ".train.job",
    "score": ".score.job",
    "evaluate": ".evaluate.job",
    "script": ".user_script.job",
    "ludwig": ".ludwig.job",
    "doctor": ".doctor",
    "reserve": ".reserve",
}


def run_job(spec: bytes, packages: Packages) -> Event:
    """The job's result."""
    job: Job = TypeAdapter(AnyJob).validate_json(spec)
    session = Session(job)
    for location in job.locations.values():
        if not is_shared(location) and job.host != socket.gethostname():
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
        return run_with(job, Driver(Context(stores, session.started), session, packages))


def run_with(job: Job, driver: Driver) -> Event:
    result: Event = import_module(_MODULES[job.kind], __package__).run(job, driver)
    return result
