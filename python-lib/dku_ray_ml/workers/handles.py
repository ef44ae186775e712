"""What a pool needs of the place where its workers run: Ray's actors, or threads of this process."""

from enum import Enum
from typing import Protocol

from .calls import Failure
from .sizing import Shape


class Loss(Enum):
    """Why a worker is gone, in the words of the log."""

    DIED = "died"
    OUT_OF_MEMORY = "ran out of memory"
    NODE_LOST = "lost its node"
    PREEMPTED = "had its node taken back"
    STALLED = "made no progress for {seconds:g} s"
    STUCK = "stayed stuck"
    UNPLACED = "found no place"
    DONE = "is done"


class Clock(Protocol):
    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class WorkerHandle(Protocol):
    seat: int
    address: str
    loss: Loss | None
    deadline: float  # for starting
    answered: float  # when it last answered a pulse
    advanced: float  # when a pulse last showed progress

    @property
    def is_started(self) -> bool: ...

    def poll(self, is_urgent: bool = False) -> None:
        """Take the next step in starting the worker, or feel its pulse. Never blocks."""

    def send(self, call: object, in_own_thread: bool = False) -> object:
        """Start a call that `Runtime.share` has prepared, and return a ticket for its reply.

        Calls run one after another on the worker's main thread, except those that get their own.
        """

    def fetch(self, ticket: object) -> bytes | Failure | None:
        """The reply to a finished call; None if the worker is gone."""

    def hang_up(self) -> None:
        """Have it end its connections to its peers, even in the middle of a call."""

    def dismiss(self, loss: Loss) -> None: ...


class Runtime(Protocol):
    shape: Shape
    clock: Clock

    def start(self, seat: int) -> WorkerHandle:
        """A new worker in one of the shape's seats."""

    def share(self, call: bytes) -> object:
        """The call in a form that can be sent to many workers."""

    def unfinished(self, tickets: list[object], seconds: float, until_first: bool = False) -> list[object]:
        """Those that are left after waiting for all, or for the first, for at most `seconds`."""

    def release(self) -> None: ...
