"""How each column's values, and the predictions, fall into a few bins."""

from collections.abc import Collection, Mapping
from typing import Literal, TypedDict

import numpy as np

from ..columns.arrays import Matrix, Vector
from ..columns.privacy import MIN_ROWS, round_identifying_edges
from ..columns.values import DATED
from ..predict.column_values import ColumnValues
from ..predict.encoding import Encoding, Target
from ..predict.predictor import probabilities
from ..predict.transforms.array import Array, mean_absolute_value
from ..predict.transforms.base import Transform
from ..predict.transforms.category import Category
from ..predict.transforms.date import Date
from ..predict.transforms.text import Text

_DECILES, _COMMON = np.arange(1, 10) / 10, 0.05
_MOST_NAMES, _NAMED_SHARE, _NAMED_ROWS = 20, 0.01, 5
_ROWS, _LEAST_ROWS, _VALUES = 20_000, 1000, 2_000_000
_MOST_GROUPS, _GROUP_ROWS, _SPREAD_ROWS = 20, 50, 50
_TIMES = (1970, 2040), (1e9, 2.2e9), (1e12, 2.2e12)


Kind = Literal["number", "date", "text", "category", "presence"]  # text is counted by its length


class _OfPredictions(TypedDict, total=False):
    classes: list[int]  # from format 3: the rows that are predicted to be of each class


class Distribution(_OfPredictions):
    kind: Kind
    edges: list[float]  # where each bin but the first starts. A date is in days from 2020
    names: list[str]  # of categories. Their counts are followed by those of the `groups`, and of the unseen
    groups: int  # into which the other known categories fall
    counts: list[int]  # the last is of the missing values
    usual_unseen: float  # the share of fresh rows that can have an unseen category, with nothing amiss
    moves_on: bool  # values that go on past the last edge are no drift


class LearnedRows(TypedDict):
    """A Bloom filter of the rows that the stored model learned from."""

    columns: list[str]  # that are hashed, with the label
    sampled_share: float
    bits: str  # in base64
    repeated_share: float  # of the rows that equal another in those columns


class _OfFormat3(TypedDict, total=False):
    learned_rows: LearnedRows
    other_targets: "dict[str, Summary]"  # of a Ludwig run: those after the first, each without `columns`


class Summary(_OfFormat3):
    """`summary.json`."""

    columns: dict[str, Distribution]
    prediction: Distribution | None
    is_in_sample: bool  # the predictions are of rows that the model learned from, and so surer than new ones


def sample_rows(encoding: Encoding) -> int:
    """That a summary is made of."""
    return min(max(_VALUES // len(encoding.columns), _LEAST_ROWS), _ROWS)


def of_columns(
    encoding: Encoding, sample: Mapping[str, Vector], trained_rows: int, times: Collection[str]
) -> dict[str, Distribution]:
    """`sample` has `ColumnValues`. `times` names the columns that order the rows, whatever their type."""
    found = {}
    for column in ColumnValues(encoding).columns:
        values, moves_on = sample[column.name], column.name in times
        if isinstance(column, Category):
            found[column.name] = _of_category(column, values, trained_rows, moves_on or column.kind in DATED)
        else:
            moves_on |= isinstance(column, Date) or (column.kind == "integer" and _counts_up(values, trained_rows))
            found[column.name] = own = _of_numbers(values, moves_on)
            is_by_length = isinstance(column, Text) and not (isinstance(column, Array) and column.holds_numbers)
            own["kind"] = "date" if isinstance(column, Date) else "text" if is_by_length else "number"
    return found


def predicted_values(target: Target, scores: Matrix) -> Vector:
    """The positive class's probability, the likeliest of many classes, the number, or the size of the array."""
    if target.is_array:
        return np.array(
            [mean_absolute_value(np.array(row)) if target.holds_numbers else len(row) for row in scores], np.float32
        )
    if target.task == "multiclass":
        return np.asarray(scores.argmax(axis=1), np.float32)
    return np.asarray(probabilities(scores)[:, 1] if target.classes else scores, np.float32)


def of_predictions(target: Target, values: Vector, threshold: float | None) -> Distribution:
    found = _of_codes(values, target.class_names) if target.task == "multiclass" else _of_numbers(values)
    found["classes"] = predicted_classes(target, values, threshold).tolist()
    return found


def predicted_classes(target: Target, values: Vector, threshold: float | None) -> Vector:
    """How many of the `predicted_values` are of each class. Empty for a number."""
    if not target.classes:
        return np.zeros(0, np.int64)
    numbers = values if target.task == "multiclass" else values > (threshold or 0.5)
    return np.bincount(numbers.astype(np.intp), minlength=len(target.classes))


def as_recorded(column: Transform, trained_rows: int, moves_on: bool) -> Distribution:
    """What any run knows of a column: how often it was missing, or had a pooled category."""
    shares, usual = [1 - column.missing_share, column.missing_share], 0.0
    if isinstance(column, Category):
        shares = [shares[0] - column.pooled_share, column.pooled_share, shares[1]]
        usual = 1 if moves_on or column.kind in DATED else _most_unseen(column, trained_rows)
    found = _no_bins("category" if isinstance(column, Category) else "presence")
    found["counts"], found["usual_unseen"] = [round(share * trained_rows) for share in shares], usual
    return found


def counted(values: Vector, bins: Distribution, vocabulary: list[str]) -> Vector:
    """How many of the values fall in each bin."""
    is_known = np.isfinite(values)
    known = values if is_known.all() else values[is_known]
    if bins["kind"] == "category":
        by_code = np.bincount(known.astype(np.intp), minlength=len(vocabulary) + 1)
        named = [vocabulary.index(name) for name in bins["names"]]
        groups = np.arange(len(vocabulary)) % bins["groups"] + len(named)
        groups[named] = np.arange(len(named))
        by_group = np.bincount(groups, by_code[:-1], len(named) + bins["groups"]).astype(np.int64)
        return np.array([*by_group, by_code[-1], len(values) - len(known)])
    # For a few edges, this is several times as fast as a search.
    from_each = [len(known), *(int(np.count_nonzero(known >= np.float32(edge))) for edge in bins["edges"]), 0]
    return np.array([*-np.diff(from_each), len(values) - len(known)])


def _no_bins(kind: Kind) -> Distribution:
    return Distribution(kind=kind, edges=[], names=[], groups=1, counts=[], usual_unseen=0, moves_on=False)


def _counts_up(values: Vector, trained_rows: int) -> bool:
    """A serial number, a year, or a time in seconds or milliseconds from 1970."""
    if not len(known := values[np.isfinite(values)]):
        return False
    is_serial = np.ptp(known) <= 2 * trained_rows and len(np.unique(known)) == len(known) >= _SPREAD_ROWS
    return bool(is_serial or any(low <= known.min() <= known.max() < high for low, high in _TIMES))


def _of_numbers(values: Vector, moves_on: bool = False) -> Distribution:
    """A bin for each common value, and deciles of the rest; fifths, if the rest are few."""
    known, found = values[np.isfinite(values)].astype(np.float32), _no_bins("number")
    if len(known):
        distinct, counts = np.unique(known, return_counts=True)
        common = distinct[counts >= max(_COMMON * len(known), _NAMED_ROWS)]
        rest = known[~np.isin(known, common)]
        shares = _DECILES[1::2] if len(rest) < len(known) / 2 else _DECILES
        spread = np.quantile(rest if len(rest) >= _SPREAD_ROWS else known, shares, method="lower")
        # Where later values begin. If one row alone has the latest value, the edge lies just below the last few.
        is_last_shared = moves_on and counts[-1] >= MIN_ROWS
        last = [np.sort(known)[-min(MIN_ROWS, len(known))]] if moves_on and not is_last_shared else []
        after = np.nextafter(np.append(common, distinct[-1:] if is_last_shared else common), np.finfo(np.float32).max)
        found["edges"] = round_identifying_edges(np.unique([*spread, *common, *after, *last]), known).tolist()
    found["counts"], found["moves_on"] = counted(values, found, []).tolist(), moves_on
    return found


def _of_codes(codes: Vector, vocabulary: list[str], moves_on: bool = False) -> Distribution:
    counts, found = np.bincount(codes[codes < len(vocabulary)].astype(np.intp)), _no_bins("category")
    if not moves_on:
        commonest = np.argsort(-counts, kind="stable")[:_MOST_NAMES]
        named = commonest[counts[commonest] >= max(_NAMED_SHARE * len(codes), _NAMED_ROWS)]
        found["names"], others = [vocabulary[code] for code in named], int(counts.sum() - counts[named].sum())
        found["groups"] = max(min(others // _GROUP_ROWS, _MOST_GROUPS), 1)
    found["counts"] = counted(codes, found, vocabulary).tolist()
    return found


def _of_category(column: Category, codes: Vector, trained_rows: int, moves_on: bool) -> Distribution:
    """As Good and Turing found, a fresh row has an unseen value as often as a known row's value only just got in."""
    found = _of_codes(codes, column.vocabulary, moves_on)
    counts = np.bincount(codes[codes < len(column.vocabulary)].astype(np.intp))
    rare = float(counts[counts <= MIN_ROWS].sum()) / len(codes)
    found["usual_unseen"] = 1 if moves_on else min(column.pooled_share + rare, _most_unseen(column, trained_rows))
    return found


def _most_unseen(column: Category, trained_rows: int) -> float:
    return min(
        column.pooled_share + (MIN_ROWS if column.pooled_share else 1) * len(column.vocabulary) / trained_rows, 1
    )
