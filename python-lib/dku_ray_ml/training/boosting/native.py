"""The native engine: the driver leads the workers in short steps, and so always knows where training stands."""

import time
from dataclasses import replace

from ...channel.events import Event, emit, say
from ...errors import JobError
from ...metrics.figures import RoundFigures
from ..checkpoints import Progress
from ..data.binning import build
from ..data.loading import TrainingData
from ..data.matrix_plan import MatrixPlan
from .booster import Step, begin, boost, fingerprint, snapshot
from .engine import Fit, History, OnProgress
from .steering import WINDOW

_CALL_SECONDS = 0.4  # short rounds share a call, which costs as much as one of them
_SNAPSHOT_BYTES_PER_SECOND = 2_000_000  # a large model is copied less often, to keep that a small share of the time


class NativeEngine:
    def __init__(self, data: TrainingData) -> None:
        self._data, self._pool = data, data.pool

    def fit(self, plan: MatrixPlan, fit: Fit, start: Progress, on_progress: OnProgress) -> Progress:
        """Boost from `start` to the end. After a loss, all workers go back to the last snapshot."""
        saved, announcer = start, _Announcer(fit, len(start.history))
        # Measuring on all the validation rows takes as long as a round on one block.
        is_each_judged = fit.patience or fit.is_hopeless or plan.blocks.count == 1
        judged = {*range(0, fit.rounds, 1 if is_each_judged else WINDOW), fit.rounds}

        def take_up() -> MatrixPlan:
            build(self._data, matrices := fit.matrices(plan, saved.history))
            self._pool.connect()
            self._pool.collective(begin, fit.parameters, saved.model)
            return matrices

        def attempt() -> Progress:
            nonlocal saved, fit
            matrices = take_up()
            history, taken_at, stride = list(saved.history), time.monotonic(), 1
            while not fit.is_over(history):
                if fit.matrices(plan, history).token != matrices.token:
                    say(f"After round {len(history)}, what is left is too fine for a block: going on with all the rows")
                    saved = Progress(self._pool.first(snapshot), list(history))
                    matrices = take_up()
                started, count = time.monotonic(), min(stride, fit.certain_rounds(history))
                is_late = fit.ends is not None and started >= fit.ends
                count = min(WINDOW - len(history) % WINDOW, fit.certain_rounds(history)) if is_late else count
                is_due = started - taken_at >= len(saved.model) / _SNAPSHOT_BYTES_PER_SECOND
                if plan.blocks.watched_share and (len(history) + count) % WINDOW:
                    is_due = False  # a reading needs the whole of its window
                rounds = range(len(history), len(history) + count)
                step = Step(rounds, judged.intersection(n + 1 for n in rounds), fit.steered(history), is_due)
                figures, model = next(self._pool.collective(boost, fit.parameters, fit.metrics, step))
                history += figures
                stride = max(min(int(_CALL_SECONDS * count / (time.monotonic() - started)), 2 * stride), 1)
                fit = replace(fit, rounds=len(history)) if is_late else fit
                if fit.is_over(history):
                    model = self._agreed_model()
                if model:
                    saved, taken_at = Progress(model, list(history)), time.monotonic()
                    self._pool.note_advance()
                    on_progress(saved)
                announcer.tell(next((one for one in reversed(figures) if one["validation"]), history[-1]), history)
            return saved

        return self._pool.with_recovery(attempt)

    def _agreed_model(self) -> bytes:
        if len(set(self._pool.collective(fingerprint))) > 1:
            raise JobError(
                "The workers ended with different models, so none was stored. Check that all nodes have the same "
                "XGBoost build and processor type."
            )
        return self._pool.first(snapshot)


class _Announcer:
    """Rounds go to the log ever more sparsely, since Ray returns the whole log at each look."""

    def __init__(self, fit: Fit, first: int) -> None:
        self._fit, self._first = fit, first
        self._started = self._told = time.monotonic()
        self._round = 0

    def tell(self, figures: RoundFigures, history: History) -> None:
        now, is_last = time.monotonic(), self._fit.is_over(history)
        if figures["round"] > self._round and (
            is_last or not self._round or now - self._told > 0.4 + (now - self._started) / 200
        ):
            self._told, self._round = now, figures["round"]
            side, values = "validation" if figures["validation"] else "train", figures["validation"] or figures["train"]
            shown = {f"{side} {name}": values[name] for name in self._fit.metrics.followed if name in values}
            likely = self._fit.likely_rounds(history)
            end = likely or (len(history) if is_last and self._fit.steering else self._fit.rounds)
            event: Event = {"event": "round", "round": self._round, "rounds": end, "is_estimate": bool(likely)}
            if self._fit.ends is not None and self._first < len(history) < end:
                left = (now - self._started) * (end - len(history)) / (len(history) - self._first)
                event["seconds_left"] = round(min(left, max(self._fit.ends - now, 0)), 1)
            emit(event | {"metrics": shown})
