"""Tasks, which one worker does alone on its copy of a sample, and the coroutines that ask for them.

A coroutine here is a generator. It yields the tasks that it waits for, and is sent the results of those that have
finished, by task. It yields the others again. `scheduler.py` runs it, and `side_by_side` makes one of several.
"""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .budget import Budget
from .sample import Sample, SamplePlan

Result = TypeVar("Result")


@dataclass(frozen=True)
class TaskContext:
    """What a task is given on its worker."""

    sample: Sample
    threads: int
    heartbeat: Callable[[], None]
    budget: Budget  # by this worker's clock


@dataclass(frozen=True)
class Task:
    name: str  # two tasks with one name and one sample are the same work
    sample: SamplePlan
    function: Callable[[TaskContext], object] = field(compare=False)
    budget: Budget = field(default=Budget(), compare=False)
    min_seconds: float = field(default=0, compare=False)  # with less time left, it is skipped and its result is None


Coroutine = Generator[list[Task], dict[Task, Any], Result]


def result_of(task: Task) -> Coroutine[Any]:
    return (yield [task])[task]


def wait_for_idle_workers() -> Coroutine[None]:
    """Before work that takes all the workers, such as a fit on all the rows. It ends once no task is left."""
    yield []


def side_by_side(*coroutines: Coroutine[Result]) -> Coroutine[list[Result]]:
    """Their results, as `asyncio.gather` gives them. Each goes on as soon as one of its own tasks has finished."""
    awaited: dict[int, list[Task]] = {}
    results: dict[int, Result] = {}

    def resume(number: int, finished: dict[Task, Any] | None) -> None:
        try:
            awaited[number] = next(coroutines[number]) if finished is None else coroutines[number].send(finished)
        except StopIteration as end:
            awaited.pop(number, None)
            results[number] = end.value

    for number in range(len(coroutines)):
        resume(number, None)
    while awaited:
        finished = yield [task for tasks in awaited.values() for task in tasks]
        if not finished:  # all are waiting for idle workers, and have them in turn
            resume(min(awaited), {})
        for number, tasks in list(awaited.items()):
            if own := {task: finished[task] for task in tasks if task in finished}:
                resume(number, own)
    return [results[number] for number in range(len(coroutines))]
