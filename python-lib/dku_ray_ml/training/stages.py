"""Running a training in named stages, so that one that was interrupted repeats no finished stage."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar, cast

from .checkpoints import Checkpoint, Checkpoints
from .search.tasks import Coroutine, Task

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class Stages:
    """Stages nest. A name such as "the fit" is looked up within the stage that is running, such as "fold 2".

    Each step that is slow or must not change is a stage: the encoding, each fold, the search, the bins, the fit, each
    inner fold, the evaluation and the refit. Within one, `put` keeps the trials, rounds or blend members so far.
    """

    def __init__(self, checkpoints: Checkpoints) -> None:
        self._checkpoints = checkpoints
        self._checkpoint = checkpoints.load()
        self._running: list[str] = []

    def run(
        self, name: str, function: Callable[Arguments, Result], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """The result that an earlier run stored under `name`. If there is none, call `function` and store that."""
        if self._key(name) not in self._checkpoint.results:
            with self._within(name):
                result = function(*args, **kwargs)
            self._finish(name, result)
        return cast(Result, self._checkpoint.results[self._key(name)])

    def run_coroutine(self, name: str, coroutine: Coroutine[Result]) -> Coroutine[Result]:
        """As `run`. The stage is left whenever the coroutine yields, since other folds go on meanwhile."""
        finished: dict[Task, Any] | None = None
        while self._key(name) not in self._checkpoint.results:
            try:
                with self._within(name):
                    tasks = next(coroutine) if finished is None else coroutine.send(finished)
            except StopIteration as end:
                self._finish(name, end.value)
            else:
                finished = yield tasks
        return cast(Result, self._checkpoint.results[self._key(name)])

    @property
    def running(self) -> list[str]:
        """Their names, from the outermost."""
        return list(self._running)

    def get(self, name: str, default: Result) -> Result:
        """What was last `put` under this name, by this run or by the one that it resumes."""
        return cast(Result, self._checkpoint.results.get(self._key(name), default))

    def put(self, name: str, value: object, progress: str) -> None:
        """Keep unfinished work, such as the rounds so far. `progress` describes it for the log, such as "round 8"."""
        key = self._key(name)
        # A finished stage replaces the partial results inside it.
        kept = {own: result for own, result in self._checkpoint.results.items() if not own.startswith(f"{key}/")}
        described = " of ".join([progress, *reversed(self._running)]) if progress else ""
        self._checkpoint = Checkpoint(kept | {key: value}, described)
        self._checkpoints.offer(self._checkpoint)

    def save(self, name: str, value: object, progress: str) -> None:
        """As `put`, but it is stored at once."""
        self.put(name, value, progress)
        self._checkpoints.save()

    @contextmanager
    def _within(self, name: str) -> Iterator[None]:
        self._running.append(name)
        try:
            yield
        finally:
            self._running.pop()

    def _finish(self, name: str, result: object) -> None:
        # Before the first trial or round, there is nothing that would be worth resuming.
        self.put(name, result, progress=name if self._checkpoint.progress else "")

    def _key(self, name: str) -> str:
        return "/".join([*self._running, name])
