"""A cluster's status as plain text."""

from ..launch.status import Status
from ..pages import duration
from .progress import printable


def status_table(status: Status) -> str:
    lines = [f"{status.verdict.capitalize()}: {status.reason} {status.remedy}".strip(), *status.notes]
    lines += [f"Cluster {one.name} of job {one.job} is {one.state}. {one.detail}" for one in status.clusters]
    if status.verdict != "unreachable" and not status.namespace:
        lines.append(
            f"Ray {status.ray_version} at {status.address}; nodes: {status.nodes_alive} alive, {status.nodes_dead} dead"
        )
    for name, has in status.resources.items():
        scale, unit = (2**30, " GB") if name == "memory" else (1, "")
        used, total = (
            "?" if has[side] is None else f"{round((has[side] or 0) / scale, 1):g}" for side in ("used", "total")
        )
        lines.append(f"{name:<7} {used} of {total}{unit} in use")
    lines += [f"Waiting: {demand}" for demand in status.waiting]
    rows = [
        (
            job.state,
            job.id,
            job.project,
            job.user,
            job.started,
            duration(job.seconds or 0),
            job.cause or job.progress or job.command,
        )
        for job in status.jobs
    ]
    if rows:
        rows.insert(0, ("STATE", "JOB", "PROJECT", "USER", "START (UTC)", "DURATION", "PROGRESS OR CAUSE"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    if status.jobs_matching > len(status.jobs):
        lines.append(f"The newest {len(status.jobs)} of {status.jobs_matching:,} jobs.")
    return printable("\n".join(line.replace("\n", " ") for line in lines))
