"""Setting the rate, the depth and the end of a fit from how much of each tree's gain holds on rows that it never saw.

The pace follows from the history alone, so a fit that is taken up again goes the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...metrics.figures import Parameters, Reading, RoundFigures

WINDOW = 4  # rounds from one reading to the next, all on one block
PLAIN_DEPTH, PLAIN_RATE, PLAIN_ROUNDS = 6, 0.3, 100  # XGBoost's defaults, as its scikit-learn estimators have them
_ENOUGH = 1.1 * PLAIN_ROUNDS  # the tenth makes up for the watched rows, which are not trained on
_FAINT = 0.35  # with less signal, trees are made smaller
_SPENT = 0.28  # with less signal, the trees of plain XGBoost, which are not smoothed, lose more than they gain


@dataclass(frozen=True)
class Pace:
    rate: float = 0.2
    depth: int = PLAIN_DEPTH
    smoothing: float = 1.0  # XGBoost's lambda
    column_share: float = 1.0  # that a tree may use
    is_on_blocks: bool = False
    is_bold: bool = False  # may take long steps with deep trees, which suits fine patterns and spoils sums of many
    signal: float = 1.0  # the share of the latest gains that was no noise
    trend: float = 1.0  # the same over a longer time
    worth: float = 0.0  # of the trees so far, in rounds of plain XGBoost
    is_over: bool = False

    def likely_rounds(self, done: int) -> int:
        return round(done * _ENOUGH / self.worth) if self.worth else PLAIN_ROUNDS


@dataclass(frozen=True)
class Steering:
    start: Pace
    fixed: frozenset[str] = frozenset()  # what the user has set
    may_deepen: bool = True

    def pace(self, history: Sequence[RoundFigures]) -> Pace:
        """For the round after `history`."""
        pace = self.start
        for end in range(WINDOW, len(history) + 1, WINDOW):
            if end == WINDOW:
                pace = replace(pace, worth=WINDOW * pace.rate / PLAIN_RATE)
            else:
                pace = self._next(
                    pace, end, history[end - WINDOW - 1]["reading"]["watched"], history[end - 1]["reading"]
                )
        return pace

    def parameters(self, pace: Pace) -> Parameters:
        chosen: Parameters = {"learning_rate": pace.rate, "max_depth": pace.depth, "lambda": pace.smoothing}
        chosen["colsample_bytree"] = pace.column_share
        return {name: value for name, value in chosen.items() if name not in self.fixed}

    def _next(self, pace: Pace, rounds: int, watched_before: float, reading: Reading) -> Pace:
        seen = _signal(pace.rate, reading["gain"], watched_before - reading["watched"])
        signal, trend = (seen + pace.signal) / 2, (seen + 2 * pace.trend) / 3  # one reading is noisy
        worth = pace.worth + WINDOW * _worth(pace, signal, reading["level_gains"])
        fall = 1 - reading["watched"] / watched_before if watched_before else 0
        # Blocks that run nearly dry early, or are noisy while the loss falls fast, hide patterns too fine for them.
        runs_dry = 0.3 < min(seen, signal) <= signal < 0.5 and 20 < worth < 0.5 * PLAIN_ROUNDS
        if pace.is_on_blocks and (runs_dry or (signal < 0.75 and fall > 0.02 and worth > 8)):
            pace, signal, trend = replace(pace, is_on_blocks=False, is_bold=True), 0.8, 0.8
        rate = min(max(0.8 * signal, 0.1), 0.5 if pace.is_bold and seen > 0.7 else PLAIN_RATE)
        if fall > 0.08:
            rate = 0.2  # long steps down a steep loss leave marks that no later tree removes
        depth = pace.depth if "max_depth" in self.fixed else self._depth(pace, rounds, signal, reading["level_gains"])
        # While the loss falls fast, a small error in the worth is a large one in the loss.
        is_enough = worth >= _ENOUGH and (fall < 0.02 or rounds >= 1.5 * PLAIN_ROUNDS)
        # Stopping early may miss a pattern that plain XGBoost comes upon later, so its overfitting must make up for it.
        noise = reading["gain"] / (WINDOW * pace.rate * (2 - pace.rate)) / reading["blocks"]
        overfit = (PLAIN_ROUNDS - worth) * PLAIN_RATE**2 * noise
        is_spent = trend < _SPENT and (overfit > 0.01 * reading["watched"] or rounds >= PLAIN_ROUNDS)
        return replace(
            pace,
            rate=pace.rate if "learning_rate" in self.fixed else rate,
            depth=depth,
            smoothing=1 + 0.7 * (1 - signal) * reading["hessian"] / 2 ** max(depth, len(reading["level_gains"])),
            column_share=0.5 if signal < _FAINT else 1.0,  # or one noisy column takes every split
            signal=signal,
            trend=trend,
            worth=worth,
            is_over="rounds" not in self.fixed and (is_enough or is_spent),
        )

    def _depth(self, pace: Pace, rounds: int, signal: float, gains: Sequence[float]) -> int:
        """Deeper while the last level finds more than its share of the signal; shallower once it finds mostly noise."""
        if len(gains) < pace.depth:
            return pace.depth
        noise = (1 - signal) * sum(gains) / 2  # the last level has half of the splits
        found = gains[-1] - noise
        deepest, needed = (PLAIN_DEPTH + 3, 0.8) if pace.is_bold else (PLAIN_DEPTH + 1, 0.85)
        if self.may_deepen and rounds >= 2 * WINDOW and signal > needed and found * pace.depth > signal * sum(gains):
            return min(pace.depth + 1, deepest)
        if pace.depth > PLAIN_DEPTH:
            return pace.depth - (signal < needed - 0.1)
        return PLAIN_DEPTH - (signal < _FAINT)


def _signal(rate: float, own_gain: float, watched_gain: float) -> float:
    """A tree of signal S and noise N gains (2 - rate)(S + N) on its own rows, and 2S - rate(S + N) on others."""
    if own_gain <= 0:
        return 0
    return min(max((watched_gain / own_gain * (2 - rate) + rate) / 2, 0), 1)


def _worth(pace: Pace, signal: float, gains: Sequence[float]) -> float:
    """Of one round, in rounds of plain XGBoost, whose tree is about the top of a deeper one."""
    size = min(pace.depth / PLAIN_DEPTH, 1)
    if deep := sum(gains[PLAIN_DEPTH:]):
        noise = (1 - signal) * sum(gains) * (1 - 2 ** (PLAIN_DEPTH - len(gains)))
        size += max(deep - noise, 0) / (sum(gains) - deep)
    step = pace.rate / PLAIN_RATE
    step -= max(step - 1, 0) * min(2.5 * (1 - signal), 1)  # a longer step than plain's also takes in more noise
    # A block's tree has more noise than one on all the rows. Off the blocks, plain XGBoost's have as much as ours.
    return step * size * (min(signal / 0.8, 1) if pace.is_on_blocks else 1)
