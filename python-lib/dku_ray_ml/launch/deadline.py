"""Deadlines for calls that have none of their own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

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
