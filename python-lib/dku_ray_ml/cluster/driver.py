"""The job's own process, and its workers as Ray's actors."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import ray
from ray.util.placement_group import PlacementGroup, remove_placement_group

from ..errors import ClusterError
from ..imports import gc_paused
from ..spec.jobs import TableJob
from ..workers.context import Context
from ..workers.handles import Clock, Runtime, WorkerHandle
from ..workers.in_process import ThreadRuntime
from ..workers.sizing import Demand, Shape
from .actor_handle import ActorHandle
from .packages import ActorOptions, Packages
from .placement import reserve, seats, seats_on_each_node, shape_of_driver
from .session import Session

if TYPE_CHECKING:
    from ..workers.pool import WorkerPool

_SHARED_BYTES = 100_000  # a larger call goes to the object store once, not once a worker


@dataclass
class Driver:
    """What a kind of job is given to run with."""

    context: Context
    session: Session
    packages: Packages
    needs_ludwig: bool = False

    def with_ludwig(self) -> "Driver":
        """One whose workers have Ludwig."""
        return replace(self, needs_ludwig=True)

    def start_workers(
        self, job: TableJob, demand: Demand, adapt: Callable[[Shape], Shape] = lambda s: s
    ) -> "WorkerPool":
        if self.needs_ludwig:
            check_can_run_ludwig(sys.version_info[:2], job.in_driver)
        if job.in_driver:
            return _pool(job, ThreadRuntime(shape_of_driver(job), self.session.keyring))
        group, shape = reserve(job, demand, adapt)
        return _pool(job, _RayRuntime(job, self, shape, seats(group, shape, job.settings), group))

    def start_on_each_node(self, job: TableJob) -> "WorkerPool":
        """Workers that hold no CPU, so that a busy cluster has room for them."""
        options = seats_on_each_node(job)
        return _pool(job, _RayRuntime(job, self, Shape(len(options), 1, 0, 0), options, None))


def check_can_run_ludwig(python: tuple[int, int], in_driver: bool) -> None:
    if python < (3, 12):
        raise ClusterError(
            f"Ludwig needs Python 3.12 or later, but the cluster has Python {python[0]}.{python[1]}. Choose a preset "
            "with a newer cluster."
        )
    if in_driver:  # the model in use has changed since the submitter looked
        raise ClusterError("A Ludwig model needs a worker.")


def _pool(job: TableJob, runtime: Runtime) -> "WorkerPool":
    """Import XGBoost late: the actors start meanwhile, and a job that runs a user's script may not have it."""
    with gc_paused():
        from ..workers.pool import WorkerPool
    return WorkerPool(job, runtime)


class _RayRuntime:
    def __init__(
        self, job: TableJob, driver: Driver, shape: Shape, seats: list[ActorOptions], group: PlacementGroup | None
    ) -> None:
        self._job, self._driver, self.shape, self._seats, self._group = job, driver, shape, seats, group
        self.clock: Clock = time
        self._first_actors = {seat: self._new_actor(seat) for seat in range(shape.workers)}

    def start(self, seat: int) -> WorkerHandle:
        return self._first_actors.pop(seat, None) or self._new_actor(seat)

    def _new_actor(self, seat: int) -> WorkerHandle:
        packages = replace(self._driver.packages, needs_ludwig=self._driver.needs_ludwig)
        return ActorHandle(self._job, self._driver.session, packages, seat, self._seats[seat])

    def share(self, call: bytes) -> object:
        return ray.put(call) if len(call) > _SHARED_BYTES else call

    def unfinished(self, tickets: list[Any], seconds: float, until_first: bool = False) -> list[object]:
        count = 1 if until_first else len(tickets)
        return list(ray.wait(tickets, num_returns=count, timeout=seconds, fetch_local=False)[1])

    def release(self) -> None:
        if self._group:
            remove_placement_group(self._group)
