"""Workers as threads of this process. XGBoost's collective belongs to a thread, so they all-reduce for real."""

import math
import queue
import threading
import time
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any, cast

from ..storage.credentials import Keyring
from .calls import CallRunner, Failure
from .handles import Clock, Loss, WorkerHandle
from .sizing import Shape


class ThreadHandle:
    address, is_started, deadline = "127.0.0.1", True, math.inf

    def __init__(self, seat: int, keyring: Keyring, clock: Clock) -> None:
        self.seat, self._clock = seat, clock
        self.loss: Loss | None = None
        self.answered = self.advanced = clock.monotonic()
        self._runner, self._progress = CallRunner(keyring, self.address), 0
        self._calls: queue.SimpleQueue[tuple[bytes, Future[bytes | Failure]] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, daemon=True).start()  # one that is stuck must not keep the process

    def poll(self, is_urgent: bool = False) -> None:
        self.answered = self._clock.monotonic()
        if self._progress != self._runner.progress:
            self._progress, self.advanced = self._runner.progress, self.answered

    def send(self, call: Any, in_own_thread: bool = False) -> object:
        reply: Future[bytes | Failure] = Future()
        if in_own_thread:
            threading.Thread(target=lambda: reply.set_result(self._runner.run_on_any_thread(call)), daemon=True).start()
        else:
            self._calls.put((call, reply))
        return reply

    def fetch(self, ticket: Any) -> bytes | Failure | None:
        return None if self.loss else cast(bytes | Failure, ticket.result())

    def hang_up(self) -> None:
        self._runner.hang_up()

    def dismiss(self, loss: Loss) -> None:
        self.loss = self.loss or loss
        self._calls.put(None)

    def _serve(self) -> None:
        for call, reply in iter(self._calls.get, None):
            reply.set_result(self._runner.run(call))
        self._runner.leave_collective()


@dataclass
class ThreadRuntime:
    shape: Shape
    keyring: Keyring
    clock: Clock = time

    def start(self, seat: int) -> WorkerHandle:
        return ThreadHandle(seat, self.keyring, self.clock)

    def share(self, call: bytes) -> object:
        return call

    def unfinished(self, tickets: list[Any], seconds: float, until_first: bool = False) -> list[object]:
        return list(wait(tickets, seconds, FIRST_COMPLETED if until_first else ALL_COMPLETED).not_done)

    def release(self) -> None:
        """Threads hold nothing once they are dismissed."""
