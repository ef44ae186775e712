"""A job's events on stderr: a bar on a terminal, and plain lines elsewhere."""

import shutil
import sys
from typing import Any

from ..channel.events import describe

_BAR = 24


def printable(text: str) -> str:
    """Control characters from data or a cluster must not drive the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


class Progress:
    def __init__(self) -> None:
        self._is_drawn = False

    def __call__(self, event: dict[str, Any]) -> None:
        if not (text := printable(describe(event))):
            return
        if event["event"] == "round" and sys.stderr.isatty():
            filled = _BAR * event["round"] // event["rounds"]
            line = f"[{'#' * filled:-<{_BAR}}] {text}"[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
            self._is_drawn = True
        else:
            self.end_line()
            print(f"Warning: {text}" if event["event"] == "warning" else text, file=sys.stderr, flush=True)

    def end_line(self) -> None:
        if self._is_drawn:
            print(file=sys.stderr)
        self._is_drawn = False

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self.end_line()
