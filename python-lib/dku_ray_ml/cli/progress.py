"""A job's events on stderr: a bar on a terminal, and plain lines elsewhere."""

import sys
from typing import Any

from tqdm import tqdm

from ..channel.events import Event, describe


def printable(text: str) -> str:
    """Control characters from data or a cluster must not drive the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


class Progress:
    def __init__(self) -> None:
        self._bar: tqdm[Any] | None = None

    def __call__(self, event: Event) -> None:
        if not (text := printable(describe(event))):
            return
        if event["event"] == "round" and sys.stderr.isatty():
            if self._bar is None:
                self._bar = tqdm(total=event["rounds"], bar_format="{percentage:3.0f}%|{bar:20}| {remaining} {desc}")
            self._bar.n, self._bar.total = event["round"], event["rounds"]
            self._bar.set_description_str(text)
        else:
            self._end_bar()
            print(f"Warning: {text}" if event["event"] == "warning" else text, file=sys.stderr, flush=True)

    def _end_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._end_bar()
