"""A job's tie to its submitter: it takes in credentials, and stops when told to, orphaned or out of time."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..channel.events import emit
from ..channel.sealing import Recipient
from ..errors import JobError
from ..spec.jobs import Job
from .ray_internals import take_message


class Session:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._recipient = Recipient(job.settings.orphan_seconds)
        self.keyring = self._recipient.keyring
        self.started = self._heard = time.monotonic()
        self._reason = ""
        self._is_stoppable = True
        self._asked = (0, 0.0)
        emit({"event": "key", "key": self._recipient.public_key})

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Wait for the submitter, then run the block. A stop reaches it as `KeyboardInterrupt`."""
        signal.signal(signal.SIGTERM, self._interrupt)
        threading.Thread(target=self._listen, daemon=True).start()
        try:
            while not self.keyring.edition:
                time.sleep(0.01)
            yield
        except KeyboardInterrupt as error:
            raise JobError(self._reason or "The job was stopped.") from error
        finally:
            self.commit()

    def commit(self) -> None:
        """From here on the job runs to its end, so that it cannot both publish a result and fail."""
        self._is_stoppable = False

    def ask_for_credentials(self) -> None:
        edition, at = self._asked
        if edition != self.keyring.edition or time.monotonic() - at > 10:
            self._asked = self.keyring.edition, time.monotonic()
            emit({"event": "refused", "text": "S3 refused the credentials; asking for new ones"})

    def _interrupt(self, *_: object) -> None:
        if self._is_stoppable:
            self._is_stoppable = False
            self.keyring.hurry()
            raise KeyboardInterrupt  # the one exception that Ray's blocking calls let through

    def _listen(self) -> None:
        number, settings = 0, self._job.settings
        while not self._reason:
            with suppress(Exception):  # while Ray's store is away, the silence limit still holds
                while (message := take_message(self._job.name, number)) is not None:
                    number += 1
                    if self._recipient.receive(message):
                        self._heard = time.monotonic()
            if self.keyring.waiting:
                self.ask_for_credentials()
            now = time.monotonic()
            if now - self._heard > settings.orphan_seconds:
                self._reason = (
                    f"The job stopped itself, as its submitter was silent for {settings.orphan_seconds:g} s "
                    "(orphan_seconds)."
                )
            elif now - self.started > self._job.time_limit_seconds:
                self._reason = self._job.timeout_message
            time.sleep(0.5 if self.keyring.edition else 0.02)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
