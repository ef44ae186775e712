"""The points behind the report's charts, over all rows and of bounded size."""

import numpy as np

from ..columns.arrays import Vector
from ..columns.privacy import MIN_ROWS
from .curves import Curve, ratio
from .evaluation import Evaluation, is_within
from .plan import ARRAY_METRICS
from .records import Diagnostics, Metrics, Points

_ALERT_RATES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_FINE_BINS = 400
MOST_CLASSES_SHOWN = 15


def diagnostics(evaluation: Evaluation) -> Diagnostics:
    """Every worker must call this, as it adds up their rows."""
    task = evaluation.plan.task
    if task in ARRAY_METRICS:
        return {}
    if task == "ranking":
        depths = (1, 3, 5, 10, 20)
        metrics = evaluation.metrics(f"ndcg@{depth}" for depth in depths)
        return {"ndcg_by_depth": [[depth, metrics[f"ndcg@{depth}"]] for depth in depths]}
    if task == "regression":
        return _of_numbers(evaluation)
    confusion = evaluation.confusion
    shown = np.sort(np.argsort(-confusion.sum(1), kind="stable")[:MOST_CLASSES_SHOWN])
    found: Diagnostics = {"confusion": {"classes": shown.tolist(), "counts": confusion[np.ix_(shown, shown)].tolist()}}
    found["calibration"] = reliability(evaluation)
    if task == "multiclass" or not evaluation.curves[0].is_defined:
        return found
    return found | _of_curve(evaluation.curves[0]) | {"thresholds": _thresholds(evaluation)}


def rarest_share(found: Diagnostics) -> float:
    """Of the rarest class that the confusion matrix shows; 1 for a number."""
    weights = [weight for row in found.get("confusion", {"counts": []})["counts"] if (weight := sum(row))]
    return min(weights) / sum(weights) if weights else 1


def reliability(evaluation: Evaluation) -> Points:
    """Of the positive class's probability, or else of the likeliest class's."""
    chances, labels = evaluation.probabilities, evaluation.actual.values
    if evaluation.plan.task == "binary":
        return _means(evaluation, evaluation.scores, chances[:, 1], labels == 1, (-12, 12))
    confidence = chances.max(axis=1)
    return _means(evaluation, confidence, confidence, chances.argmax(axis=1) == labels, (0, 1))


def _thresholds(evaluation: Evaluation) -> list[Metrics]:
    """What flagging the rows above each would do. Of those that flag the same rows, only one is listed."""
    cuts, chosen = np.unique([*_THRESHOLDS, evaluation.threshold]), evaluation.threshold
    bins, count = np.searchsorted(cuts, evaluation.probabilities[:, 1]), len(cuts) + 1
    by_bin = evaluation.peers.total(np.bincount(bins, minlength=count)), evaluation.binned(bins, count)
    positives = evaluation.binned(bins, count, evaluation.actual.values == 1)
    from_each = np.array([*by_bin, positives])[:, ::-1].cumsum(axis=1)
    (all_rows, weight, positive), *above = from_each.T[::-1].tolist()
    table: dict[float, Metrics] = {}
    for cut, (rows, flagged, hits) in zip(cuts.tolist(), above, strict=True):
        if cut == chosen or (0 < rows < all_rows and rows not in table):
            precision = hits / flagged if flagged else 0
            table[rows] = {"threshold": cut, "rows": int(rows), "share": flagged / weight, "precision": precision}
            table[rows] |= {"recall": hits / positive, "lift": precision * weight / positive}
            if costs := evaluation.plan.costs:
                table[rows]["cost"] = (costs[0] * (flagged - hits) + costs[1] * (positive - hits)) / weight
    return list(table.values())


def _of_curve(curve: Curve) -> Diagnostics:
    recalls, alarms = curve.hits / curve.hits[-1], curve.false_alarms / curve.false_alarms[-1]
    flagged = curve.hits + curve.false_alarms
    spaced = np.unique(np.searchsorted(recalls + alarms, np.linspace(0, 2, 300)).clip(max=len(recalls) - 1))
    spaced = np.unique([*spaced, *(spaced - 1).clip(min=0)])
    caught = np.interp(_ALERT_RATES, [0, *(flagged / flagged[-1])], [0, *curve.hits])
    return {
        "positive_share": curve.hits[-1] / flagged[-1],
        "roc": [[0, 0], *_points(alarms[spaced], recalls[spaced])],
        "precision_recall": _points(*(side[spaced[curve.hits[spaced] > 0]] for side in (recalls, curve.precisions))),
        "alerts": [
            {"rate": rate, "precision": hits / (rate * flagged[-1]), "recall": hits / curve.hits[-1]}
            for rate, hits in zip(_ALERT_RATES, caught.tolist(), strict=True)
        ],
    }


def _of_numbers(evaluation: Evaluation) -> Diagnostics:
    labels, scores = evaluation.actual.values, evaluation.scores.astype(np.float64)
    reach = 4 * evaluation.metrics(["rmse"])["rmse"] or 1.0
    centre = evaluation.mean(lambda _, predicted: predicted)
    spread = 4 * evaluation.mean(lambda _, predicted: (predicted.astype(np.float64) - centre) ** 2) ** 0.5 or 1.0
    weights = evaluation.binned(_bins(labels - scores, -reach, reach, 41), 41)
    found: Diagnostics = {
        "residuals": _points(np.linspace(-reach, reach, 83)[1::2], weights / weights.sum()),
        "calibration": _means(evaluation, scores, scores, labels, (centre - spread, centre + spread)),
    }
    if (bounds := evaluation.bounds) is not None:
        widths, usual = bounds[:, 1] - bounds[:, 0], evaluation.metrics(["width"])["width"] or 1.0
        order = np.log(widths / usual + 1e-9)
        found["coverage_by_width"] = _means(evaluation, order, widths, is_within(labels, bounds), (-8, 4))
    return found


def _means(
    evaluation: Evaluation, order: Vector, predicted: Vector, actual: Vector, span: tuple[float, float]
) -> Points:
    """Mean prediction and mean outcome in about ten groups of equal weight along `order`."""
    bins = _bins(order, *span, _FINE_BINS)
    weights = evaluation.binned(bins, _FINE_BINS)
    rows = evaluation.peers.total(np.bincount(bins, minlength=_FINE_BINS))
    groups = ((np.cumsum(weights) - weights / 2) / weights.sum() * 9.999).astype(np.int64)
    totals = np.bincount(groups, weights) * (np.bincount(groups, rows) >= MIN_ROWS)  # or a point would be one row
    means = [
        ratio(np.bincount(groups, evaluation.binned(bins, _FINE_BINS, side)), totals)[totals > 0]
        for side in (predicted, actual)
    ]
    return _points(*means)


def _bins(values: Vector, low: float, high: float, count: int) -> Vector:
    bins: Vector = ((values - low) / (high - low) * count).clip(0, count - 1).astype(np.int64)
    return bins


def _points(across: Vector, up: Vector) -> Points:
    return [[float(f"{x:.8g}"), float(f"{y:.8g}")] for x, y in zip(across, up, strict=True)]
