"""The actor that a worker lives in. It starts on any node that has Ray, and answers while the worker is busy."""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import NamedTuple

import ray

from ..imports import block_optional_imports, gc_paused
from ..workers.calls import CallRunner, Failure
from .packages import Installed, installed


class Whereabouts(NamedTuple):
    installed: Installed
    node: str
    address: str
    host: str


class Pulse(NamedTuple):
    progress: int
    is_refused: bool
    edition: int


class WorkerActor:
    def __init__(self, needs_ludwig: bool) -> None:
        if not needs_ludwig:
            block_optional_imports()
        self._thread, self._address = ThreadPoolExecutor(1), ray.util.get_node_ip_address()
        self._more_threads = ThreadPoolExecutor(os.cpu_count())  # the driver sends at most one such call for each CPU
        self._is_new = True

    async def describe(self) -> Whereabouts:
        return Whereabouts(installed(), ray.get_runtime_context().get_node_id(), self._address, socket.gethostname())

    async def public_key(self, wait_seconds: float) -> str:
        from ..channel.sealing import Recipient

        self._recipient = Recipient(wait_seconds)
        self._runner = CallRunner(self._recipient.keyring, self._address)
        return self._recipient.public_key

    async def pulse(self, message: bytes | None) -> Pulse:
        """Take in sealed credentials, if any, and say how the worker fares."""
        if message:
            self._recipient.receive(message)
        keyring = self._recipient.keyring
        return Pulse(self._runner.progress, keyring.waiting > 0, keyring.edition)

    async def hang_up(self) -> None:
        self._runner.hang_up()

    async def call(self, call: bytes) -> bytes | Failure:
        with gc_paused() if self._is_new else nullcontext():  # the first call imports the worker's packages
            self._is_new = False
            return await asyncio.get_running_loop().run_in_executor(self._thread, self._runner.run, call)

    async def call_in_own_thread(self, call: bytes) -> bytes | Failure:
        return await asyncio.get_running_loop().run_in_executor(
            self._more_threads, self._runner.run_on_any_thread, call
        )
