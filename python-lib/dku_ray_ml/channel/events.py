"""A job speaks in lines of JSON in its log. Only the standard library is used, as nothing else may be there yet."""

import json
import sys
import threading
from typing import Any

MARK = "ray-ml: "
_lock = threading.Lock()


def emit(event: str, **fields: Any) -> None:
    # JSON escapes line breaks, so a user's text can never start a line and pass for an event.
    with _lock:
        sys.stdout.write(f"{MARK}{json.dumps({'event': event, **fields})}\n")
        sys.stdout.flush()


def pass_on(line: str) -> None:
    """One line of a script's output, which must not pass for an event."""
    with _lock:
        sys.stdout.buffer.write(f"{' ' * line.startswith(MARK)}{line}\n".encode(errors="replace"))
        sys.stdout.flush()


def say(text: str) -> None:
    emit("info", text=text)


def warn(text: str) -> None:
    emit("warning", text=text)


def parse(line: str) -> dict[str, Any] | None:
    """The event on a log line, or None for other output."""
    if not line.startswith(MARK):
        return None
    try:
        event = json.loads(line[len(MARK) :])
    except ValueError:
        return None
    return event if isinstance(event, dict) and "event" in event else None


def describe(event: dict[str, Any]) -> str:
    """An event as a person reads it; empty if it is only for the submitter."""
    if event["event"] == "round":
        figures = "".join(f", {name} {value:.5g}" for name, value in event["metrics"].items())
        return f"Round {event['round']} of {event['rounds']}{figures}"
    return str(event.get("text", ""))
