"""Carries sealed credentials to a job: at first, at intervals, and when S3 refuses them."""

import time
from collections.abc import Callable
from concurrent.futures import Future

from ..channel.sealing import message_name, seal
from ..spec.jobs import Job
from ..storage.credentials import FetchingKeyring
from .dashboard import Dashboard
from .deadline import in_background

_RETRY_SECONDS = 5


class CredentialSender:
    """Its messages also tell the job that its owner lives, so a slow DSS must not hold them up."""

    def __init__(self, job: Job, dashboard: Dashboard, keyring: FetchingKeyring, warn: Callable[[str], None]) -> None:
        self._job, self._dashboard, self._keyring, self._warn = job, dashboard, keyring, warn
        self._key = ""
        self._number, self._edition = 0, 1
        self._send_at, self._renew_at = 0.0, time.monotonic() + job.settings.renew_seconds
        self._renewal: Future[None] | None = None

    def address_to(self, key: str) -> None:
        """Only the first key counts: it comes before any text of the user's."""
        self._key = self._key or key

    def renew_now(self) -> None:
        self._renew_at = 0

    def tend(self) -> None:
        now, settings = time.monotonic(), self._job.settings
        if self._renewal and self._renewal.done():
            if error := self._renewal.exception():
                self._warn(f"New credentials could not be fetched; trying again. {error}")
            else:
                self._edition, self._send_at = self._edition + 1, 0
            self._renewal, self._renew_at = None, now + (_RETRY_SECONDS if error else settings.renew_seconds)
        if not self._renewal and now >= self._renew_at:
            self._renewal = in_background(self._keyring.renew_all)
        if self._key and now >= self._send_at:
            message = seal(self._key, self._keyring.current(), self._edition)
            self._dashboard.upload(message_name(self._job.name, self._number), message)
            self._number, self._send_at = self._number + 1, now + min(settings.orphan_seconds / 6, 30)
