"""The native engine: the driver leads the workers in short steps, and so always knows where training stands."""

import time
from dataclasses import replace

from ...channel.events import Event, emit, say
from ...errors import JobError
from ...metrics.records import RoundMetrics
from ..data.binning import build
from ..data.loading import WorkerData
from ..data.matrix_plan import MatrixPlan
from .booster import Step, begin, boost, fingerprint, snapshot
from .engine import BoostingPlan, History, OnProgress, Progress
from .schedule import WINDOW

_CALL_SECONDS = 1.0  # short rounds share a call, which costs as much as one of them
_SNAPSHOT_BYTES_PER_SECOND = 2_000_000  # a large model is copied less often, to keep that a small share of the time


class NativeEngine:
    def __init__(self, data: WorkerData) -> None:
        self._data, self._pool = data, data.pool

    def fit(self, matrices: MatrixPlan, plan: BoostingPlan, start: Progress, on_progress: OnProgress) -> Progress:
        """Boost from `start` to the end. After a loss, all workers go back to the last snapshot."""
        saved, log = start, _RoundLog(plan, len(start.history))
        # Scoring all the validation rows takes as long as a round on one block, so with blocks it is done less often.
        validation_stride = 1 if plan.patience or matrices.blocks.count == 1 else WINDOW
        validated = {*range(0, plan.rounds, validation_stride), plan.rounds}

        def load_snapshot() -> MatrixPlan:
            current = plan.matrices_after(matrices, saved.history)
            build(self._data, current)
            self._pool.connect()
            self._pool.collective(begin, plan.parameters, saved.model)
            return current

        def attempt() -> Progress:
            nonlocal saved, plan
            current, history = load_snapshot(), list(saved.history)
            saved_at, rounds_per_call = time.monotonic(), 1
            while not plan.is_over(history):
                if plan.matrices_after(matrices, history).token != current.token:
                    say(f"After round {len(history)}, single blocks no longer lower the loss: going on with all rows")
                    saved = Progress(self._pool.first(snapshot), list(history))
                    current = load_snapshot()
                started = time.monotonic()
                is_late = plan.deadline is not None and started >= plan.deadline
                count = min(
                    WINDOW - len(history) % WINDOW if is_late else rounds_per_call, plan.certain_rounds(history)
                )
                rounds = range(len(history), len(history) + count)
                wants_snapshot = started - saved_at >= len(saved.model) / _SNAPSHOT_BYTES_PER_SECOND
                if matrices.blocks.early_stopping_share and rounds.stop % WINDOW:
                    wants_snapshot = False  # a window's metrics need all of its rounds
                own_validated = validated.intersection(number + 1 for number in rounds)
                step = Step(rounds, own_validated, plan.scheduled_parameters(history), wants_snapshot)
                latest, model = next(self._pool.collective(boost, plan.parameters, plan.metrics, step))
                history += latest
                affordable = int(_CALL_SECONDS * count / (time.monotonic() - started))
                rounds_per_call = max(min(affordable, 2 * rounds_per_call), 1)
                if is_late:
                    plan = replace(plan, rounds=len(history))
                if plan.is_over(history):
                    model = self._agreed_model()
                if model:
                    saved, saved_at = Progress(model, list(history)), time.monotonic()
                    self._pool.note_advance()
                    on_progress(saved)
                log.tell(next((one for one in reversed(latest) if one["validation"]), history[-1]), history)
            return saved

        return self._pool.with_recovery(attempt)

    def _agreed_model(self) -> bytes:
        if len(set(self._pool.collective(fingerprint))) > 1:
            raise JobError(
                "The workers ended with different models, so none was stored. Check that all nodes have the same "
                "XGBoost build and processor type."
            )
        return self._pool.first(snapshot)


class _RoundLog:
    """Rounds go to the log ever more sparsely, since Ray returns the whole log at each look."""

    def __init__(self, plan: BoostingPlan, first: int) -> None:
        self._plan, self._first = plan, first
        self._started = self._told = time.monotonic()
        self._round = 0

    def tell(self, latest: RoundMetrics, history: History) -> None:
        now, is_last = time.monotonic(), self._plan.is_over(history)
        if latest["round"] > self._round and (
            is_last or not self._round or now - self._told > 0.4 + (now - self._started) / 200
        ):
            self._told, self._round = now, latest["round"]
            side, values = "validation" if latest["validation"] else "train", latest["validation"] or latest["train"]
            shown = {f"{side} {name}": values[name] for name in self._plan.metrics.followed if name in values}
            likely = self._plan.likely_rounds(history)
            end = likely or (len(history) if is_last and self._plan.schedule else self._plan.rounds)
            event: Event = {"event": "round", "round": self._round, "rounds": end, "is_estimate": bool(likely)}
            if self._plan.deadline is not None and self._first < len(history) < end:
                left = (now - self._started) * (end - len(history)) / (len(history) - self._first)
                event["seconds_left"] = round(min(left, max(self._plan.deadline - now, 0)), 1)
            emit(event | {"metrics": shown})
