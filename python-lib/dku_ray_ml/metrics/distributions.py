"""How each column's values, and the predictions, fall into a few bins."""

from collections.abc import Collection
from dataclasses import replace
from typing import Literal, TypedDict

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..columns.values import DATED
from ..predict.encoding import Encoding, Target
from ..predict.predictor import probabilities
from ..predict.transforms.base import Transform
from ..predict.transforms.category import Category
from ..predict.transforms.date import Date
from ..predict.transforms.derived import Inputs
from ..predict.transforms.number import Number
from ..predict.transforms.text import Text

_DECILES, _COMMON = np.arange(1, 10) / 10, 0.05
_MOST_NAMES, _NAMED_SHARE, _NAMED_ROWS = 20, 0.01, 5
_ROWS, _LEAST_ROWS, _VALUES = 20_000, 1000, 2_000_000
_MOST_GROUPS, _GROUP_ROWS, _SPREAD_ROWS = 20, 50, 50
_TIMES = (1970, 2040), (1e9, 2.2e9), (1e12, 2.2e12)
_POOLED_UNDER = 3  # rows of a category

Kind = Literal["number", "date", "text", "category", "presence"]  # text is counted by its length


class Distribution(TypedDict):
    kind: Kind
    edges: list[float]  # where each bin but the first starts. A date is in days from 2020
    names: list[str]  # of categories. Their counts are followed by those of the `groups`, and of the unseen
    groups: int  # into which the other known categories fall
    counts: list[int]  # the last is of the missing values
    usual_unseen: float  # the share of fresh rows that can have an unseen category, with nothing amiss
    moves_on: bool  # values that go on past the last edge are no drift


class Summary(TypedDict):
    """`summary.json`."""

    columns: dict[str, Distribution]
    prediction: Distribution | None
    is_in_sample: bool  # the predictions are of rows that the model learned from, and so surer than new ones


def sample_rows(encoding: Encoding) -> int:
    """That a summary is made of."""
    return min(max(_VALUES // len(encoding.columns), _LEAST_ROWS), _ROWS)


class Watcher:
    """Reads each of a model's columns as one number, in which a missing value and an unseen category differ."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding, exposure = encoding, encoding.target.exposure
        self.columns = [*encoding.inputs, *([Number(exposure, "float")] if exposure else [])]
        self._plain = list(map(_plain, self.columns))

    def values(self, batch: pa.Table, inputs: Inputs) -> dict[str, Vector]:
        """`inputs` spare most columns a second reading."""
        found = {one.name: inputs.matrix[:, at] for one, at in zip(self.columns, self._encoding.firsts, strict=False)}
        for column, plain in zip(self.columns, self._plain, strict=True):
            is_read = column.name in found and (
                plain is column or (isinstance(column, Category) and not np.isnan(found[column.name]).any())
            )
            if not is_read:
                found[column.name] = np.asarray(plain.apply(batch)[0], np.float32)
        return found

    def summarised(
        self, samples: list[dict[str, Vector]], trained_rows: int, times: Collection[str]
    ) -> dict[str, Distribution]:
        """`times` names the columns that order the rows, whatever their type."""
        found = {}
        for column in self.columns:
            values, moves_on = np.concatenate([one[column.name] for one in samples]), column.name in times
            if isinstance(column, Category):
                found[column.name] = _of_category(column, values, trained_rows, moves_on or column.kind in DATED)
            else:
                moves_on |= isinstance(column, Date) or (column.kind == "integer" and _counts_up(values, trained_rows))
                found[column.name] = own = _of_numbers(values, moves_on)
                own["kind"] = "date" if isinstance(column, Date) else "text" if isinstance(column, Text) else "number"
        return found


def predicted_values(target: Target, scores: Matrix) -> Vector:
    """The positive class's probability, the likeliest of many classes, or the number."""
    if target.task == "multiclass":
        return np.asarray(scores.argmax(axis=1), np.float32)
    return np.asarray(probabilities(scores)[:, 1] if target.classes else scores, np.float32)


def of_predictions(target: Target, values: Vector) -> Distribution:
    return _of_codes(values, target.class_names) if target.task == "multiclass" else _of_numbers(values)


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


def _plain(column: Transform) -> Transform:
    if isinstance(column, Category) and not column.pooled_share:
        return replace(column, pooled_share=1)
    if isinstance(column, Date):
        return replace(column, parts=["instant"], edges=[])
    return replace(column, edges=[]) if isinstance(column, Number) and column.edges else column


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
        after = np.nextafter(np.append(common, distinct[-1:] if moves_on else common), np.finfo(np.float32).max)
        found["edges"] = np.unique([*spread, *common, *after]).tolist()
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
    rare = float(counts[counts <= _POOLED_UNDER].sum()) / len(codes)
    found["usual_unseen"] = 1 if moves_on else min(column.pooled_share + rare, _most_unseen(column, trained_rows))
    return found


def _most_unseen(column: Category, trained_rows: int) -> float:
    return min(
        column.pooled_share + (_POOLED_UNDER if column.pooled_share else 1) * len(column.vocabulary) / trained_rows, 1
    )
