"""Running a coroutine's tasks on all the workers' CPUs at once. A lost worker's tasks start again on another."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar, cast

from ...workers.handles import WorkerHandle
from ...workers.pool import Started
from ...workers.sizing import PROCESS_BYTES, Shape
from ...workers.worker import Worker
from ..data.loading import TrainingData
from .budget import Budget
from .sample import SamplePlan, share_samples
from .tasks import Coroutine, Task, TaskContext

Result = TypeVar("Result")

# Of a worker's memory, a quarter is for samples and a quarter for tasks. The rest is for its share of the table.
_MEMORY_SHARE = 0.25
_SAMPLE_BYTES_PER_CELL, _TASK_BYTES_PER_CELL = 12, 20  # with derived features; with copies and bins for five folds
_MAX_THREADS = 8  # a sample is too small for more


def run_tasks(data: TrainingData, coroutine: Coroutine[Result]) -> Result:
    """Run the coroutine to its end, and return its result."""
    scheduler = _Scheduler(data)
    try:
        tasks = next(coroutine)
        while True:
            tasks = coroutine.send(data.pool.with_recovery(partial(scheduler.wait_for_any, tasks)) if tasks else {})
    except StopIteration as end:
        return cast(Result, end.value)


def samples_that_fit(shape: Shape, sample: SamplePlan) -> int:
    """How many of this size a worker has memory for. At least one."""
    return _how_many_fit(shape, sample.cells * _SAMPLE_BYTES_PER_CELL)


class _Running(NamedTuple):
    call: Started
    threads: int
    since: float


class _Scheduler:
    """It decides only where and when a task runs, and with how many threads. No result depends on those."""

    def __init__(self, data: TrainingData) -> None:
        self._data, self._pool = data, data.pool
        self._running: dict[Task, _Running] = {}
        self._cpu_seconds: defaultdict[WorkerHandle, float] = defaultdict(float)  # to spread the work evenly
        self._queue: list[Task] = []  # in the order of their arrival, so that all folds get on alike

    def wait_for_any(self, tasks: list[Task]) -> dict[Task, Any]:
        """Start as many of the tasks as there are free CPUs for. Returns the first results."""
        self._running = {task: one for task, one in self._running.items() if not one.call.worker.loss}
        self._queue = list(dict.fromkeys([*filter(set(tasks).__contains__, self._queue), *tasks]))
        waiting = [task for task in self._queue if task not in self._running]
        if skipped := [task for task in waiting if task.budget.left < task.min_seconds]:
            return dict.fromkeys(skipped)
        share_samples(self._data, list(dict.fromkeys(task.sample for task in tasks)))
        for number, task in enumerate(waiting):
            if not self._start(task, len(waiting) - number):
                break
        results = self._pool.wait_for_any([one.call for one in self._running.values()])
        self._pool.note_advance()
        finished = {task: one for task, one in self._running.items() if one.call in results}
        for task, (call, threads, since) in finished.items():
            self._cpu_seconds[call.worker] += threads * (time.monotonic() - since)
            del self._running[task]
        return {task: results[one.call] for task, one in finished.items()}

    def _start(self, task: Task, waiting: int) -> bool:
        """On the freest worker. With fewer `waiting` tasks than free CPUs, it gets several. False if it must wait."""
        shape = self._pool.shape
        free = dict.fromkeys(self._pool, shape.cpus)
        for one in self._running.values():
            free[one.call.worker] -= one.threads
        worker = max(free, key=lambda worker: (free[worker], -self._cpu_seconds[worker]))
        at_once = 1 if shape.gpus else _how_many_fit(shape, task.sample.cells * _TASK_BYTES_PER_CELL)
        min_threads = math.ceil(shape.cpus / at_once)
        if free[worker] < min_threads:
            return False
        own_share = int(len(free) * shape.cpus * task.budget.cluster_share)  # other folds will soon want the rest
        threads = min(max(min(sum(free.values()) // waiting, own_share, _MAX_THREADS), min_threads), free[worker])
        call = self._pool.start(worker, _run_task, task.function, task.sample.token, threads, task.budget.left)
        self._running[task] = _Running(call, threads, time.monotonic())
        return True


def _how_many_fit(shape: Shape, bytes_each: int) -> int:
    return max(int(_MEMORY_SHARE * (shape.memory_limit - PROCESS_BYTES) / max(bytes_each, 1)), 1)


def _run_task(
    worker: Worker, function: Callable[[TaskContext], Result], token: str, threads: int, seconds: float
) -> Result:
    return function(TaskContext(worker.samples[token], threads, worker.heartbeat, Budget.of_seconds(seconds)))
