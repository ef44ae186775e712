"""The actor that a worker lives in. It starts on any node that has Ray, and answers while the worker is busy."""

import asyncio
import pickle
import socket
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from typing import Any, NamedTuple

import ray

from ..errors import RayMlError
from .packages import Installed, installed, shun_optional_imports


class Failure(NamedTuple):
    """An exception, as text: Ray would wrap it in its own traceback."""

    kind: str  # one of our error classes, "memory" or "collective"
    message: str


class Pulse(NamedTuple):
    progress: int
    is_refused: bool
    edition: int


class Host:
    def __init__(self) -> None:
        shun_optional_imports()
        self._thread = ThreadPoolExecutor(1)  # XGBoost's collective belongs to the thread that joined it
        self._progress = 0
        self._worker: Any = None
        self._recipient: Any = None

    async def describe(self) -> tuple[Installed, str, str, str]:
        return (
            installed(),
            ray.get_runtime_context().get_node_id(),
            ray.util.get_node_ip_address(),
            socket.gethostname(),
        )

    async def public_key(self, wait_seconds: float) -> str:
        from ..channel.sealing import Recipient

        self._recipient = Recipient(wait_seconds)
        return str(self._recipient.public_key)

    async def pulse(self, message: bytes | None) -> Pulse:
        """Take in sealed credentials, if any, and say how the worker fares."""
        if message:
            self._recipient.receive(message)
        keyring = self._recipient.keyring
        return Pulse(self._progress, keyring.waiting > 0, keyring.edition)

    async def call(self, method: str, arguments: bytes) -> bytes | Failure:
        """Run a worker's method. Plain pickles spare us Ray's Arrow serializers, which lag behind pyarrow."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, self._run, method, arguments)

    def _run(self, method: str, arguments: bytes) -> bytes | Failure:
        self._tick()
        try:
            if method == "create":
                module, name, *rest = pickle.loads(arguments)
                self._worker = getattr(import_module(module), name)(*rest, self._recipient.keyring, self._tick)
                return pickle.dumps(None)
            return pickle.dumps(getattr(self._worker, method)(*pickle.loads(arguments)), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            if self._worker:
                self._worker.rest()  # or its peers would wait for it
            return _failure(error)

    def _tick(self) -> None:
        self._progress += 1


def _failure(error: Exception) -> Failure:
    text = str(error)
    if isinstance(error, RayMlError):
        return Failure(type(error).__name__, text)
    if isinstance(error, MemoryError) or any(
        sign in text for sign in ("bad_alloc", "bad_malloc", "Cannot allocate memory", "out of memory")
    ):
        return Failure("memory", text)
    if type(error).__name__ == "XGBoostError":
        from ..training.parameters import plain_message

        if "collective/" in text:
            return Failure("collective", plain_message(error)[:300])
        return Failure(
            "DataError", f"XGBoost refused the data: {plain_message(error)}. Check the target against the chosen loss."
        )
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Failure(
        "JobError",
        f"A worker failed unexpectedly with {type(error).__name__}: {text} "
        f"({place.filename.rpartition('/')[2]}:{place.lineno}). Please report this.",
    )
