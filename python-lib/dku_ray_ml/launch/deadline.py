"""Deadlines for calls that have none of their own."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from ..errors import UnreachableError

Result = TypeVar("Result")


def in_background(action: Callable[[], Result]) -> "Future[Result]":
    """Unlike an executor's thread, this one does not keep the process from ending."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(action())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def within(seconds: float, action: Callable[[], Result], late: Exception) -> Result:
    """The action's result. Raises `late`, and abandons the action, after `seconds`."""
    future = in_background(action)
    if not wait([future], seconds).done:
        raise late
    return future.result()


def retried(seconds: float, action: Callable[[], object]) -> None:
    """Try again, for `seconds`, while a server cannot be reached."""
    deadline, pause = time.monotonic() + seconds, 0.25
    while True:
        try:
            action()
            return
        except UnreachableError:
            if time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
        pause = min(2 * pause, 10)
