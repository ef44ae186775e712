"""One shallow tree, measured on the model's validation rows. It shows what the rest of the model is worth."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow as pa
import xgboost

from ...columns.arrays import Matrix, Vector
from ...metrics.labels import Labels
from ...metrics.plan import MetricPlan
from ...metrics.scored import Scored
from ...model.documents import SimpleModel
from ...predict.adjustments import UNADJUSTED
from ...predict.base_model import BaseScorer, Scores
from ...predict.encoding import Encoding
from ...predict.transforms.derived import Inputs
from ...rows.splits import Split
from ...workers.worker import Worker
from ..data.loading import HeldRows, TrainingData, gather_rows
from ..fit import FittedModel

_DEPTH = 3
_MAX_ROWS, _MAX_VALUES = 10_000, 200_000  # that it learns from. Eight leaves need no more
_MAX_CLASSES = 20  # each needs a tree of its own
_MIN_PROBABILITY = 1e-4
# These depend on a threshold or an interval, which was chosen for the real model.
_NOT_COMPARED = {"binary": ("accuracy", "precision", "recall", "f1", "cost"), "regression": ("coverage", "width")}


def simple_model(data: TrainingData, model: FittedModel) -> SimpleModel | None:
    """None without validation rows, and for many classes."""
    matrices, encoding = model.matrices, model.matrices.encoding.without_derived()
    if not matrices.validation_rows or len(encoding.target.classes) > _MAX_CLASSES:
        return None
    rows = min(_MAX_ROWS, max(_MAX_VALUES // len(encoding.owners), 1000))
    return data.together(_fit_and_measure, matrices.split, encoding, model.metric_plan, rows / matrices.train_rows)


def _fit_and_measure(
    worker: Worker, split: Split, encoding: Encoding, plan: MetricPlan, rate: float
) -> SimpleModel | None:
    if (sample := gather_rows(worker, split, False, rate)) is None:
        return None
    with ThreadPoolExecutor(1) as thread:  # which is outside the collective, so every worker fits the same tree alone
        tree = thread.submit(_Tree, encoding, sample, plan).result()
    scored = Scored.of(tree, worker.get(HeldRows).side(split, True), encoding.target)
    names = [name for name in plan.final if name not in _NOT_COMPARED.get(plan.task, ())]
    metrics = scored.evaluation(replace(plan, threshold=0.5), worker.peers).metrics(names)
    return {"depth": _DEPTH, "training_rows": len(sample), "metrics": metrics}


class _Tree(BaseScorer):
    """A leaf holds its rows' mean label, or their share of a class. For a quantile or MAE, it holds that quantile."""

    def __init__(self, encoding: Encoding, rows: pa.Table, plan: MetricPlan) -> None:
        self.encoding, self.adjustments, self._plan = encoding, UNADJUSTED, plan
        actual, classes = Labels.of(rows, encoding.target), len(encoding.target.classes)
        weights = np.ones(len(rows)) if actual.weights is None or plan.ignores_weights else actual.weights
        labels = actual.values[:, None] == np.arange(classes) if classes > 2 else actual.values
        self._mean, self._deviation = np.average(labels, axis=0, weights=weights), float(labels.std()) or 1.0
        matrix = xgboost.QuantileDMatrix(
            encoding.matrix(rows),
            (labels - self._mean) / self._deviation,
            weight=weights / weights.mean(),
            feature_types=encoding.feature_types,
            enable_categorical=True,
            max_bin=64,
            nthread=1,
        )
        parameters: dict[str, object] = {"max_depth": _DEPTH, "eta": 1, "min_child_weight": min(20, len(rows) / 20)}
        if plan.loss in ("pinball", "mae"):
            parameters |= {"objective": "reg:quantileerror", "quantile_alpha": plan.quantile}
        self._booster = xgboost.train(parameters | {"max_bin": 64, "base_score": 0, "nthread": 1}, matrix, 1)

    def scores(self, inputs: Inputs, matrix: Matrix, exposures: Vector | None) -> Scores:
        values = self._booster.inplace_predict(np.ascontiguousarray(matrix)) * np.float64(self._deviation) + self._mean
        if self.encoding.target.classes:
            chances = values.clip(_MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
            values = np.log(chances / (1 - chances) if values.ndim == 1 else chances)
        return Scores(values, values, None)

    def calibrated_scores(self, batch: pa.Table) -> Matrix:
        inputs = self.encoding.read(batch)
        return self.scores(inputs, self.encoding.completed(inputs), None).calibrated
