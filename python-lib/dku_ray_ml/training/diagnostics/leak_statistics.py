"""Signs, in a sample of encoded rows, that the validation metrics are too good to be true."""

import math

import numpy as np

from ...columns.arrays import Matrix, Vector
from ...errors import listed
from ...metrics.curves import ratio
from ...predict.encoding import Encoding

_BINS, _CLASSES = 64, 20
_PURE = 0.995
_ROUNDING = 0.01  # of the target's standard deviation


def partial_leaks(encoding: Encoding, rows: Matrix, labels: Vector) -> list[str]:
    """A warning for each column that tells the label on some rows, and is an ordinary column on the others."""
    target, found = encoding.target, {}
    for name, kind, values in zip(encoding.owners, encoding.feature_types, rows.T, strict=True):
        if target.classes:
            groups = _groups(values, is_ordered=kind == "q")
            for index in np.argsort(-np.bincount(labels.astype(np.int64)))[:_CLASSES]:
                if share := _share_told(groups, labels == index):
                    found[name] = f"{share:.0%} of the rows whose '{target.name}' is '{target.class_names[index]}'"
        elif kind == "q" and (share := _share_copied(values, labels.astype(np.float32))):
            found[name] = f"'{target.name}' on {share:.0%} of the rows"
    return [
        f"Likely target leak on part of the rows: '{name}' alone gives away {what}. If that column is not known at "
        "prediction time, leave it out."
        for name, what in found.items()
    ]


def formula_leak(names: list[str], rows: Matrix, labels: Vector, target: str) -> list[str]:
    """A warning if the target is a weighted sum, or a product, of several of these numeric columns."""
    rows, labels = rows.astype(np.float64), labels.astype(np.float64)
    is_factor = (rows > 0).mean(axis=0) > 0.9
    is_positive = (labels > 0) & (rows[:, is_factor] > 0).all(axis=1)
    is_complete = ~np.isnan(rows).any(axis=1)
    formulas = [
        ("sum", np.array(names), np.nan_to_num(rows), labels),
        ("sum", np.array(names), rows[is_complete], labels[is_complete]),  # a part may have gone missing afterwards
        ("product", np.array(names)[is_factor], np.log(rows[is_positive][:, is_factor]), np.log(labels[is_positive])),
    ]
    for kind, candidates, terms, result in formulas:
        if len(parts := candidates[_exact_terms(terms, result)]) > 1:
            return [
                f"Likely target leak: '{target}' is a {kind} of {listed(parts)}. If those columns are not known at "
                "prediction time, leave them out."
            ]
    return []


def _exact_terms(terms: Matrix, result: Vector) -> Vector:
    """A mask of the columns whose weighted sum is the result on most rows, but for rounding. All false if none is."""
    is_used = np.zeros(terms.shape[1], bool)
    if len(np.unique(result)) < 10 or len(result) < 5 * terms.shape[1] + 20:
        return is_used
    scaled = (terms - terms.mean(axis=0)) / np.where(terms.std(axis=0) > 0, terms.std(axis=0), 1)
    design, is_fitted = np.column_stack([scaled, np.ones(len(result))]), np.ones(len(result), bool)
    for _ in range(4):  # each time without the worst rows, which may have been corrected by hand
        weights = np.linalg.lstsq(design[is_fitted], result[is_fitted], rcond=None)[0]
        errors = np.abs(result - design @ weights)
        is_fitted = errors <= np.quantile(errors, 0.85)
    spread = result[is_fitted].std()
    is_rounded = spread > 1 and (result == np.rint(result)).all()
    tolerance = max(_ROUNDING * spread, 0.5 if is_rounded else 0)
    if errors[is_fitted].max() < tolerance:
        is_used = np.abs(weights[:-1]) > max(_ROUNDING * spread, tolerance / 5)
    return is_used


def could_repeat(rows: Matrix, among: int) -> bool:
    """Whether a row like these may well meet its double among so many, were the columns independent."""
    shares = (np.unique(values, return_counts=True)[1] / len(rows) for values in rows.T)
    return among * math.prod(float((share**2).sum()) for share in shares) > 1e-3


def shared_share(of_validation: Vector, of_training: Vector, is_chance_likely: bool) -> float:
    """The share of validation rows that are training rows too; 0 if chance explains it.

    Each argument has, for a sample of rows, how often each occurs in training. Where few columns make rows repeat
    anyway, a training row has a second copy as often as a new row has a first. Where they do not, many copies
    come from oversampling before the split.
    """
    shared, by_chance = float((of_validation > 0).mean()), float((of_training > 1).mean())
    by_chance = by_chance if is_chance_likely else min(by_chance, 0.2)
    middle = (shared + by_chance) / 2
    error = math.sqrt(middle * (1 - middle) * (1 / len(of_validation) + 1 / len(of_training)))
    # Rows that repeat anyway can do so more often in another period, so there it takes far more.
    return shared if shared - by_chance > max(4 * error, 0.2 if is_chance_likely else 0.02) else 0.0


def _groups(values: Vector, is_ordered: bool) -> Vector:
    """A group for what is missing, and one for each category, each common number and each range between those."""
    is_missing = np.isnan(values)
    present = values[~is_missing]
    groups = np.zeros(len(values), np.int64)
    if is_ordered and len(present):
        edges = np.unique(np.quantile(present, np.linspace(0, 1, min(_BINS, 2 + len(present) // 30)), method="lower"))
        below = np.searchsorted(edges, present)
        present = 2 * below + (edges.take(below, mode="clip") == present)
    groups[~is_missing] = present + 1
    return groups


def _share_told(groups: Vector, is_class: Vector) -> float:
    """The share of a class that lies in groups of that class alone. A strong honest column shades into those."""
    rate = float(is_class.mean())
    if not 0 < rate <= 0.7:
        return 0.0
    sizes = np.bincount(groups)
    rates = ratio(np.bincount(groups, is_class), sizes)
    is_pure = rates >= _PURE
    told = sizes[is_pure & (sizes * math.log10(rate) < -6)].sum()  # too many rows to be chance
    nearly = sizes[~is_pure & (rates > (1 + rate) / 2)].sum()
    share = min(float(told / is_class.sum()), 1.0)
    return share if share >= 0.05 and nearly < told / 2 and told >= 20 else 0.0


def _share_copied(values: Vector, labels: Vector) -> float:
    """The share of rows where the column is the label, or follows it exactly wherever it is filled."""
    _, indexes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    is_rare = counts[indexes] < 0.01 * len(labels)  # a common label is met by chance
    equal = (is_rare & (values == labels)).sum()
    is_filled = np.isfinite(values) & (values != 0) & (values != -1)
    if min(len(np.unique(side[is_filled])) for side in (values, labels)) > 20:
        ranks = np.argsort(np.argsort([values[is_filled], labels[is_filled]]))
        equal = max(equal, is_filled.sum()) if np.abs(np.corrcoef(ranks)).min() > 0.9995 else equal
    return float(equal / len(labels)) if equal >= max(0.1 * len(labels), 20) else 0.0
