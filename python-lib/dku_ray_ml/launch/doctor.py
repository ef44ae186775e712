"""Checking a preset from end to end, with one small job."""

import platform
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from .. import __version__
from ..channel.events import Event
from ..checks.access import try_reading, try_writing
from ..errors import ClusterError, PackagesError, Problems, RayMlError, SettingsError
from ..spec.builds import xgboost_version
from ..spec.checkup import STEPS, Finding, failed, passed, skipped
from ..spec.cluster import Cluster
from ..spec.jobs import DoctorJob, Owner
from ..spec.locations import Location, Source
from ..spec.settings import JobSettings
from ..storage.backends import is_shared, open_store
from ..storage.credentials import FetchingKeyring, Provider
from ..storage.store import Store
from .dashboard import Dashboard
from .follower import Listener
from .submission import run_job

_OLDEST_RAY = (2, 35)
_SILENT_SECONDS = 30


def check_up(
    cluster: Cluster,
    owner: Owner,
    data: Source | None,
    folder: Location | None,
    providers: Mapping[str, Provider],
    wait_seconds: float,
    listen: Listener,
) -> list[Finding]:
    """One finding for each step. `providers` gives the credentials of "data" and "folder"."""
    found: dict[str, Finding] = {}
    keyring = FetchingKeyring(providers)

    def works_here(step: str, name: str, location: Location, trial: Callable[[Store], None]) -> bool:
        try:
            if name in providers or not is_shared(location):  # else only the nodes' own role reaches it
                trial(open_store(name, location, keyring))
        except RayMlError as error:
            found[step] = failed(step, error, "this side")
        return step not in found

    if not data:
        found["reading"] = skipped("reading", "No dataset was named.")
    if not folder:
        found["writing"] = skipped("writing", "No folder was named.")
    job = DoctorJob(
        owner=owner,
        settings=JobSettings(wait_seconds=wait_seconds, orphan_seconds=_SILENT_SECONDS, max_restarts=0),
        data=data if data and works_here("reading", "data", data.location, lambda s: try_reading(s, data)) else None,
        folder=folder if folder and works_here("writing", "folder", folder, try_writing) else None,
        submitter=f"ray-ml {__version__}, Python {platform.python_version()}, XGBoost {xgboost_version()}",
    )
    if cluster.kubernetes or _answers(cluster, found):
        usable = {name: provider for name, provider in providers.items() if name in job.locations}
        _run(job, cluster, usable, found, listen)
    return [found.get(name) or skipped(name, "An earlier step failed.") for name in STEPS]


def _answers(cluster: Cluster, found: dict[str, Finding]) -> bool:
    dashboard = Dashboard(cluster, timeout=8)
    try:
        version = dashboard.version()
        dashboard.job("ray-ml")  # some versions answer /api/version without a token
    except RayMlError as error:
        found["dashboard"] = failed("dashboard", error)
        return False
    access = "takes the token" if cluster.token else "needs no token"
    found["dashboard"] = passed("dashboard", f"Ray {version} answers at {cluster.address}, and {access}.")
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_RAY:
        remedy = "Upgrade it to {}.{} or later.".format(*_OLDEST_RAY)
        found["versions"] = failed("versions", ClusterError(f"The cluster has Ray {version}.", remedy))
    return "versions" not in found


def _run(
    job: DoctorJob, cluster: Cluster, providers: Mapping[str, Provider], found: dict[str, Finding], listen: Listener
) -> None:
    stage = "dashboard"  # the step that a failure of the whole job is laid to

    def hear(event: Event) -> None:
        nonlocal stage
        if event["event"] == "submitted":
            found.setdefault("dashboard", passed("dashboard", "Kubernetes started a cluster, which took the job."))
            stage = "packages"
        elif event["event"] == "key":
            stage = "channel"
        elif event["event"] == "finding":
            found[event["finding"]["name"]], stage = event["finding"], "workers"
        else:
            listen(event)

    try:
        run_job(job, cluster, providers, Problems(), hear)
    except PackagesError as error:
        found["packages"] = failed("packages", error)
    except RayMlError as error:
        if isinstance(error, SettingsError) and (local := [n for n, at in job.locations.items() if not is_shared(at)]):
            stage = "reading" if local[0] == "data" else "writing"
        elif stage == "dashboard" and stage in found:  # it takes the token, so it is the upload that was refused
            stage, error = "channel", ClusterError(error.cause)
        found[stage] = failed(stage, error)
    finally:
        if not cluster.kubernetes:
            time.sleep(1)  # a job that is deleted as it ends can come back
            with suppress(RayMlError):
                Dashboard(cluster, timeout=8).delete(job.name)
