"""How much worse the model does on some validation rows when one column's values are shuffled among them."""

import numpy as np

from ...metrics.evaluation import Evaluation
from ...metrics.labels import Labels
from ...metrics.plan import MetricPlan, as_score
from ...model.documents import PermutationImportance
from ...predict.adjustments import Adjustments
from ...predict.predictor import Scorer
from ...rows.splits import Split
from ...workers.collective import Collective
from ...workers.worker import Worker
from ..boosting.trees import ScoringModel
from ..data.loading import TrainingData, gather_rows
from ..fit import FittedModel
from .changed_rows import ChangedRows

_MAX_COLUMNS, _MIN_ROWS, _MAX_ROWS = 30, 300, 10_000
# The work is rows times trees times columns. It is kept to a few hundredths of what the run itself costs.
_WORK, _WORK_AFTER_A_SEARCH, _WORK_PER_BOOSTED_VALUE = 2e6, 1.5e7, 0.002


def permutation_importance(data: TrainingData, model: FittedModel) -> PermutationImportance | None:
    """For the columns with the most gain. None without validation rows."""
    matrices, gains = model.matrices, model.trees.importance
    names = sorted((name for name in gains if gains[name] > 0), key=lambda name: -gains[name])[:_MAX_COLUMNS]
    if not names or not matrices.validation_rows:
        return None
    trees = model.trees.rounds * int(model.parameters.get("num_class", 1))
    work = _WORK_AFTER_A_SEARCH if model.config.search else _WORK
    work += _WORK_PER_BOOSTED_VALUE * matrices.train_rows * len(matrices.encoding.owners) * trees
    rate = np.clip(work / trees / len(names), _MIN_ROWS, _MAX_ROWS) / matrices.validation_rows
    return data.together(_permute, matrices.split, model.scoring_model, model.metric_plan, names, rate)


def _permute(
    worker: Worker, split: Split, model: ScoringModel, plan: MetricPlan, names: list[str], rate: float
) -> PermutationImportance | None:
    """Every worker gets the whole sample, and shuffles some of the columns."""
    if (sample := gather_rows(worker, split, True, rate)) is None:
        return None
    encoding, alone = model.encoding, Collective("")
    scorer = Scorer(encoding, model.booster, Adjustments(model.adjustments.calibration), worker.threads)
    rows, actual = ChangedRows(scorer, encoding.read(sample)), Labels.of(sample, encoding.target)
    if (before := Evaluation(plan, actual, rows.unchanged(), alone).metrics([plan.loss]).get(plan.loss)) is None:
        return None
    order, own = np.random.RandomState(0).permutation(len(sample)), {}
    for name in names[worker.peers.rank :: worker.peers.size]:
        scores = rows.permuted(encoding.inputs[encoding.names.index(name)], order)
        after = Evaluation(plan, actual, scores, alone).metrics([plan.loss]).get(plan.loss, before)
        own[name] = as_score(plan.loss, before) - as_score(plan.loss, after)
        worker.heartbeat()
    loss_rise = {name: value for theirs in worker.peers.gathered(own) for name, value in theirs.items()}
    by_column = {name: loss_rise[name] for name in sorted(names, key=lambda name: -loss_rise[name])}
    return {"metric": plan.loss, "rows": len(sample), "unshuffled": before, "columns": by_column}
