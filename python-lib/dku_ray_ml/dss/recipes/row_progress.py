"""Telling the log, now and then, how many rows have gone through DSS."""

import time

from ..calls import logger

_TELL_SECONDS = 10


class RowProgress:
    def __init__(self, text: str, name: str) -> None:
        self._text, self._name, self._told, self.rows = text, name, time.monotonic(), 0

    def add(self, rows: int) -> None:
        self.rows += rows
        if time.monotonic() > self._told + _TELL_SECONDS:
            self.tell()

    def tell(self) -> None:
        self._told = time.monotonic()
        logger.info(self._text, f"{self.rows:,}", self._name)
