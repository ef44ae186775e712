"""A job's workers as one: calls to all of them, with a deadline, and replacing those that are lost."""

import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import ray
from ray.util.placement_group import PlacementGroup, remove_placement_group

from ..channel.events import say, warn
from ..cluster.actor import Failure
from ..cluster.actor_handle import Member
from ..cluster.placement import seats
from ..errors import ClusterError, JobError, error_named
from ..spec.jobs import TableJob
from .context import Context
from .sizing import GB, PROCESS_BYTES, Shape

Result = TypeVar("Result")

_SHARED_BYTES = 100_000  # larger arguments go to the object store once, not once a worker
_UNWIND_SECONDS, _ROLL_SECONDS = 20, 3


class _DisruptedError(Exception):
    """Workers were lost, or lost one another."""


class Crew:
    """Workers keep their state across a recovery, so every method that they offer can be called again."""

    def __init__(self, job: TableJob, context: Context, placed: tuple[PlacementGroup, Shape], worker: str) -> None:
        self._job, self._context = job, context
        self._group, self.shape = placed
        self._creation = (
            *f"{__package__}.{worker}".rsplit(".", 1),
            job.model_copy(update={"inventories": {}}),
            self.shape.cpus,
        )
        self.members = [Member(job, context, options) for options in seats(self._group, self.shape, job.settings)]
        self.restarts = 0
        self.generation = 0  # rises whenever the members change
        self.needed_bytes = 0  # for the data, as far as is known
        self._is_collective = False
        self._longest_seconds = 0.0

    def __len__(self) -> int:
        return len(self.members)

    def __enter__(self) -> "Crew":
        return self

    def __exit__(self, *_: object) -> None:
        for member in self.members:
            member.dismiss("done")
        remove_placement_group(self._group)

    def persist(self, action: Callable[[], Result]) -> Result:
        """Run `action`, and again after each recovery, up to `max_restarts` in the job."""
        while True:
            try:
                self._muster()
                return action()
            except _DisruptedError as disruption:
                self._recover(str(disruption))

    def keep(self, count: int) -> None:
        for member in self.members[count:]:
            member.dismiss("done")
        self.members, self.generation = self.members[:count], self.generation + 1

    def all(self, method: str, *arguments: Any, is_collective: bool = False) -> Iterator[Any]:
        """Call every worker alike. Results are fetched one at a time, in rank order."""
        packed: Any = pickle.dumps(arguments)
        packed = ray.put(packed) if len(packed) > _SHARED_BYTES else packed
        return self._call(dict.fromkeys(self.members, packed), method, is_collective)

    def each(self, method: str, arguments: Sequence[tuple[Any, ...]], is_collective: bool = False) -> Iterator[Any]:
        """Call the first workers, each with its own arguments."""
        return self._call(dict(zip(self.members, map(pickle.dumps, arguments), strict=False)), method, is_collective)

    def _call(self, arguments: dict[Member, Any], method: str, is_collective: bool) -> Iterator[Any]:
        self._is_collective, started = is_collective, time.monotonic()
        calls = {member.actor.call.remote(method, packed): member for member, packed in arguments.items()}
        for member in arguments:
            member.advanced = member.answered = started
        pending, broken = list(calls), ""
        while pending:
            done, pending = ray.wait(pending, num_returns=len(pending), timeout=0.2, fetch_local=False)
            for call in done:
                broken = self._judge(calls[call], calls[call].fetch(call)) or broken
            self.watch([calls[call] for call in pending])
        if broken:
            self._call_the_roll(60)  # peers notice a death before Ray does
            self.watch()
            raise _DisruptedError(f"the workers lost touch ({broken})")
        if is_collective:
            self._longest_seconds = max(self._longest_seconds, time.monotonic() - started)
        return (self._result(member, call) for call, member in calls.items())

    def _result(self, member: Member, call: Any) -> Any:
        reply = member.fetch(call)
        self.watch()
        return pickle.loads(reply)

    def _judge(self, member: Member, reply: Any) -> str:
        """Raise a failure that no retry can mend; return one that may be a dead peer's doing."""
        if not isinstance(reply, Failure):
            return ""
        if reply.kind == "collective":
            return reply.message
        if reply.kind == "memory":
            raise JobError(f"The worker on {member.address} ran out of memory. {self._memory_advice()}")
        raise error_named(reply.kind)(reply.message)

    def watch(self, busy: Sequence[Member] = ()) -> None:
        """Feel every pulse. The `busy` must also be getting on."""
        limit, now = self._job.settings.stall_seconds, time.monotonic()
        for member in self.members:
            member.poll()
        # One that does not answer holds up the others, so it alone is blamed if there is one.
        stalled = [member for member in busy if now - member.answered > limit]
        for member in stalled or [member for member in busy if now - member.advanced > limit + 2]:
            member.dismiss(f"made no progress for {limit:g} s")
        if lost := [f"worker {rank} {member.loss}" for rank, member in enumerate(self.members) if member.loss]:
            raise _DisruptedError(", ".join(lost))

    def _call_the_roll(self, seconds: float) -> None:
        """Wait until each worker has answered or is known to be lost."""
        since = time.monotonic()
        while time.monotonic() < since + seconds and (
            silent := [m for m in self.members if m.is_started and not m.loss and m.answered < since + 0.05]
        ):
            for member in silent:
                member.poll(is_urgent=True)
            time.sleep(0.01)

    def _recover(self, cause: str) -> None:
        for member in self.members:
            if member.is_out_of_memory:
                raise JobError(
                    f"The worker on {member.address} ran out of memory, and Ray ended it. {self._memory_advice()}"
                )
        settings = self._job.settings
        if self.restarts >= settings.max_restarts:
            hint = (
                f"If it ran out of memory: {self._memory_advice()}"
                if "died" in cause
                else f"Or raise {settings.title('stall_seconds')}."
            )
            raise JobError(
                f"Gave up after {self.restarts} restart(s): {cause}. Raise {settings.title('max_restarts')} if nodes "
                f"come and go. {hint}"
            )
        self.restarts += 1
        self.generation += 1
        warn(f"Restart {self.restarts} of at most {settings.max_restarts}: {cause}")
        if self._is_collective:
            # A peer that vanished without closing its sockets leaves the survivors waiting for it.
            calls = {
                m.actor.call.remote("rest", pickle.dumps(())): m for m in self.members if m.is_created and not m.loss
            }
            grace = min(_UNWIND_SECONDS + 2 * self._longest_seconds, settings.stall_seconds)
            for call in ray.wait(list(calls), num_returns=len(calls), timeout=grace)[1] if calls else []:
                calls[call].dismiss("stayed stuck")
        self._is_collective = False
        self._call_the_roll(_ROLL_SECONDS)  # those lost together cost one restart
        self.members = [
            Member(self._job, self._context, member.options) if member.loss else member for member in self.members
        ]

    def _muster(self) -> None:
        """Wait for new members, and do without those that find no place."""
        while starting := [member for member in self.members if not member.is_started]:
            self.watch()
            if late := [member for member in starting if time.monotonic() > member.deadline]:
                for member in late:
                    member.dismiss("found no place")
                self.members = [member for member in self.members if member not in late]
                self.generation += 1
                waited = f"within {self._job.settings.wait_seconds:g} s"
                if not self.members:
                    raise ClusterError(
                        f"No worker could be started {waited}. Add nodes, or raise "
                        f"{self._job.settings.title('wait_seconds')}."
                    )
                say(f"{len(late)} worker(s) could not be placed {waited}; the other {len(self)} take over all the rows")
            time.sleep(0.01)
        if fresh := [member for member in self.members if not member.is_created]:
            self._call(dict.fromkeys(fresh, pickle.dumps(self._creation)), "create", False)
            for member in fresh:
                member.is_created = True

    def _memory_advice(self) -> str:
        each = PROCESS_BYTES + self.needed_bytes / len(self)
        return (
            f"The data needs about {each * len(self) / GB:.1f} GB, or {each / GB:.1f} GB on each of {len(self)} "
            "worker(s). "
            "Use more workers on more nodes, larger nodes, or fewer columns."
        )
