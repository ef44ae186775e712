"""Metrics for a target of arrays or of text. Each is computed for every row, and then averaged over the rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..columns.arrays import Matrix
from ..columns.lists import item_names, item_numbers
from ..predict.encoding import Target


def row_metrics(target: Target, labels: Sequence[str], predictions: Sequence[Any]) -> Matrix:
    """A row for each label, and a column for each of the task's metrics in `plan.py`.

    The RMSE's column holds squared errors: the root is taken after averaging.
    """
    if target.holds_numbers:
        errors = [_errors(label, predicted, target.name) for label, predicted in zip(labels, predictions, strict=True)]
        return np.array(errors, np.float64).reshape(-1, 2)
    matches = [
        _matches(_items(target, label), _items(target, predicted) if target.task == "text" else predicted, target.task)
        for label, predicted in zip(labels, predictions, strict=True)
    ]
    return np.array(matches, np.float64).reshape(-1, 4)


def constant_prediction(target: Target, labels: Sequence[str]) -> Any:
    """The baseline: the mean array, or as many of the commonest items as a row has on average."""
    if target.holds_numbers:
        arrays = [item_numbers(label, target.name) for label in labels]
        places = np.concatenate([np.arange(len(array)) for array in arrays])
        return np.bincount(places, np.concatenate(arrays)) / np.bincount(places)
    rows = [_items(target, label) for label in labels]
    counts = Counter(item for row in rows for item in row)
    commonest = sorted(counts, key=lambda item: (-counts[item], item))[: max(round(counts.total() / len(rows)), 1)]
    return " ".join(commonest) if target.task == "text" else commonest


def _items(target: Target, text: str) -> list[str]:
    return re.findall(r"\w+|[^\w\s]", text.lower()) if target.task == "text" else item_names(text)


def _errors(label: str, predicted: Sequence[float], name: str) -> tuple[float, float]:
    """A time series is measured as far as both it and the prediction go."""
    actual = item_numbers(label, name)[: len(predicted)]
    errors, count = actual - np.array(predicted[: len(actual)]), max(len(actual), 1)
    return (errors**2).sum() / count, np.abs(errors).sum() / count


def _matches(actual: list[str], predicted: list[str], task: str) -> tuple[float, float, float, float]:
    """F1, precision, recall and exact match. Predicting no item is right for a row that has none."""
    if task == "set":
        actual, predicted = sorted(set(actual)), sorted(set(predicted))
    if actual == predicted:
        return 1, 1, 1, 1
    hits = (Counter(actual) & Counter(predicted)).total()
    return 2 * hits / (len(actual) + len(predicted)), hits / max(len(predicted), 1), hits / max(len(actual), 1), 0
