"""An effort chooses a model's config from the training rows. This is the only place that tells them apart."""

from collections.abc import Callable
from functools import partial

from ..config import ModelConfig
from ..context import Training
from ..search.budget import Budget
from ..training_set import TrainingSet
from . import manual, quick, standard

_CHOOSE: dict[str, Callable[[Training, TrainingSet, Budget], ModelConfig]] = {
    "manual": manual.choose,
    "quick": quick.choose,
    "standard": partial(standard.choose, limits=standard.STANDARD),
    "best": partial(standard.choose, limits=standard.BEST),
}


def choose_config(training: Training, rows: TrainingSet, budget: Budget) -> ModelConfig:
    return _CHOOSE[rows.settings.effort](training, rows, budget)
