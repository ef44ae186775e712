"""A job speaks in lines of JSON in its log. Only the standard library is used, as nothing else may be there yet."""

import json
import sys
import threading
from typing import TYPE_CHECKING, TypedDict, cast

if TYPE_CHECKING:
    from ..metrics.records import FinalMetrics, Intervals, Metrics, Outline
    from ..series.document import ForecastDocument
    from ..spec.checkup import Finding
    from ..table.dss_types import DssColumn

MARK = "ray-ml: "
_lock = threading.Lock()


class Event(TypedDict, total=False):
    # submitted, key, refused, info, warning, round, progress, finding, done or failed; output, for any other line
    event: str
    text: str
    key: str  # the job's public key
    error: str  # the name of a failure's class
    remedy: str  # of a failure, where its text does not hold it
    round: int
    rounds: int
    unit: str  # of `round`, if it is not a round of boosting
    is_estimate: bool  # of `rounds`
    seconds_left: float
    metrics: "Metrics"
    finding: "Finding"
    # A result has those of its kind of job.
    run: str
    final: "FinalMetrics"
    intervals: "Intervals"
    folds: "dict[str, Metrics]"  # their mean and std
    evaluation: "Outline"
    forecast: "ForecastDocument"
    is_promoted: bool
    held_back: str  # why a run was not put in use
    rows: int
    files: list[str]
    columns: "list[DssColumn]"
    schemas: "dict[str, list[DssColumn]]"


def emit(event: Event) -> None:
    # JSON escapes line breaks, so a user's text can never start a line and pass for an event.
    with _lock:
        sys.stdout.write(f"{MARK}{json.dumps(event)}\n")
        sys.stdout.flush()


def pass_on(line: str) -> None:
    """One line of a script's output, which must not pass for an event."""
    with _lock:
        sys.stdout.buffer.write(f"{' ' if line.startswith(MARK) else ''}{line}\n".encode(errors="replace"))
        sys.stdout.flush()


def say(text: str) -> None:
    emit({"event": "info", "text": text})


def warn(text: str) -> None:
    emit({"event": "warning", "text": text})


def parse(line: str) -> Event | None:
    """The event on a log line, or None for other output."""
    if not line.startswith(MARK):
        return None
    try:
        event = json.loads(line[len(MARK) :])
    except ValueError:
        return None
    return cast(Event, event) if isinstance(event, dict) and "event" in event else None


def time_left(seconds: float) -> str:
    return f"about {seconds / 60:.0f} min left" if seconds > 90 else f"about {max(seconds, 1):.0f} s left"


def describe(event: Event) -> str:
    """An event as a person reads it; empty if it is only for the submitter."""
    if event["event"] == "round":
        metrics = "".join(f", {name} {value:.5g}" for name, value in event["metrics"].items())
        metrics += f", {time_left(event['seconds_left'])}" if "seconds_left" in event else ""
        about = "about " if event.get("is_estimate") else ""
        return f"{event.get('unit', 'Round')} {event['round']} of {about}{event['rounds']}{metrics}"
    return event.get("text", "")
