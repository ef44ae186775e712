"""Finding which faults of which columns would harm a model, by trying them on some validation rows.

The gain does not tell. Trees split on noise too, and they send a missing value to one end of a column, so emptying a
column with under 1% of the gain can multiply the error.
"""

from collections.abc import Iterator

import numpy as np

from ...columns.arrays import Matrix, Vector
from ...predict.expectations import FAULTS, Fault
from ...predict.predictor import Scorer, probabilities
from ...predict.transforms.base import Transform
from ...predict.transforms.category import Category
from ...predict.transforms.date import Date
from ...predict.transforms.derived import Inputs
from ...predict.transforms.number import Number
from ...rows.splits import Split
from ...workers.worker import Worker
from ..boosting.trees import ScoringModel
from ..data.loading import TrainingData, gather_sample
from ..fit import FittedModel
from .changed_rows import ChangedRows

_SURE_GAIN = 0.3  # any fault of a column with this share of the gain is harmful
_MAX_COLUMNS = 100  # that are tried
_ROWS, _MIN_ROWS, _MAX_WORK = 2000, 300, 4e7  # the work is rows times trees times columns
_MIN_OF_RARER = 15  # rows outside the commonest value, without which a simulation says nothing
_MIN_RISE = 0.1  # of the log loss, or of the root of the squared error
_FAR = 1e18  # past any value, yet a product of two is still a float32


def harmful_faults(data: TrainingData, model: FittedModel) -> dict[str, list[Fault]]:
    """The harmful faults of each tested column. Empty for ranking, with an exposure, or without validation rows."""
    matrices, importance, target = model.matrices, model.trees.importance, model.matrices.encoding.target
    tried = sorted((name for name, gain in importance.items() if 0 < gain < _SURE_GAIN), key=importance.__getitem__)
    if not tried or not matrices.validation_rows or target.task == "ranking" or target.exposure:
        return {}
    tried = tried[-_MAX_COLUMNS:]
    trees = model.trees.rounds * int(model.parameters.get("num_class", 1))
    rows = min(max(_MAX_WORK / trees / len(tried), _MIN_ROWS), _ROWS)
    return data.together(_try_faults, matrices.split, model.scoring_model, tried, rows / matrices.validation_rows)


def _try_faults(
    worker: Worker, split: Split, model: ScoringModel, tried: list[str], rate: float
) -> dict[str, list[Fault]]:
    """Every worker gets the whole sample, and tries some of the columns."""
    encoding = model.encoding
    simulation = _Simulation(model.scorer(worker), *gather_sample(worker, split, True, rate, encoding, with_texts=True))
    if not simulation.has_enough_rows:
        return {}
    found = {}
    for name in tried[worker.peers.rank :: worker.peers.size]:
        found[name] = simulation.harmful_faults(encoding.inputs[encoding.names.index(name)])
        worker.heartbeat()
    return {name: faults for theirs in worker.peers.gathered(found) for name, faults in theirs.items()}


class _Simulation:
    def __init__(self, scorer: Scorer, inputs: Inputs, labels: Vector) -> None:
        self._encoding, self._rows, self._labels = scorer.encoding, ChangedRows(scorer, inputs), labels
        counts = np.unique(labels, return_counts=True)[1]
        self.has_enough_rows = len(labels) - counts.max() >= _MIN_OF_RARER
        shares = counts / len(labels)
        baseline_loss = -(shares * np.log(shares)).sum() if self._encoding.target.classes else labels.std()
        loss = self._loss(self._rows.unchanged())
        # For a weak model, losing a third of its improvement over a constant is harmful too.
        self._harmful_loss = loss + min(_MIN_RISE * loss, abs(baseline_loss - loss) / 3)

    def harmful_faults(self, column: Transform) -> list[Fault]:
        harmful = {
            fault
            for fault, values in _broken(column, self._rows.inputs.matrix[:, self._rows.features_of(column)])
            if self._loss(self._rows.with_values(column, values)) > self._harmful_loss
        }
        return [fault for fault in FAULTS if fault in harmful]

    def _loss(self, scores: Matrix) -> float:
        if not self._encoding.target.classes:
            return float(np.sqrt(((self._labels - scores) ** 2).mean()))
        chances = probabilities(scores)[np.arange(len(scores)), self._labels.astype(np.intp)]
        return float(-np.log(chances + 1e-15).mean())


def _broken(column: Transform, features: Matrix) -> Iterator[tuple[Fault, Matrix | float]]:
    """The column's features as each fault would leave them."""
    yield "missing", np.nan
    if isinstance(column, Category):
        yield "odd", len(column.vocabulary) if column.pooled_share else np.nan
    elif isinstance(column, Number):
        yield from (("odd", far * np.abs(np.sign(features))) for far in (_FAR, -_FAR))  # 0 is 0 in any unit
        if np.isin(features, (0, 1)).all():
            yield "odd", 1.0  # a flag that is now 1 or 2
    elif isinstance(column, Date):
        yield "odd", np.roll(features, 1, axis=0)  # another hour or day, as with another zone
        yield "odd", np.column_stack([np.full(len(features), -_FAR), features[:, 1:]])
