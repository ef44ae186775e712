"""An adaptive schedule for the learning rate, the depth and the end of a fit.

Every few rounds it compares the gain on the training rows with that on the early-stopping rows. The share of the gain
that holds on those is the *signal*. With much signal it takes long steps with deep trees; with little it regularises.
It stops once the model should match plain XGBoost, or once more rounds would only fit noise. The thresholds were tuned
on generated and real tables to reach plain XGBoost's loss in the least time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...metrics.records import Parameters, RoundMetrics, WindowMetrics

WINDOW = 4  # rounds between two decisions, which all read the same block
PLAIN_DEPTH, PLAIN_RATE, PLAIN_ROUNDS = 6, 0.3, 100  # the defaults of XGBoost's scikit-learn estimators
_ENOUGH_ROUNDS = 1.1 * PLAIN_ROUNDS  # the extra tenth makes up for the early-stopping rows, which no tree reads
_WEAK_SIGNAL = 0.35  # below it, trees are made smaller
_NO_SIGNAL = 0.28  # below it, plain XGBoost's trees lose more than they gain


@dataclass(frozen=True)
class ScheduleState:
    rate: float = 0.2
    depth: int = PLAIN_DEPTH
    l2: float = 1.0  # XGBoost's lambda
    column_share: float = 1.0  # XGBoost's colsample_bytree
    is_on_blocks: bool = False
    allows_long_steps: bool = False  # with deep trees. That suits fine patterns, and harms sums of many columns
    signal: float = 1.0  # a moving average over about two windows
    slow_signal: float = 1.0  # the same over about three
    plain_rounds: float = 0.0  # how many rounds of plain XGBoost the trees so far amount to
    is_over: bool = False

    def likely_rounds(self, done: int) -> int:
        return round(done * _ENOUGH_ROUNDS / self.plain_rounds) if self.plain_rounds else PLAIN_ROUNDS


@dataclass(frozen=True)
class Schedule:
    start: ScheduleState
    fixed: frozenset[str] = frozenset()  # the parameters that it must leave alone
    may_deepen: bool = True

    def with_fixed_rounds(self) -> "Schedule":
        return replace(self, fixed=self.fixed | {"rounds"})

    def state(self, history: Sequence[RoundMetrics]) -> ScheduleState:
        """For the round after `history`."""
        if len(history) < WINDOW:
            return self.start
        state = replace(self.start, plain_rounds=WINDOW * self.start.rate / PLAIN_RATE)
        for end in range(2 * WINDOW, len(history) + 1, WINDOW):
            state = self._next(state, end, history[end - WINDOW - 1]["reading"]["watched"], history[end - 1]["reading"])
        return state

    def parameters(self, state: ScheduleState) -> Parameters:
        chosen: Parameters = {"learning_rate": state.rate, "max_depth": state.depth, "lambda": state.l2}
        chosen["colsample_bytree"] = state.column_share
        return {name: value for name, value in chosen.items() if name not in self.fixed}

    def _next(self, state: ScheduleState, rounds: int, loss_before: float, window: WindowMetrics) -> ScheduleState:
        """`loss_before` is that of the early-stopping rows at the start of this `window`."""
        loss, level_gains = window["watched"], window["level_gains"]
        latest = _signal(state.rate, window["gain"], loss_before - loss)
        signal, slow_signal = (latest + state.signal) / 2, (latest + 2 * state.slow_signal) / 3
        plain_rounds = state.plain_rounds + WINDOW * _in_plain_rounds(state, signal, level_gains)
        fall = 1 - loss / loss_before if loss_before else 0
        # Either is a sign of patterns that are too fine for the rows of one block.
        fades_early = 0.3 < min(latest, signal) <= signal < 0.5 and 20 < plain_rounds < 0.5 * PLAIN_ROUNDS
        is_noisy_but_improving = signal < 0.75 and fall > 0.02 and plain_rounds > 8
        if state.is_on_blocks and (fades_early or is_noisy_but_improving):
            state = replace(state, is_on_blocks=False, allows_long_steps=True)
            signal = slow_signal = 0.8
        rate = min(max(0.8 * signal, 0.1), 0.5 if state.allows_long_steps and latest > 0.7 else PLAIN_RATE)
        if fall > 0.08:
            rate = 0.2  # while the loss is steep, long steps leave errors that no later tree removes
        depth = state.depth if "max_depth" in self.fixed else self._depth(state, rounds, signal, level_gains)
        # While the loss falls fast, a small error in `plain_rounds` is a large one in the loss.
        is_enough = plain_rounds >= _ENOUGH_ROUNDS and (fall < 0.02 or rounds >= 1.5 * PLAIN_ROUNDS)
        # Stopping early may miss a pattern that plain XGBoost finds later, so its overfitting must make up for that.
        noise = window["gain"] / (WINDOW * state.rate * (2 - state.rate)) / window["blocks"]
        plain_overfit = (PLAIN_ROUNDS - plain_rounds) * PLAIN_RATE**2 * noise
        is_only_noise = slow_signal < _NO_SIGNAL and (plain_overfit > 0.01 * loss or rounds >= PLAIN_ROUNDS)
        return replace(
            state,
            rate=state.rate if "learning_rate" in self.fixed else rate,
            depth=depth,
            l2=1 + 0.7 * (1 - signal) * window["hessian"] / 2 ** max(depth, len(level_gains)),
            column_share=0.5 if signal < _WEAK_SIGNAL else 1.0,  # or one noisy column takes every split
            signal=signal,
            slow_signal=slow_signal,
            plain_rounds=plain_rounds,
            is_over="rounds" not in self.fixed and (is_enough or is_only_noise),
        )

    def _depth(self, state: ScheduleState, rounds: int, signal: float, gains: Sequence[float]) -> int:
        """Deeper while the last level finds more than its share of the signal; shallower once it finds mostly noise."""
        if len(gains) < state.depth:
            return state.depth
        noise = (1 - signal) * sum(gains) / 2  # the last level has half of the splits
        last_level_pays = (gains[-1] - noise) * state.depth > signal * sum(gains)
        deepest, needed = (PLAIN_DEPTH + 3, 0.8) if state.allows_long_steps else (PLAIN_DEPTH + 1, 0.85)
        if self.may_deepen and rounds >= 2 * WINDOW and signal > needed and last_level_pays:
            return min(state.depth + 1, deepest)
        if state.depth > PLAIN_DEPTH:
            return state.depth - (signal < needed - 0.1)
        return PLAIN_DEPTH - (signal < _WEAK_SIGNAL)


def _signal(rate: float, own_gain: float, held_out_gain: float) -> float:
    """S / (S + N): a tree of signal S and noise N gains (2 - rate)(S + N) on its rows, 2S - rate(S + N) on others."""
    if own_gain <= 0:
        return 0
    return min(max((held_out_gain / own_gain * (2 - rate) + rate) / 2, 0), 1)


def _in_plain_rounds(state: ScheduleState, signal: float, gains: Sequence[float]) -> float:
    """What one round amounts to in rounds of plain XGBoost, whose tree is about the top of a deeper one."""
    size = min(state.depth / PLAIN_DEPTH, 1)
    if deep := sum(gains[PLAIN_DEPTH:]):
        noise = (1 - signal) * sum(gains) * (1 - 2 ** (PLAIN_DEPTH - len(gains)))
        size += max(deep - noise, 0) / (sum(gains) - deep)
    step = state.rate / PLAIN_RATE
    step -= max(step - 1, 0) * min(2.5 * (1 - signal), 1)  # a longer step than plain's also takes in more noise
    # A tree on one block has more noise than one on all the rows.
    return step * size * (min(signal / 0.8, 1) if state.is_on_blocks else 1)
