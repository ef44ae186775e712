"""A cluster's jobs, as one viewer may see them."""

import time
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from urllib.parse import quote

from ..channel.events import describe
from ..spec.jobs import Owner
from .dashboard import Dashboard, JobState
from .masking import heard, mask_command, mask_name

_TAIL_LINES = 60


@dataclass
class JobView:
    id: str
    state: str
    project: str
    recipe: str
    user: str
    started: str
    seconds: float | None
    link: str
    is_own: bool
    command: str = ""  # of another tool's job
    progress: str = ""
    cause: str = ""
    log: list[str] = field(default_factory=list)


def is_owned(job: JobState, viewer: Owner | None) -> bool:
    """With no viewer, every job of ours is."""
    labels = job.get("metadata") or {}
    return "ray-ml" in labels and (
        viewer is None or (labels.get("project"), labels.get("node")) == (viewer.project, viewer.node)
    )


def job_id(job: JobState) -> str:
    return str(job.get("submission_id") or job.get("job_id"))


def view(job: JobState, viewer: Owner | None, address: str) -> JobView:
    labels = job.get("metadata") or {}
    project, recipe, user = (
        mask_name(str(labels.get(key, ""))) if "ray-ml" in labels else "" for key in ("project", "recipe", "user")
    )
    state, start = str(job.get("status"))[:20].lower(), (job.get("start_time") or 0) / 1000
    end = (job.get("end_time") or 0) / 1000 or time.time()
    # Ray's own message quotes the log, which is not for other projects to read.
    code = job.get("driver_exit_code")
    cause = (
        f"Exited with status {code}"
        if isinstance(code, int) and code
        else str(job.get("error_type") or "failed")[:60].replace("_", " ").capitalize()
    )
    return JobView(
        id=mask_name(job_id(job)),
        state=state,
        project=project,
        recipe=recipe,
        user=user,
        started=f"{datetime.fromtimestamp(start, timezone.utc):%Y-%m-%d %H:%M:%S}" if start else "",
        seconds=round(max(end - start, 0), 1) if start else None,
        link=f"{address}/#/jobs/{quote(mask_name(job_id(job)), safe='')}",
        is_own=is_owned(job, viewer),
        command="" if "ray-ml" in labels else mask_command(str(job.get("entrypoint") or "")),
        cause=cause if state == "failed" else "",
    )


def with_log(job: JobView, dashboard: Dashboard) -> JobView:
    """The view with what the end of its log tells."""
    # The whole log, which our jobs keep short: Ray's call for a log's end first lists every job.
    tail = dashboard.log(job.id)[-_TAIL_LINES * 1000 :]
    found, is_boosting = replace(job, log=[]), False
    for raw in tail.split("\n")[-_TAIL_LINES - 1 :]:
        event, line = heard(raw, dashboard.secrets)
        kind = event["event"] if event else ""
        if text := (describe(event) if event else line)[:1000]:
            found.log.append(text)
        if kind in ("round", "progress") or (kind == "info" and job.state == "running" and not is_boosting):
            found.progress, is_boosting = text[:200], kind == "round"
        elif kind == "failed" and job.state == "failed":
            found.cause = text
    return found
