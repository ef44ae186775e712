"""Stopping a job."""

import time

from ..errors import JobError, SettingsError
from ..spec.jobs import Owner
from .dashboard import ENDED, Dashboard
from .job_list import is_owned

_CONFIRM_SECONDS, _PENDING_SECONDS = 90, 5
# The API cannot end a job that stays pending. Ending the actor that would run it does, and only a job can do that.
_CANCEL = (
    "exec python -c 'import os, ray; ray.init(); "
    'ray.kill(ray.get_actor("_ray_internal_job_actor_" + os.environ["JOB"], "SUPERVISOR_ACTOR_RAY_NAMESPACE"))\''
)


def stop_and_confirm(dashboard: Dashboard, name: str, seconds: float, canceller: Owner | None = None) -> str | None:
    """The state in which the job ended; None if the cluster does not know it. A `canceller` ends a pending one too."""
    deadline, cancel_at = time.monotonic() + seconds, time.monotonic() + _PENDING_SECONDS
    while (job := dashboard.job(name)) and job["status"] not in ENDED:
        if canceller and job["status"] == "PENDING" and time.monotonic() > cancel_at:
            labels, canceller = {"ray-ml": "stop", **canceller.model_dump(), "recipe": "stop a pending job"}, None
            dashboard.submit({"entrypoint": _CANCEL, "runtime_env": {"env_vars": {"JOB": name}}, "metadata": labels})
        if time.monotonic() > deadline:
            raise JobError(
                f"Job {name} is still {job['status'].lower()} {seconds:g} s after it was told to stop. Try again, or "
                "look at the dashboard."
            )
        dashboard.stop(name)  # again each time, as Ray ignores it while a job is pending
        time.sleep(0.3)
    return str(job["status"]) if job else None


def stop_job(dashboard: Dashboard, name: str, viewer: Owner | None) -> str:
    """Stop a job and say how it ended. A `viewer` may stop only its own project's."""
    dashboard.version()
    job = dashboard.job(name)
    if not job or job.get("submission_id") != name:
        raise SettingsError(f"The cluster has no job '{name}'. Copy the id from the list of jobs.")
    if viewer and not is_owned(job, viewer):
        raise SettingsError(f"Job '{name}' belongs to another project, DSS node or tool. Stop it from there.")
    if job["status"] in ENDED:
        return f"Job {name} had already ended: it {job['status'].lower()}."
    state = stop_and_confirm(dashboard, name, _CONFIRM_SECONDS, viewer or Owner())
    if state == "FAILED" and job["status"] == "PENDING":
        return f"Job {name} has stopped. It never started, so Ray lists it as failed."
    if state in ("STOPPED", None):
        return f"Job {name} has stopped."
    return f"Job {name} ended before it could be stopped: it {str(state).lower()}."
