"""How the prediction moves with each main feature: partial dependence, on a few of the training rows."""

import numpy as np

from ...columns.arrays import Matrix, Vector
from ...columns.privacy import MIN_ROWS, round_identifying_edges
from ...metrics.records import Effect
from ...predict.encoding import Encoding
from ...predict.predictor import probabilities, raw_scores
from ...predict.transforms.category import Category
from ...predict.transforms.date import Date, from_days
from ...predict.transforms.number import Number
from ...rows.splits import Split
from ...workers.worker import Worker
from ..boosting.trees import ScoringModel
from ..data.loading import TrainingData, gather_sample
from ..fit import FittedModel

_FEATURES, _VALUES, _LINES = 6, 12, 4
_SAMPLE_ROWS, _SCORED_ROWS = 600, 100  # the grid's values come from the first


def partial_dependence(data: TrainingData, model: FittedModel) -> dict[str, Effect]:
    """By the name of each of the features with the most gain."""
    encoding, gains = model.matrices.encoding, model.trees.gains
    ranked = [n for n in np.argsort(np.negative(gains), kind="stable").tolist() if gains[n] > 0]
    shown = [index for index in ranked if isinstance(encoding.columns[index], (Number, Category, Date))][:_FEATURES]
    rate = _SAMPLE_ROWS / model.matrices.train_rows
    return data.together(_partial_dependence, model.matrices.split, model.scoring_model, shown, rate)


def _partial_dependence(
    worker: Worker, split: Split, model: ScoringModel, shown: list[int], rate: float
) -> dict[str, Effect]:
    """Only the first worker's reply counts."""
    encoding, scorer, found = model.encoding, model.scorer(worker), {}
    rows, _ = gather_sample(worker, split, False, rate, encoding, with_texts=True)
    scored = np.arange(min(len(rows.matrix), _SCORED_ROWS))
    for index in [] if worker.peers.rank else shown:
        values, effect = _grid(encoding, index, rows.matrix[:, index])
        if len(values) > 1:
            changed = rows.take(np.tile(scored, len(values)))
            changed.matrix[:, index] = np.repeat(values, len(scored))
            scores = model.adjustments.calibrated(raw_scores(scorer.booster, encoding, encoding.completed(changed)))
            predictions = probabilities(scores) if encoding.target.classes else scores
            means = predictions.reshape(len(values), len(scored), -1).mean(axis=1, dtype=np.float64)
            effect["lines"] = _lines(means, encoding.target.class_names)
            found[encoding.feature_name(index)] = effect
        worker.heartbeat()
    return found


def _grid(encoding: Encoding, index: int, seen: Vector) -> tuple[Vector, Effect]:
    """Typical values of a feature, as the model reads them and as people do."""
    column, seen = encoding.columns[index], seen[~np.isnan(seen)]
    values, counts = np.unique(seen, return_counts=True)
    if isinstance(column, Category):
        values = np.array([values[n] for n in np.argsort(-counts, kind="stable")[:_VALUES] if counts[n] >= MIN_ROWS])
        names = [[*column.vocabulary, "(other)"][int(code)] for code in values]
        return values, {"kind": "category", "values": names, "lines": {}}
    if len(values) > _VALUES:
        low, high = np.quantile(seen, [0.01, 0.99], method="nearest")
        # Of the distinct values, or a column that is mostly 0 would get only its two ends.
        usual = values[(low <= values) & (values <= high)]
        values = np.unique(np.quantile(usual, np.linspace(0, 1, _VALUES), method="nearest"))
    values = round_identifying_edges(values, seen)
    assert isinstance(column, (Number, Date))
    is_instant = isinstance(column, Date) and column.parts[index - encoding.columns.index(column)] == "instant"
    if column.edges and (is_instant or isinstance(column, Number)):  # ranks, which tell a reader nothing
        return values[:0], {"kind": "number", "values": [], "lines": {}}
    if is_instant:
        return values, {"kind": "date", "values": from_days(values).tolist(), "lines": {}}
    return values, {"kind": "number", "values": [float(f"{value:.6g}") for value in values], "lines": {}}


def _lines(means: Matrix, classes: list[str]) -> dict[str, list[float]]:
    """Of many classes, those that move most."""
    if len(classes) < 3:
        return {"".join(classes[1:]): means[:, -1].tolist()}
    moving = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_LINES])
    return {classes[number]: means[:, number].tolist() for number in moving}
