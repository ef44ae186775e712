"""Outlasting a server that is away for a moment."""

from collections.abc import Callable

from tenacity import Retrying, retry_if_exception_type, stop_before_delay, wait_exponential

from ..errors import UnreachableError


def retried(seconds: float, action: Callable[[], object]) -> None:
    """Try again, for `seconds`, while a server cannot be reached."""
    unreachable = retry_if_exception_type(UnreachableError)
    Retrying(retry=unreachable, stop=stop_before_delay(seconds), wait=wait_exponential(0.25, 10), reraise=True)(action)
