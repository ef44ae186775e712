"""Runs the job that a spec describes."""

import socket
from importlib import import_module

from pydantic import TypeAdapter

from ..channel.events import Event
from ..cluster.driver import Driver
from ..cluster.packages import Packages, connect
from ..cluster.session import Session
from ..errors import LibraryError, Problems, SettingsError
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
    "forecast": ".forecast.job",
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
        if job.locations and not job.inventories:
            job = _checked_here(job, session, packages)
        stores = open_stores(job.locations, session.keyring)
        return run_with(job, Driver(Context(stores, session.started), session, packages))


def _checked_here(job: Job, session: Session, packages: Packages) -> Job:
    """The submitter had no credentials, so only now does it show whether a table needs a library."""
    from ..checks.preflight import with_data_checked

    checked = with_data_checked(job, job.locations, session.keyring, problems := Problems())
    lacking = sorted({error.requirement for error in problems.found if isinstance(error, LibraryError)})
    if lacking and packages.may_install:
        with packages.added(lacking):
            checked = with_data_checked(job, job.locations, session.keyring, problems := Problems())
    problems.raise_any()
    return checked


def run_with(job: Job, driver: Driver) -> Event:
    result: Event = import_module(_MODULES[job.kind], __package__).run(job, driver)
    return result
