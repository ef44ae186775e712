"""Stopping a job."""

import time

from ..errors import JobError
from .dashboard import ENDED, Dashboard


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
