"""The fits that make one model under each effort. They go on from a checkpoint, and leave new ones."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..metrics.figures import Parameters
from .auto.blending import blend
from .auto.budget import Budget
from .auto.choosing import choice_of, within_training_rows
from .auto.deriving import with_words
from .auto.designing import Designer
from .boosting.engine import Engine
from .checkpoints import Checkpoint, Choice, Measured, Progress, Searched
from .data.loading import TrainingData
from .parameters import constraints_of
from .steps import Boosted, Encoded, bin_columns, boost

_TRIALS_SHARE = 0.8  # of the time, since one more fit follows them


@dataclass(frozen=True)
class Fitter:
    data: TrainingData
    engine: Engine
    offer: Callable[[Checkpoint], None] = lambda _: None
    measured: Measured | None = None  # set for a refit

    def aside(self) -> "Fitter":
        """For a model that is not stored."""
        return Fitter(self.data, self.engine)

    def model(self, encoded: Encoded, start: Checkpoint | None, searched: Searched, budget: Budget) -> Boosted:
        """It leaves its design in `searched`, or follows the one there."""
        if self.data.settings.is_automatic:
            return self._search_and_fit(encoded, start, searched, budget)
        data, choice = self.data, start.choice if start else None
        if data.settings.choosing() and not choice:
            inner = with_words(data, within_training_rows(data, encoded))
            inner = replace(inner, fit=replace(inner.fit, trials_end=budget.part(_TRIALS_SHARE).ends))
            choice, start = choice_of(self._fit(inner, start)), None
        encoded = with_words(data, encoded)
        if not choice:
            return self._fit(encoded, start)
        fit = encoded.fit.for_exactly(choice.rounds, choice.parameters)
        boosted = self._fit(replace(encoded, fit=fit), start, choice)
        return replace(boosted, end=replace(boosted.end, trials=choice.trials))

    def again(self, encoded: Encoded, rounds: int, parameters: Parameters, start: Checkpoint | None = None) -> Boosted:
        """On other rows, with what an effort that searches nothing has chosen."""
        encoded = with_words(self.data, encoded)
        constraints = constraints_of(encoded.fit.parameters)
        return self._fit(replace(encoded, fit=encoded.fit.for_exactly(rounds, parameters | constraints)), start)

    def _fit(
        self, encoded: Encoded, start: Checkpoint | None, choice: Choice | None = None, searched: Searched | None = None
    ) -> Boosted:
        with self.data.context.phase("binning"):
            plan = bin_columns(self.data, encoded, start.reference if start else None)

        def offer(progress: Progress) -> None:
            stages = self.measured, choice, searched or Searched()
            self.offer(Checkpoint(plan.encoding.without_derived(), plan.reference, progress, *stages))

        with self.data.context.phase("refitting" if self.measured else "boosting"):
            return boost(self.data, self.engine, plan, encoded.fit, start.progress if start else Progress(), offer)

    def _search_and_fit(
        self, encoded: Encoded, start: Checkpoint | None, searched: Searched, budget: Budget
    ) -> Boosted:
        designer, phase = Designer(self.data, encoded, budget), self.data.context.phase
        reference, progress = np.empty(0), Progress()

        def save() -> None:
            self.offer(Checkpoint(encoded.encoding, reference, progress, self.measured, None, searched))

        with phase("searching"):
            if not searched.design:
                searched.design, searched.files = designer.search(searched, save), {}
                save()
            designed = designer.encoded(searched.design)
        boosted = self._fit(designed, start if start and start.progress.history else None, None, searched)
        boosted = replace(boosted, search=searched.design["record"])
        if len(searched.design["members"]) == 1:
            return boosted
        reference, progress = boosted.plan.reference, boosted.end
        with phase("blending"):
            return blend(self.data, designer, boosted, searched, save, budget)
