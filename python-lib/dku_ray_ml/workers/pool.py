"""A job's workers as one: calls to all of them, with a deadline, and replacing those that are lost."""

import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from ..channel.events import say, warn
from ..errors import ClusterError, JobError
from ..spec.jobs import TableJob
from .calls import Failure, Fault
from .connections import Endpoint, unreachable
from .handles import Loss, Runtime, WorkerHandle
from .sizing import GB, PROCESS_BYTES
from .worker import Worker

Result = TypeVar("Result")
Own = TypeVar("Own")
Rest = ParamSpec("Rest")

_UNWIND_SECONDS, _CHECK_SECONDS, _JOIN_SECONDS = 20, 3, 60


class _DisruptedError(Exception):
    """Workers were lost, or lost one another."""


class Started(NamedTuple):
    """A call that `WorkerPool.start` has sent."""

    worker: WorkerHandle
    ticket: object


class WorkerPool:
    """A step is a function of a `Worker`. Survivors of a loss keep their state, so every step can be repeated."""

    def __init__(self, job: TableJob, runtime: Runtime) -> None:
        self._settings, self._runtime, self._clock, self.shape = job.settings, runtime, runtime.clock, runtime.shape
        sources = {name: source.without_files() for name, source in job.tables.items()}
        self._creation = self._packed(Worker, sources, job.settings, self.shape.cpus)
        self._handles = [runtime.start(seat) for seat in range(self.shape.workers)]
        self._created: set[WorkerHandle] = set()
        self.restarts = 0
        self._fruitless = 0  # restarts since the work last advanced
        self.generation = 0  # rises whenever the workers change
        self._checked_generation = self._joined_generation = -1
        self.needed_bytes = 0  # for the data, as far as is known
        self._is_collective = False
        self._longest_seconds = 0.0

    def __len__(self) -> int:
        return len(self._handles)

    def __iter__(self) -> Iterator[WorkerHandle]:
        return iter(self._handles)

    def __enter__(self) -> "WorkerPool":
        return self

    def __exit__(self, *_: object) -> None:
        self.keep(0)
        self._runtime.release()

    def with_recovery(self, action: Callable[[], Result]) -> Result:
        """Run `action`, and again after each recovery, up to `max_restarts` in a row. All calls go within one."""
        while True:
            try:
                self._start_workers()
                return action()
            except _DisruptedError as disruption:
                self._recover(str(disruption))

    def note_advance(self) -> None:
        """Work was done that no later loss undoes, so the restarts before it no longer count."""
        self._fruitless = 0

    def keep(self, count: int) -> None:
        for handle in self._handles[count:]:
            handle.dismiss(Loss.DONE)
        self._handles, self.generation = self._handles[:count], self.generation + 1

    def all(
        self, step: Callable[Concatenate[Worker, Rest], Result], /, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> Iterator[Result]:
        """Call every worker alike. Results are fetched one at a time, in rank order."""
        return self._call(dict.fromkeys(self._handles, self._packed(step, *args, **kwargs)))

    def collective(
        self, step: Callable[Concatenate[Worker, Rest], Result], /, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> Iterator[Result]:
        """As `all`, for a step in which the workers may wait for one another."""
        return self._call(dict.fromkeys(self._handles, self._packed(step, *args, **kwargs)), is_collective=True)

    def first(
        self, step: Callable[Concatenate[Worker, Rest], Result], /, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> Result:
        return cast(Result, next(self._call({self._handles[0]: self._packed(step, *args, **kwargs)})))

    def each(
        self,
        step: Callable[Concatenate[Worker, Own, Rest], Result],
        own: Sequence[Own],
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Iterator[Result]:
        """Call the first workers, each with its `own` first argument. If connected, they may wait for one another."""
        calls = [self._packed(step, one, *args, **kwargs) for one in own]
        return self._call(dict(zip(self._handles, calls, strict=False)), is_collective=self._is_collective)

    def start(
        self,
        worker: WorkerHandle,
        step: Callable[Concatenate[Worker, Rest], object],
        /,
        *args: Rest.args,
        **kwargs: Rest.kwargs,
    ) -> Started:
        """Call one worker without waiting. The step gets a thread of its own there, outside the collective."""
        worker.advanced = worker.answered = self._clock.monotonic()
        return Started(worker, worker.send(self._packed(step, *args, **kwargs), in_own_thread=True))

    def wait_for_any(self, calls: Sequence[Started]) -> dict[Started, Any]:
        """The results of those that have finished: at least one."""
        self._is_collective, tickets = False, [call.ticket for call in calls]
        while len(pending := self._runtime.unfinished(tickets, 0.2, until_first=True)) == len(tickets):
            self.watch([call.worker for call in calls])
        finished = [call for call in calls if call.ticket not in pending]
        for worker, ticket in finished:
            if message := self._check_reply(worker, worker.fetch(ticket)):
                raise JobError(f"A worker failed unexpectedly: {message}. Please report this.")
        self.watch()
        return {call: self._result(*call) for call in finished}

    def check_connections(self) -> None:
        """Raise unless the workers' hosts reach one another. XGBoost would wait for its whole timeout."""
        if self._checked_generation == self.generation or len({handle.address for handle in self._handles}) == 1:
            return
        by_host = dict(self.all(_listen))
        blocked = [
            (handle, found[0])
            for handle, found in zip(self._handles, self.all(_reach, list(by_host.items())), strict=True)
            if found
        ]
        self.all(_stop_listening)  # a host that was lost, and so could not be reached, is noticed here
        for handle, ((host, port), cause) in blocked:
            raise ClusterError(
                f"The worker on {handle.address} cannot connect to the one on {host}, port {port}: {cause.lower()}.",
                "XGBoost needs more than Ray's ports: have the firewall, security group or network policy allow all "
                "TCP between the worker nodes.",
            )
        self._checked_generation = self.generation

    def connect(self) -> None:
        """Bring the workers into one collective, unless they are all still in the last one."""
        if self._joined_generation == self.generation and all(self.collective(_is_joined)):
            return
        self.check_connections()
        size, seconds = len(self), 2 * self._settings.stall_seconds + 10
        tracker = self.first(Worker.open_tracker, size) if size > 1 else {}
        calls = [self._packed(Worker.join_collective, rank, size, tracker, seconds) for rank in range(size)]
        self._call(dict(zip(self._handles, calls, strict=True)), is_collective=True, seconds=_JOIN_SECONDS + size)
        self._joined_generation = self.generation

    def watch(self, busy: Sequence[WorkerHandle] = ()) -> None:
        """Feel every pulse. The `busy` must also be getting on."""
        limit, now = self._settings.stall_seconds, self._clock.monotonic()
        for handle in self._handles:
            handle.poll()
        # One that does not answer holds up the others, so it alone is blamed if there is one.
        stalled = [handle for handle in busy if now - handle.answered > limit]
        for handle in stalled or [handle for handle in busy if now - handle.advanced > limit + 2]:
            handle.dismiss(Loss.STALLED)
        losses = [(rank, handle.loss) for rank, handle in enumerate(self._handles) if handle.loss]
        if losses:
            raise _DisruptedError(", ".join(f"worker {n} {loss.value.format(seconds=limit)}" for n, loss in losses))

    def _packed(self, step: object, /, *args: object, **kwargs: object) -> object:
        return self._runtime.share(pickle.dumps((step, args, kwargs)))

    def _call(
        self, calls: dict[WorkerHandle, object], is_collective: bool = False, seconds: float = math.inf
    ) -> Iterator[Any]:
        self._is_collective, started = is_collective, self._clock.monotonic()
        tickets = {handle.send(call): handle for handle, call in calls.items()}
        for handle in calls:
            handle.advanced = handle.answered = started
        pending, broken = list(tickets), ""
        while pending:
            waited, pending = pending, self._runtime.unfinished(pending, 0.2)
            for ticket in set(waited).difference(pending):
                broken = self._check_reply(tickets[ticket], tickets[ticket].fetch(ticket)) or broken
            self.watch([tickets[ticket] for ticket in pending])
            if pending and self._clock.monotonic() > started + seconds:
                raise _DisruptedError(f"the workers did not meet within {seconds:g} s")
        if broken:
            self._check_alive(60)  # peers notice a death before Ray does
            self.watch()
            raise _DisruptedError(f"the workers lost touch ({broken})")
        if is_collective:
            self._longest_seconds = max(self._longest_seconds, self._clock.monotonic() - started)
        return (self._result(handle, ticket) for ticket, handle in tickets.items())

    def _result(self, handle: WorkerHandle, ticket: object) -> Any:
        if (reply := handle.fetch(ticket)) is None:
            self.watch()  # raises, since the worker is lost
        assert isinstance(reply, bytes)
        return pickle.loads(reply)

    def _check_reply(self, handle: WorkerHandle, reply: bytes | Failure | None) -> str:
        """Raise a failure that no retry can mend; return one that may be a dead peer's doing."""
        if not isinstance(reply, Failure):
            return ""
        self._joined_generation = -1  # its peers may be left waiting in the middle of a step
        if reply.fault is Fault.MEMORY:
            raise JobError(f"The worker on {handle.address} ran out of memory. {self._memory_advice()}")
        if reply.fault is Fault.FINAL:
            raise reply.error(reply.message)
        return reply.message

    def _check_alive(self, seconds: float) -> None:
        """Wait until each worker has answered or is known to be lost."""
        since = self._clock.monotonic()
        while self._clock.monotonic() < since + seconds and (
            silent := [h for h in self._handles if h.is_started and not h.loss and h.answered < since + 0.05]
        ):
            for handle in silent:
                handle.poll(is_urgent=True)
            self._clock.sleep(0.01)

    def _recover(self, cause: str) -> None:
        settings, losses = self._settings, {handle.loss: handle for handle in self._handles}
        if starved := losses.get(Loss.OUT_OF_MEMORY):
            raise JobError(
                f"The worker on {starved.address} ran out of memory, and Ray ended it. {self._memory_advice()}"
            )
        is_preempted = losses.keys() - {None} == {Loss.PREEMPTED}
        if self._fruitless >= settings.max_restarts and not is_preempted:
            hint = "Or allow all TCP between the worker nodes."
            if Loss.DIED in losses:
                hint = f"If it ran out of memory: {self._memory_advice()}"
            elif any(losses):
                hint = f"Or raise {settings.title('stall_seconds')}."
            elif "NCCL" in cause:
                hint = (
                    "No worker was lost, so check NCCL itself: set NCCL_SOCKET_IFNAME to the nodes' network interface, "
                    "give containers enough shared memory, and use whole GPUs, as it does not work across MIG parts."
                )
            raise JobError(
                f"Gave up after {self._fruitless} restart(s): {cause}. Raise {settings.title('max_restarts')} if nodes "
                f"come and go. {hint}"
            )
        self.restarts += 1
        self.generation += 1
        self._fruitless += not is_preempted
        count = "that is not counted" if is_preempted else f"{self._fruitless} of at most {settings.max_restarts}"
        warn(f"Restart {count}: {cause}")
        if self._is_collective:
            self._leave_collective()
        self._is_collective = False
        self._check_alive(_CHECK_SECONDS)  # those lost together cost one restart
        self._handles = [self._runtime.start(handle.seat) if handle.loss else handle for handle in self._handles]

    def _leave_collective(self) -> None:
        """Survivors may still be waiting for a peer that vanished. One that cannot be woken is replaced."""
        leave = self._packed(Worker.leave_collective)
        tickets = {h.send(leave): h for h in self._handles if h in self._created and not h.loss}
        pending = list(tickets)
        for _second in range(math.ceil(min(_UNWIND_SECONDS + 2 * self._longest_seconds, self._settings.stall_seconds))):
            if not pending:
                break
            for ticket in (pending := self._runtime.unfinished(pending, 1)):
                tickets[ticket].hang_up()  # again each time, as leaving opens a connection too
        for ticket in pending:
            tickets[ticket].dismiss(Loss.STUCK)

    def _start_workers(self) -> None:
        """Wait for new workers, and do without those that find no place."""
        while starting := [handle for handle in self._handles if not handle.is_started]:
            self.watch()
            if late := [handle for handle in starting if self._clock.monotonic() > handle.deadline]:
                for handle in late:
                    handle.dismiss(Loss.UNPLACED)
                self._handles = [handle for handle in self._handles if handle not in late]
                self.generation += 1
                waited = f"within {self._settings.wait_seconds:g} s"
                if not self._handles:
                    raise ClusterError(
                        f"No worker could be started {waited}. Add nodes, or raise "
                        f"{self._settings.title('wait_seconds')}."
                    )
                say(f"{len(late)} worker(s) could not be placed {waited}; the other {len(self)} take over all the rows")
            self._clock.sleep(0.025)
        if fresh := [handle for handle in self._handles if handle not in self._created]:
            try:
                self._call(dict.fromkeys(fresh, self._creation))
            finally:  # a survivor was sent its first call all the same
                self._created.update(fresh)

    def _memory_advice(self) -> str:
        each = PROCESS_BYTES + self.needed_bytes / len(self)
        return (
            f"The data needs about {each * len(self) / GB:.1f} GB, or {each / GB:.1f} GB on each of {len(self)} "
            "worker(s). Use more workers on more nodes, larger nodes, or fewer columns."
        )


def _is_joined(worker: Worker) -> bool:
    return worker.peers.is_joined or worker.peers.size == 1


def _listen(worker: Worker) -> Endpoint:
    return worker.peers.listen()


def _reach(worker: Worker, endpoints: list[Endpoint]) -> list[tuple[Endpoint, str]]:
    return unreachable(endpoints)


def _stop_listening(worker: Worker) -> None:
    worker.peers.stop_listening()
