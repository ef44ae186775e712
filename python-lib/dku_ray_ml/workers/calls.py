"""A call as it arrives at a worker. An actor imports this before it has any package but Ray."""

import pickle
import re
import traceback
from enum import Enum
from typing import Any, NamedTuple

from ..errors import ClusterError, DataError, JobError, RayMlError, StorageError

_OUT_OF_MEMORY = ("bad_alloc", "bad_malloc", "Cannot allocate memory", "out of memory")
_GPU_IS_FULL = re.compile(r"Memory allocation error on worker|cudaErrorMemoryAllocation|(?i:cuda.*out of memory)")
_OF_THE_DATA = re.compile(r"(?i)\blabels?\b|relevance degree|base_score|contains `inf`|weights must")


class Fault(Enum):
    FINAL = "no retry can mend it"
    MEMORY = "the worker ran out of memory"
    COLLECTIVE = "a peer did not answer, and may be dead"


class Failure(NamedTuple):
    """An exception, as text: Ray would wrap it in its own traceback."""

    fault: Fault
    message: str
    error: type[RayMlError] = JobError


class CallRunner:
    """Runs a worker's pickled calls."""

    def __init__(self, keyring: object, address: str) -> None:
        self._keyring, self._address = keyring, address
        self._worker: Any = None
        self.progress = 0

    def run(self, call: bytes) -> bytes | Failure:
        """Always on the same thread, since XGBoost's collective belongs to the thread that joined it."""
        if isinstance(reply := self.run_on_any_thread(call), Failure):
            self.leave_collective()  # or its peers would wait for it
        return reply

    def run_on_any_thread(self, call: bytes) -> bytes | Failure:
        """For a step that waits for no other worker.

        The first call makes the worker. Plain pickles spare us Ray's Arrow serializers, which lag behind pyarrow.
        """
        self._heartbeat()
        try:
            step, arguments, keywords = pickle.loads(call)
            if self._worker is None:
                self._worker = step(*arguments, keyring=self._keyring, address=self._address, heartbeat=self._heartbeat)
                return pickle.dumps(None)
            return pickle.dumps(step(self._worker, *arguments, **keywords), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            return failure_of(error, self._address)

    def leave_collective(self) -> None:
        if self._worker:
            self._worker.leave_collective()

    def hang_up(self) -> None:
        """From any thread."""
        if self._worker:
            self._worker.peers.hang_up()

    def _heartbeat(self) -> None:
        self.progress += 1


def failure_of(error: Exception, address: str) -> Failure:
    text = plain_message(error)
    if isinstance(error, RayMlError):
        return Failure(Fault.FINAL, str(error), type(error))
    if _GPU_IS_FULL.search(text):
        remedy = "Train on more GPUs, with a worker for each, or on larger ones, or with a lower max_bin."
        return Failure(Fault.FINAL, f"The GPU of {address} ran out of memory: {text}. {remedy}", ClusterError)
    if "Failed to load NCCL" in text:
        remedy = "Install nvidia-nccl-cu12 or nvidia-nccl-cu13, whichever matches XGBoost's CUDA, on the GPU nodes."
        return Failure(Fault.FINAL, f"XGBoost on {address} cannot load NCCL: {text[:400]}. {remedy}", ClusterError)
    if isinstance(error, MemoryError) or any(sign in text for sign in _OUT_OF_MEMORY):
        return Failure(Fault.MEMORY, text)
    if "No space left on device" in text or "Disk quota exceeded" in text:
        return Failure(Fault.FINAL, f"The disk of {address} is full ({text}). Make room in its TMPDIR.", StorageError)
    if type(error).__module__ == "torch.distributed" or "gloo/transport" in text:
        return Failure(Fault.COLLECTIVE, text[:300])
    if type(error).__name__ == "XGBoostError":
        if "collective/" in str(error):
            # NCCL fails in the same way when a peer dies, so the pool first looks for one.
            return Failure(
                Fault.COLLECTIVE, f"NCCL failed: {text[:300]}" if "nccl" in str(error).lower() else text[:300]
            )
        if re.search("(?i)cuda|nccl", text):
            return Failure(Fault.FINAL, f"The GPU of {address} failed: {text}. Check its driver.", ClusterError)
        if _OF_THE_DATA.search(text):
            message = f"XGBoost refused the data: {text}. Check the target against the chosen loss."
            return Failure(Fault.FINAL, message, DataError)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{frame.filename.rpartition('/')[2]}:{frame.lineno}"
    return Failure(
        Fault.FINAL, f"A worker failed unexpectedly with {type(error).__name__}: {text} ({where}). Please report this."
    )


def plain_message(error: BaseException) -> str:
    """An XGBoost error without its time, source line and stack."""
    text = re.sub(r"\[\d\d:\d\d:\d\d\] \S+:\d+: ", "", str(error).split("Stack trace:")[0])
    return " ".join(text.split()).rstrip(".")
