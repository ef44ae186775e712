"""The groups of derived features that a search tries. Each function is a task, which returns its groups by label."""

from collections.abc import Mapping, Sequence

from ...predict.transforms.derived import Derived
from ...predict.transforms.linear import Linear
from ...predict.transforms.target_encoder import TargetEncoder
from ..config import DerivedFeature
from ..parameters import constrained_columns, monotone_columns, user_parameters
from .arithmetic import screen_arithmetic
from .codes import find_codes, find_pairs
from .combinations import screen_combinations
from .sample import Sample
from .tasks import TaskContext
from .trials import Candidate, FoldBoosters, Rung, TrialRules

Groups = dict[str, list[DerivedFeature]]

_MAX_CLASSES = 8  # for pairs and combinations, whose encoders make a feature for each class
_MAX_PAIRS, _MAX_PAIRS_IF_SAMPLED = 28, 12  # fewer, as each is then fitted again on the whole table
_LINEAR_CELLS = 8_000_000  # this bounds the time of the weighted sum


def from_codes(context: TaskContext, candidate: Candidate) -> Groups:
    """The groups that need no booster: target means of code columns and of pairs, and a ridge regression."""
    sample, encoding = context.sample, context.sample.plan.encoding
    sources = _sources(sample, with_time=False)
    code_columns = find_codes(sample, sources)
    types = encoding.feature_types
    categories = [n for n in sources if types[n] == "c"]
    context.heartbeat()
    pairs = find_pairs(sample, code_columns + categories) if len(encoding.target.classes) <= _MAX_CLASSES else []
    pairs = pairs[: _MAX_PAIRS if sample.plan.covers_all_rows else _MAX_PAIRS_IF_SAMPLED]
    of_codes = [TargetEncoder([code], edges=[[]]) for code in code_columns]
    of_pairs = [TargetEncoder(pair, edges=[[], []]) for pair in pairs]
    has_linear = any(isinstance(one.transform, Linear) for one in candidate.features.derived)
    groups: dict[str, Sequence[Derived]] = {
        "Whole numbers as codes": of_codes,
        "Pairs of codes and categories": of_codes + of_pairs if pairs else [],
        "A weighted sum of the columns": []
        if has_linear
        else _linear(sample, [*([code] for code in code_columns), *pairs]),
    }
    return _as_groups(sample, groups)


def from_numbers(context: TaskContext, candidate: Candidate, screened_cells: int) -> Groups:
    sources = _sources(context.sample, with_time=True)
    found = screen_arithmetic(context, candidate.features, sources, screened_cells) if len(sources) > 1 else []
    return _as_groups(context.sample, {"Differences and ratios": found})


def from_residuals(context: TaskContext, candidate: Candidate, rules: TrialRules, rung: Rung) -> Groups:
    sample = context.sample
    if len(sample.plan.encoding.target.classes) > _MAX_CLASSES or not (sources := _sources(sample, with_time=False)):
        return {}
    found = screen_combinations(context, FoldBoosters(context, candidate, rules, rung), sources)
    return _as_groups(sample, {"Combinations of values": found})


def _sources(sample: Sample, with_time: bool) -> list[int]:
    """The features that new ones may be made of. Mixing columns could break a constraint, so those stay out."""
    settings, encoding = sample.settings, sample.plan.encoding
    if user_parameters(settings).get("interaction_constraints") and constrained_columns(settings):
        return []
    # Later rows have new times, so a mean by the time would be of no use.
    times = [encoding.places[name] for name in encoding.periods.columns] if encoding.periods and not with_time else []
    monotone = monotone_columns(settings)
    return [n for n, column in enumerate(encoding.columns) if column.name not in monotone and n not in times]


def _linear(sample: Sample, combinations: list[list[int]]) -> list[Linear]:
    """The ridge regression. It reads the time column only if the target has a trend."""
    encoding, most = sample.plan.encoding, _LINEAR_CELLS // len(sample.labels)
    sources = _sources(sample, with_time=bool(encoding.periods and encoding.periods.has_trend))
    if encoding.target.task == "multiclass" or not 1 < len(sources) <= 4 * most:
        return []
    sources.sort(key=lambda n: encoding.codes[n] > 0)
    return [Linear(sources, combinations=[[sources.index(n) for n in one] for one in combinations[:most]])]


def _as_groups(sample: Sample, groups: Mapping[str, Sequence[Derived]]) -> Groups:
    return {label: [DerivedFeature.of(one, sample.plan.encoding) for one in group] for label, group in groups.items()}
