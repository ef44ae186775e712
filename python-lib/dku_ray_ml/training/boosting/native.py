"""The native engine: the script leads the workers in short steps, and so always knows where training stands."""

import time
from collections.abc import Callable
from typing import Any

from ...channel.events import emit
from ...errors import JobError
from ...workers.pool import Crew
from ..checkpoints import Progress
from ..data.loading import Preparation
from ..data.matrix_plan import Layout
from .engine import Fit

_CALL_SECONDS = 0.4  # short rounds share a call, which costs as much as one of them
_SNAPSHOT_BYTES_PER_SECOND = 2_000_000  # a large model is copied less often, to keep that a small share of the time


class NativeEngine:
    def __init__(self, crew: Crew, preparation: Preparation) -> None:
        self._crew, self._preparation = crew, preparation

    def fit(self, layout: Layout, fit: Fit, start: Progress, on_progress: Callable[[Progress], None]) -> Progress:
        """Boost from `start` to the end. After a loss, all workers go back to the last snapshot."""
        snapshot, announcer = start, _Announcer(fit)

        def attempt() -> Progress:
            nonlocal snapshot
            self._preparation.gather(layout)
            self._crew.all("begin", fit.parameters, fit.goal, snapshot.model, is_collective=True)
            history, taken_at, stride = list(snapshot.history), time.monotonic(), 1
            while not fit.is_over(history):
                started, count = time.monotonic(), min(stride, fit.certain_rounds(history))
                is_due = started - taken_at >= len(snapshot.model) / _SNAPSHOT_BYTES_PER_SECOND
                figures, model = next(self._crew.all("boost", len(history), count, is_due, is_collective=True))
                history += figures
                stride = max(min(int(_CALL_SECONDS * count / (time.monotonic() - started)), 2 * stride), 1)
                is_over = fit.is_over(history)
                if is_over:
                    model = self._agreed_model()
                if model:
                    snapshot, taken_at = Progress(model, list(history)), time.monotonic()
                    on_progress(snapshot)
                announcer.tell(history[-1], is_over)
            return snapshot

        return self._crew.persist(attempt)

    def _agreed_model(self) -> bytes:
        if len(set(self._crew.all("fingerprint", is_collective=True))) > 1:
            raise JobError(
                "The workers ended with different models, so none was stored. Check that all nodes have the same "
                "XGBoost build and processor type."
            )
        return bytes(next(self._crew.each("snapshot", [()])))


class _Announcer:
    """Rounds go to the log ever more sparsely, since Ray returns the whole log at each look."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self._started = self._told = time.monotonic()
        self._round = 0

    def tell(self, figures: dict[str, Any], is_last: bool) -> None:
        now = time.monotonic()
        if figures["round"] > self._round and (
            is_last or not self._round or now - self._told > 0.4 + (now - self._started) / 200
        ):
            self._told, self._round = now, figures["round"]
            side = "validation" if figures["validation"] else "train"
            shown = {f"{side} {name}": figures[side][name] for name in self._fit.goal.followed if name in figures[side]}
            emit("round", round=self._round, rounds=self._fit.rounds, metrics=shown)
