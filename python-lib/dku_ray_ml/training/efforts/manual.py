"""`effort: manual`: the rounds and parameters that the settings give."""

from ..config import FeaturePlan, MemberConfig, ModelConfig
from ..context import Training
from ..derived_features import text_features
from ..search.budget import Budget
from ..search.tasks import Coroutine
from ..training_set import TrainingSet
from .tuning import tune


def choose(training: Training, rows: TrainingSet, budget: Budget) -> Coroutine[ModelConfig]:
    config = ModelConfig(FeaturePlan(text_features(rows.encoding)), [MemberConfig({}, rows.settings.rounds)])
    return tune(training, rows, config, budget)
