"""The metrics for each value or range of a column, and which of those do clearly worse than all the rows."""

from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..columns.arrays import Vector, to_numpy
from ..columns.privacy import MIN_ROWS
from ..columns.values import DAY_MS, as_numbers, decoded
from .bootstrap import Resampled, Spread
from .curves import Peers
from .diagnostics import MOST_CLASSES_SHOWN
from .evaluation import Evaluation
from .plan import error_of
from .quantiles import quantiles
from .records import RATES, Metrics, SegmentGap, SegmentNote

LEAST_ROWS = 30
_FEW_VALUES, _MOST_VALUES, _RANGES, _COUNTED_VALUES = 12, 60, 5, 10_000
_LEAST_BEHIND_A_RATE = 10  # rows in its denominator, for a segment to count in a gap
_CLEARLY = 1.1  # times the error of all the rows


class Segmented(NamedTuple):
    metrics: dict[str, dict[str, Metrics]]
    notes: dict[str, dict[str, SegmentNote]]
    gaps: dict[str, dict[str, SegmentGap]]


class _Rate(NamedTuple):
    value: float
    segment: str
    spread: Spread


def by_segment(whole: Evaluation, spread: Spread, deciding: str, columns: Mapping[str, list[pa.Array]]) -> Segmented:
    """Every worker must call this. A column is in chunks, each of text, instants or float64."""
    divided = {name: _divided(chunks, whole) for name, chunks in columns.items()}
    tail = 0.025 / max(sum(len(names) for names, _ in divided.values()), 1)  # of many, one would stand out by chance
    has_curves = whole.plan.task != "multiclass" or whole.scores.shape[1] <= MOST_CLASSES_SHOWN
    metrics = [name for name in whole.plan.final if has_curves or name not in ("auc", "average_precision")]
    overall = whole.metrics([deciding])
    rates = RATES if whole.plan.task == "binary" else ()
    found = Segmented({name: {} for name in columns}, {name: {} for name in columns}, {})
    for column, (names, codes) in divided.items():
        compared: dict[str, list[_Rate]] = {rate: [] for rate in rates}
        for code, rows in enumerate(whole.peers.total(np.bincount(codes, minlength=len(names))).astype(int).tolist()):
            if not rows:
                continue
            part, segment = whole.take(codes == code), names[code]
            values = part.metrics([*metrics, *rates]) if rows >= MIN_ROWS else {}
            found.metrics[column][segment] = {"rows": rows, **values}
            note = found.notes[column][segment] = _note(part, rows, values, deciding, overall, spread, tail)
            if own_rates := {rate: values[rate] for rate in rates if rate in values}:
                resampled = Resampled(part)
                own_spread = resampled.spread(own_rates)
                note["rate_intervals"] = resampled.intervals(own_rates, own_spread)
                negatives, positives = whole.peers.total(np.array([(part.actual.values == n).sum() for n in (0, 1)]))
                behind = dict(zip(RATES, (rows, negatives, positives), strict=True))
                is_group = rows >= LEAST_ROWS and code != len(names) - 2  # (other) is no real group
                for rate, value in own_rates.items():
                    if is_group and behind[rate] >= _LEAST_BEHIND_A_RATE:
                        compared[rate].append(_Rate(value, segment, own_spread))
        found.gaps[column] = {rate: _gap(rate, own) for rate, own in compared.items() if len(own) > 1}
    return found


def _gap(name: str, rates: list[_Rate]) -> SegmentGap:
    """The largest of many gaps is large by chance too, so its interval allows for the number of pairs."""
    lowest, *_, highest = sorted(rates, key=lambda rate: rate.value)
    gap, pairs = highest.value - lowest.value, len(rates) * (len(rates) - 1) / 2
    reach = (highest.spread - lowest.spread).reach(name, 0.025 / pairs) or ()
    interval = [min(max(gap + end, -1), 1) for end in reach]
    return {"highest": highest.segment, "lowest": lowest.segment, "gap": gap, "interval": interval}


def _note(
    part: Evaluation, rows: int, metrics: Metrics, deciding: str, overall: Metrics, spread: Spread, tail: float
) -> SegmentNote:
    if rows < LEAST_ROWS:
        return {"verdict": "too few rows"}
    if deciding not in metrics or deciding not in overall:
        return {"verdict": ""}
    resampled = Resampled(part)
    own = resampled.spread([deciding])
    if not (reach := (own - spread).reach(deciding, tail)):
        return {"verdict": "too few rows"}
    least = min(error_of(deciding, metrics[deciding] + end) for end in reach)
    error, usual = error_of(deciding, metrics[deciding]), error_of(deciding, overall[deciding])
    interval = resampled.intervals({deciding: metrics[deciding]}, own).get(deciding, [])
    return {"verdict": "worse" if least > usual and error > _CLEARLY * usual else "", "interval": interval}


def _divided(chunks: list[pa.Array], whole: Evaluation) -> tuple[list[str], Vector]:
    """The segments' names, and each row's segment. A query is in the first of its rows' segments."""
    types = [kind for kind in whole.peers.gathered(chunks[0].type if chunks else None) if kind]
    if pa.types.is_floating(types[0]) or pa.types.is_timestamp(types[0]):
        parts = (as_numbers(chunk.cast(pa.int64()) if chunk.type != pa.float64() else chunk, "") for chunk in chunks)
        names, codes = _of_numbers(np.concatenate([np.empty(0), *parts]), pa.types.is_timestamp(types[0]), whole.peers)
    else:
        names, codes = _of_text(chunks, whole.peers)
    if len(starts := whole.actual.query_starts):
        codes = np.repeat(np.minimum.reduceat(codes, starts), np.diff(starts, append=len(codes)))
    for name in ("(other)", "(missing)"):
        while name in names:
            name = f"({name})"
        names.append(name)
    return names, codes


def _of_text(chunks: list[pa.Array], peers: Peers) -> tuple[list[str], Vector]:
    def commonest(tables: list[pa.Table]) -> pa.Table:
        sums = pa.concat_tables(tables).group_by("values", use_threads=False).aggregate([("counts", "sum")])
        counts = pa.table({"values": sums["values"], "counts": sums["counts_sum"]})
        return counts.take(
            pc.sort_indices(counts, [("counts", "descending"), ("values", "ascending")])[:_COUNTED_VALUES]
        )

    texts = [pa.array([], pa.string()), *chunks]
    own = commonest([pa.Table.from_struct_array(pc.value_counts(decoded(chunk).drop_null())) for chunk in texts])
    counts = commonest(peers.gathered(own))
    least = MIN_ROWS if len(counts) <= _FEW_VALUES else LEAST_ROWS
    named = counts.filter(pc.greater_equal(counts["counts"], least))["values"][:_MOST_VALUES].combine_chunks()
    codes = (to_numpy(pc.index_in(decoded(c), named).fill_null(len(named))) + to_numpy(c.is_null()) for c in texts)
    return named.to_pylist(), np.concatenate(list(codes))


def _of_numbers(values: Vector, is_dated: bool, peers: Peers) -> tuple[list[str], Vector]:
    def spelled(value: float) -> str:
        if is_dated:
            return str(np.datetime64(int(value), "ms")).removesuffix(".000").removesuffix("T00:00:00")
        return repr(value + 0.0).removesuffix(".0")

    known = values[~np.isnan(values)]
    distinct = np.unique(np.concatenate(peers.gathered(np.unique(known)[: _FEW_VALUES + 1])))
    if len(distinct) <= _FEW_VALUES:
        named = distinct[
            peers.total(np.bincount(np.searchsorted(distinct, known), minlength=len(distinct))) >= MIN_ROWS
        ]
        names = list(map(spelled, named.tolist()))
        codes = np.where(np.isin(values, named), np.searchsorted(named, values), len(named))
    else:
        edges = np.unique(quantiles(known, None, np.arange(1, _RANGES) / _RANGES, peers))
        edges = np.where(edges > distinct[0], edges, distinct[1])  # a common lowest value gets a range of its own
        edges = _rounded(np.unique(edges), distinct[0], is_dated)
        ends = list(map(spelled, edges.tolist()))
        under, last = ("before", "and later") if is_dated else ("under", "and over")
        between = (f"{low} to {under} {high}" for low, high in pairwise(ends))
        names = [f"{under} {ends[0]}", *between, f"{ends[-1]} {last}"]
        codes = np.searchsorted(edges, values, "right")
    return names, np.where(np.isnan(values), len(names) + 1, codes)


def _rounded(edges: Vector, lowest: float, is_dated: bool) -> Vector:
    """As far as moves none by over a tenth of the narrowest range."""
    room = np.diff(edges, prepend=lowest).min() / 10
    if is_dated:
        options = (edges // unit * unit for unit in (DAY_MS, 3_600_000, 1000, 1))
    else:
        options = (np.array([float(f"{edge:.{digits}g}") for edge in edges]) for digits in range(2, 18))
    return next((rounded for rounded in options if np.abs(rounded - edges).max() <= room), edges)
