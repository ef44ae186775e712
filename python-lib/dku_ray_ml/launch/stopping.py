"""Stopping a job."""

import time

from ..errors import JobError, SettingsError
from ..spec.cluster import Cluster
from ..spec.jobs import Owner
from .dashboard import ENDED, Dashboard
from .job_list import is_owned

_CONFIRM_SECONDS = 90


def stop_and_confirm(dashboard: Dashboard, name: str, seconds: float) -> str | None:
    """The state in which the job ended; None if the cluster does not know it."""
    deadline = time.monotonic() + seconds
    while (job := dashboard.job(name)) and job["status"] not in ENDED:
        if time.monotonic() > deadline:
            raise JobError(
                f"Job {name} is still {job['status'].lower()} {seconds:g} s after it was told to stop. Try again, or "
                "look at the dashboard."
            )
        dashboard.stop(name)  # again each time, as Ray ignores it while a job is pending
        time.sleep(0.3)
    return str(job["status"]) if job else None


def stop_job(cluster: Cluster, name: str, viewer: Owner | None) -> str:
    """Stop a job and say how it ended. A `viewer` may stop only its own project's."""
    dashboard = Dashboard(cluster)
    dashboard.version()
    job = dashboard.job(name)
    if not job or job.get("submission_id") != name:
        raise SettingsError(f"The cluster has no job '{name}'. Copy the id from the list of jobs.")
    if viewer and not is_owned(job, viewer):
        raise SettingsError(f"Job '{name}' belongs to another project, DSS node or tool. Stop it from there.")
    if job["status"] in ENDED:
        return f"Job {name} had already ended: it {job['status'].lower()}."
    state = stop_and_confirm(dashboard, name, _CONFIRM_SECONDS)
    return (
        f"Job {name} has stopped."
        if state in ("STOPPED", None)
        else f"Job {name} ended before it could be stopped: it {str(state).lower()}."
    )
