"""The script's hold on one worker: starting it with the right packages, and knowing whether it lives."""

import time
from typing import Any

import ray

from ..channel.events import say
from ..channel.sealing import seal
from ..errors import SettingsError
from ..spec.jobs import TableJob
from ..workers.context import Context
from .actor import Host
from .packages import INSTALL_SECONDS, install_failure

_START_SECONDS = 10  # a process needs this long even where there is room at once
_PULSE_SECONDS = 1
_Actor: Any = ray.remote(Host)


class Member:
    def __init__(self, job: TableJob, context: Context, options: dict[str, Any]) -> None:
        """`options` say where Ray is to put it."""
        self._job, self._context, self.options = job, context, options
        self.actor = _Actor.options(**self.options).remote()
        self.address = self._key = ""
        self.loss = ""  # why it is gone
        self.is_out_of_memory = self.is_created = False
        self.deadline = time.monotonic() + max(job.settings.wait_seconds, _START_SECONDS)
        self.answered = self.advanced = time.monotonic()
        self._progress = self._edition = 0
        self._awaited = self.actor.describe.remote()

    @property
    def is_started(self) -> bool:
        return self._edition > 0

    def poll(self, is_urgent: bool = False) -> None:
        """Take the next step in starting the worker, or feel its pulse. Never blocks."""
        keyring = self._context.session.keyring
        if self.loss:
            return
        if self._awaited is None:
            is_behind = self._edition < keyring.edition
            if is_behind or is_urgent or time.monotonic() - self.answered > _PULSE_SECONDS:
                edition = keyring.edition
                self._awaited = self.actor.pulse.remote(seal(self._key, keyring.held, edition) if is_behind else None)
        elif ray.wait([self._awaited], timeout=0)[0]:
            awaited, self._awaited = self._awaited, None
            if (reply := self.fetch(awaited)) is not None:
                self._hear(reply)

    def fetch(self, reference: Any) -> Any:
        """A finished call's result, or None if the worker is gone."""
        try:
            return ray.get(reference)
        except ray.exceptions.RuntimeEnvSetupError as error:
            raise install_failure(error) from None
        except ray.exceptions.RayTaskError:
            raise
        except ray.exceptions.RayError as error:
            self.is_out_of_memory = isinstance(
                error, ray.exceptions.OutOfMemoryError
            ) or "running low on memory" in str(error)
            self.dismiss("lost its node" if "node has died" in str(error) or "node was" in str(error) else "died")
            return None

    def dismiss(self, loss: str) -> None:
        self.loss = self.loss or loss
        ray.kill(self.actor)

    def _hear(self, reply: Any) -> None:
        self.answered = time.monotonic()
        if not self.address:
            self._settle(*reply)
        elif not self._key:
            self._key = reply
        else:
            if reply.progress != self._progress or reply.is_refused:
                self.advanced = self.answered
            self._progress, self._edition = reply.progress, reply.edition
            if reply.is_refused and reply.edition == self._context.session.keyring.edition:
                self._context.session.ask_for_credentials()

    def _settle(self, installed: Any, node: str, address: str, host: str) -> None:
        for location in self._job.locations.values():
            if not location.is_s3 and host != self._job.host:
                raise SettingsError(
                    f"{location.url} is a path on {self._job.host}, but a worker runs on {host}. Give an s3:// URL."
                )
        self.address = address
        if environment := self._context.packages.for_worker(
            installed, address, node == ray.get_runtime_context().get_node_id()
        ):
            say(f"Giving the worker on {address} the script's package versions")
            ray.kill(self.actor)
            self.actor = _Actor.options(**self.options, runtime_env=environment).remote()
            self.deadline += INSTALL_SECONDS
        self._awaited = self.actor.public_key.remote(self._job.settings.orphan_seconds)
