"""An effort chooses a model's config from the training rows. This is the only place that tells them apart."""

from collections.abc import Callable
from functools import partial

from ..config import ModelConfig
from ..context import Training
from ..search.budget import Budget
from ..search.tasks import Coroutine
from ..training_set import TrainingSet
from ..validation.calibration import budget_before_inner_folds
from . import manual, quick, standard

_CHOOSE: dict[str, Callable[[Training, TrainingSet, Budget], Coroutine[ModelConfig]]] = {
    "manual": manual.choose,
    "quick": quick.choose,
    "standard": partial(standard.choose, limits=standard.STANDARD),
    "best": partial(standard.choose, limits=standard.BEST),
}


def choose_config(training: Training, rows: TrainingSet, budget: Budget) -> Coroutine[ModelConfig]:
    """`budget` is for the fit too."""
    own_budget = budget_before_inner_folds(training.data, rows, budget)
    return training.stages.run_coroutine("the search", _CHOOSE[rows.settings.effort](training, rows, own_budget))
