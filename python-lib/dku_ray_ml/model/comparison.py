"""The one comparison of a new run with the model in use, which promotion and the check both go by."""

import math
from typing import NamedTuple

from ..errors import listed
from ..metrics.figures import Skill
from ..metrics.plan import error_of, merit
from .documents import Comparison, HeldOut, RunMetrics, held_out

# Of the error of the model in use. An interval covers the choice of rows, but two trainings also differ by about this.
_MARGIN = 0.02
_MIN_SKILL_KEPT = 2 / 3  # rows that teach less than this share of what the last ones did are taken to be broken


class Finding(NamedTuple):
    is_acceptable: bool
    reason: str


def compare_with_in_use(metrics: RunMetrics, in_use: str, name: str = "", tolerance: float = 0) -> Finding:
    """Whether the run may replace `in_use`, by the metric `name`: not if it is clearly worse, or cannot be compared."""
    compared, own = metrics["in_use"], held_out(metrics)
    if not own or not compared or compared["run"] != in_use:
        return Finding(False, f"It was not measured against the model now in use, {in_use}.")
    skill, skill_in_use = metrics.get("skill"), compared.get("skill")
    if (leaks := compared.get("leaks")) and skill and skill["interval"][0] > 0:
        return Finding(True, f"It does without {listed(leaks)}, which flattered the figures of {in_use}.")
    name = name or compared.get("metric", metrics["deciding"])
    if not (ends := compared.get("difference", {}).get(name)):
        why = compared.get("problem", f"The validation rows are too few to give {name} an interval.")
        return Finding(False, f"It cannot be compared with {in_use}. {why}")
    found = _by_metric(own, compared, name, ends, tolerance)
    is_tolerated = tolerance and _shortfall(own, compared.get("recorded"), name) <= tolerance
    if found.is_acceptable and not is_tolerated and skill and skill_in_use and _has_collapsed(skill, skill_in_use):
        return Finding(
            False,
            f"It predicts its validation rows far worse than {in_use} predicted its own. On a scale from 0 for chance "
            f"to 1, its skill is {skill['value']:.2f} against {skill_in_use['value']:.2f}, so the target or a main "
            "feature may be broken.",
        )
    return found


def _by_metric(own: HeldOut, compared: Comparison, name: str, ends: list[float], tolerance: float) -> Finding:
    """`ends` are those of the difference's interval, on the same rows."""
    ours, theirs = compared.get("own", own["figures"])[name], compared["validation"][name]
    margin = tolerance or _MARGIN * abs(error_of(name, theirs))
    worst, best = sorted(merit(name, end) for end in ends)
    facts = (
        f"On the same rows its {name} is {ours:.5g} against {theirs:.5g} for {compared['run']}, and the 95% interval "
        f"of the difference is {ends[0]:+.3g} to {ends[1]:+.3g}"
    )
    if best >= -margin - 1e-9:
        return Finding(True, f"{facts}, so it is {'clearly better' if worst > 0 else 'not clearly worse'}.")
    if not compared["may_have_seen"]:
        return Finding(False, f"{facts}, so it is clearly worse.")
    return _on_own_rows(own, compared, name, margin)


def _shortfall(own: HeldOut, recorded: HeldOut | None, name: str) -> float:
    """How much worse the new run's figure is than the one that the model in use had on its own validation rows."""
    if not recorded or name not in recorded["figures"]:
        return math.inf
    return merit(name, recorded["figures"][name]) - merit(name, own["figures"][name])


def _has_collapsed(new: Skill, old: Skill) -> bool:
    """Whether the skill fell far below the old run's. This catches shuffled labels, on which both models do badly."""
    noise = math.hypot(new["interval"][1] - new["value"], old["value"] - old["interval"][0])
    return old["interval"][0] > 0 and new["value"] < min(_MIN_SKILL_KEPT * old["value"], old["value"] - noise)


def _on_own_rows(own: HeldOut, compared: Comparison, name: str, margin: float) -> Finding:
    """The model in use won on rows that it may have learned from, so each is judged on its own validation rows."""
    seen = f"{compared['run']} may have learned from this run's validation rows"
    recorded = compared.get("recorded")
    if not recorded or name not in recorded["figures"] or name not in own["intervals"]:
        return Finding(True, f"{seen}, and has no comparable figure of its own, so nothing shows this run to be worse.")
    ours, theirs = own["figures"][name], recorded["figures"][name]
    intervals = own["intervals"][name], recorded["intervals"].get(name, own["intervals"][name])
    noise = math.hypot(*((high - low) / 2 for low, high in intervals))
    is_worse = _shortfall(own, recorded, name) > noise + margin
    return Finding(
        not is_worse,
        f"{seen}, so each run is judged on its own validation rows. This run's {name} is {ours:.5g} against "
        f"{theirs:.5g}, so it is {'clearly worse' if is_worse else 'not clearly worse'}.",
    )
