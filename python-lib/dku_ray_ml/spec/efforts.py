"""What each effort needs, as far as that is known before a job starts. `training/efforts/` has what each one does."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    searches: bool = False  # so its choices depend on the time that it has
    finds_text: bool = False  # it learns from columns of sentences that no setting names
    chooses_rounds: bool = True
    default_budget_minutes: float = math.inf
    # The size of the sample that a search runs on. A larger one ranks candidates better, and takes longer.
    sample_rows: int = 200_000
    sample_values: int = 6_000_000
    trials_at_once: int = 0  # about how many of its trials can run side by side
    max_values_in_driver: float = math.inf  # with a larger table, the job is too long to run without a worker


EFFORTS = {
    "manual": Effort(chooses_rounds=False),
    "quick": Effort(),
    "standard": Effort(searches=True, finds_text=True, trials_at_once=6, max_values_in_driver=200_000),
    "best": Effort(
        searches=True,
        finds_text=True,
        default_budget_minutes=10,
        sample_rows=600_000,
        sample_values=24_000_000,
        trials_at_once=12,
        max_values_in_driver=0,
    ),
}
