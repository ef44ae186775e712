"""The driver's hold on one worker: starting it with the right packages, and knowing whether it lives."""

import time
from dataclasses import replace
from typing import Any

import ray

from ..channel.events import say
from ..channel.sealing import seal
from ..errors import SettingsError
from ..spec.jobs import TableJob
from ..storage.backends import is_shared
from ..workers.handles import Loss
from .actor import Pulse, Whereabouts, WorkerActor
from .packages import ActorOptions, Installed, Packages, install_failure
from .session import Session

_START_SECONDS = 10  # a process needs this long even where there is room at once
_MIN_PULSE_SECONDS, _MAX_PULSE_SECONDS = 1, 3  # each pulse costs the driver a call for every worker
_Actor: Any = ray.remote(WorkerActor)


class ActorHandle:
    def __init__(self, job: TableJob, session: Session, packages: Packages, seat: int, options: ActorOptions) -> None:
        """`options` say where Ray is to put it."""
        self._job, self._session, self._packages, self._options, self.seat = job, session, packages, options, seat
        if options.get("num_gpus"):
            self._packages = replace(packages, needs_cuda=True)
        self._actor = _Actor.options(**options).remote(packages.needs_ludwig)
        self.address = self._key = ""
        self.loss: Loss | None = None
        self.deadline = time.monotonic() + max(job.settings.wait_seconds, _START_SECONDS)
        self.answered = self.advanced = time.monotonic()
        self._progress = self._edition = 0
        self._pulse_seconds = min(max(job.settings.stall_seconds / 100, _MIN_PULSE_SECONDS), _MAX_PULSE_SECONDS)
        self._awaited = self._actor.describe.remote()

    @property
    def is_started(self) -> bool:
        return self._edition > 0

    def poll(self, is_urgent: bool = False) -> None:
        keyring = self._session.keyring
        if self.loss:
            return
        if self._awaited is None:
            is_behind = self._edition < keyring.edition
            if is_behind or is_urgent or time.monotonic() - self.answered > self._pulse_seconds:
                edition = keyring.edition
                self._awaited = self._actor.pulse.remote(seal(self._key, keyring.held, edition) if is_behind else None)
        elif ray.wait([self._awaited], timeout=0)[0]:
            awaited, self._awaited = self._awaited, None
            if (reply := self.fetch(awaited)) is not None:
                self._hear(reply)

    def send(self, call: object, in_own_thread: bool = False) -> object:
        return (self._actor.call_in_own_thread if in_own_thread else self._actor.call).remote(call)

    def fetch(self, ticket: Any) -> Any:
        try:
            return ray.get(ticket)
        except ray.exceptions.RuntimeEnvSetupError as error:
            raise install_failure(error) from error
        except ray.exceptions.RayTaskError:
            raise
        except ray.exceptions.RayError as error:
            if isinstance(error, ray.exceptions.OutOfMemoryError) or "running low on memory" in str(error):
                self.dismiss(Loss.OUT_OF_MEMORY)
            if getattr(error, "preempted", False):
                self.dismiss(Loss.PREEMPTED)
            self.dismiss(Loss.NODE_LOST if "node has died" in str(error) or "node was" in str(error) else Loss.DIED)
            return None

    def hang_up(self) -> None:
        self._actor.hang_up.remote()

    def dismiss(self, loss: Loss) -> None:
        self.loss = self.loss or loss
        ray.kill(self._actor)

    def _hear(self, reply: Whereabouts | str | Pulse) -> None:
        self.answered = time.monotonic()
        if isinstance(reply, Whereabouts):
            self._settle(*reply)
        elif isinstance(reply, str):
            self._key = reply
        else:
            if reply.progress != self._progress or reply.is_refused:
                self.advanced = self.answered
            self._progress, self._edition = reply.progress, reply.edition
            if reply.is_refused and reply.edition == self._session.keyring.edition:
                self._session.ask_for_credentials()

    def _settle(self, installed: Installed, node: str, address: str, host: str) -> None:
        for location in self._job.locations.values():
            if not is_shared(location) and host != self._job.host:
                raise SettingsError(
                    f"{location.url} is a path on {self._job.host}, but a worker runs on {host}. Give an s3:// URL."
                )
        self.address = address
        if environment := self._packages.for_worker(
            installed, address, node == ray.get_runtime_context().get_node_id()
        ):
            say(f"Giving the worker on {address} the driver's package versions")
            ray.kill(self._actor)
            self._actor = _Actor.options(**self._options, runtime_env=environment).remote(self._packages.needs_ludwig)
            self.deadline += environment["config"]["setup_timeout_seconds"]
        self._awaited = self._actor.public_key.remote(self._job.settings.orphan_seconds)
