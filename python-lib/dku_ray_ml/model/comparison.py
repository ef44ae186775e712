"""The one comparison of a new run with the model in use, which promotion and the check both go by."""

import math
from typing import NamedTuple

from ..errors import listed
from ..metrics.plan import as_score, error_of
from ..metrics.records import Skill
from .documents import Comparison, HeldOut, RunMetrics, held_out, of_each_target

# Of the error of the model in use. An interval covers the choice of rows, but two trainings also differ by about this.
_MARGIN = 0.02
_MIN_ROWS_KEPT = 0.1  # a table that shrank further was probably cut short, and its hold-out can show nothing
_MIN_SKILL_KEPT = 2 / 3  # a run with a smaller share of the skill of the model in use probably has broken rows


class Finding(NamedTuple):
    is_acceptable: bool
    reason: str


def compare_with_in_use(metrics: RunMetrics, in_use: str, name: str = "", tolerance: float = 0) -> Finding:
    """Whether the run may replace `in_use`, by the metric `name`: not if it is clearly worse, or cannot be compared."""
    if targets := of_each_target(metrics):
        return _on_every_target(targets, in_use, name, tolerance)
    compared, own = metrics["in_use"], held_out(metrics)
    if not own or not compared or compared["run"] != in_use:
        return Finding(False, f"It was not measured against the model now in use, {in_use}.")
    skill = metrics.get("skill")
    if (leaks := compared.get("leaks")) and skill and skill["interval"][0] > 0:
        return Finding(True, f"It does without {listed(leaks)}, which flattered the metrics of {in_use}.")
    name = name or compared.get("metric", metrics["deciding"])
    recorded, ends = compared.get("recorded"), compared.get("difference", {}).get(name)
    if ends:
        found = _by_metric(own, compared, name, ends, tolerance)
    elif "problem" in compared and recorded and name in recorded["figures"] and name in own["intervals"]:
        margin = tolerance or _MARGIN * abs(error_of(name, recorded["figures"][name]))
        found = _on_own_rows(own, compared, name, margin, f"{in_use} cannot read this run's rows")
        found = found._replace(reason=f"{found.reason} {compared['problem']}")
    else:
        why = compared.get("problem", f"The validation rows are too few to give {name} an interval.")
        return Finding(False, f"It cannot be compared with {in_use}. {why}")
    if not found.is_acceptable or (tolerance and _shortfall(own, recorded, name) <= tolerance):
        return found
    is_clearly_better = ends and min(as_score(name, end) for end in ends) > 0
    rows, rows_in_use = metrics["rows"]["train"], compared.get("training_rows", 0)
    if rows < _MIN_ROWS_KEPT * rows_in_use and not is_clearly_better:
        return Finding(
            False, f"It learned from {rows:,} rows, against {rows_in_use:,} for {in_use}, and is not clearly better."
        )
    fault = _lost_skill(skill, compared) if skill else ""
    return Finding(False, f"{fault}, so the target or a main feature may be broken.") if fault else found


def _on_every_target(targets: dict[str, RunMetrics], in_use: str, name: str, tolerance: float) -> Finding:
    """`name` and `tolerance` hold for the targets that have that metric, or for the one that `name` starts with."""
    named_target, _, metric = name.rpartition(".")
    found = {}
    for target, own in targets.items():
        is_meant = not name or (named_target in ("", target) and metric in own["final"]["validation"])
        found[target] = compare_with_in_use(own, in_use, *((metric, tolerance) if is_meant else ("", 0)))
    is_acceptable = all(one.is_acceptable for one in found.values())
    reasons = (f"For '{target}': {one.reason}" for target, one in found.items() if one.is_acceptable == is_acceptable)
    return Finding(is_acceptable, " ".join(reasons))


def _by_metric(own: HeldOut, compared: Comparison, name: str, ends: list[float], tolerance: float) -> Finding:
    """`ends` are those of the difference's interval, on the same rows."""
    ours, theirs = compared.get("own", own["figures"])[name], compared["validation"][name]
    margin = tolerance or _MARGIN * abs(error_of(name, theirs))
    worst, best = sorted(as_score(name, end) for end in ends)
    facts = (
        f"On the same rows its {name} is {ours:.5g} against {theirs:.5g} for {compared['run']}, and the 95% interval "
        f"of the difference is {ends[0]:+.3g} to {ends[1]:+.3g}"
    )
    if best >= -margin - 1e-9:
        return Finding(True, f"{facts}, so it is {'clearly better' if worst > 0 else 'not clearly worse'}.")
    at_one_level = compared.get("difference_at_one_level", {}).get(name)
    if at_one_level and max(as_score(name, end) for end in at_one_level) >= -margin:
        return Finding(True, f"{facts}. That comes from the overall level alone, which the refit learns anew.")
    if not compared["may_have_seen"]:
        return Finding(False, f"{facts}, so it is clearly worse.")
    return _on_own_rows(
        own, compared, name, margin, f"{compared['run']} may have learned from this run's validation rows"
    )


def _shortfall(own: HeldOut, recorded: HeldOut | None, name: str) -> float:
    """How much worse the new run's metric is than the one that the model in use had on its own validation rows."""
    if not recorded or name not in recorded["figures"]:
        return math.inf
    return as_score(name, recorded["figures"][name]) - as_score(name, own["figures"][name])


def _lost_skill(new: Skill, compared: Comparison) -> str:
    """Shuffled labels make both models do badly on the same rows, so only the earlier skill shows them up."""
    if not (old := compared.get("skill")):
        return ""
    scale, in_use = "On a scale from 0 for chance to 1", compared["run"]
    noise = math.hypot(new["interval"][1] - new["value"], old["value"] - old["interval"][0])
    if old["interval"][0] > 0 and new["value"] < min(_MIN_SKILL_KEPT * old["value"], old["value"] - noise):
        return (
            f"It predicts its validation rows far worse than {in_use} predicted its own. {scale}, its skill is "
            f"{new['value']:.2f} against {old['value']:.2f}"
        )
    # A small hold-out, or one with a few rows of a rare class, cannot show that. The whole table can.
    on_table, third = compared.get("skill_on_table"), old["value"] / 3
    if not on_table or third <= 0 or new["interval"][0] >= third:
        return ""
    if on_table["value"] < third and on_table["interval"][1] < old["value"]:
        return (
            f"Neither it nor {in_use} clearly predicts this table. {scale}, the skill of {in_use} has fallen from "
            f"{old['value']:.2f} to {on_table['value']:.2f}"
        )
    return ""


def _on_own_rows(own: HeldOut, compared: Comparison, name: str, margin: float, why: str) -> Finding:
    """Where no rows are fair to both, each run is measured on its own validation rows."""
    recorded = compared.get("recorded")
    if not recorded or name not in recorded["figures"] or name not in own["intervals"]:
        return Finding(True, f"{why}, and has no comparable metric of its own, so nothing shows this run to be worse.")
    ours, theirs = own["figures"][name], recorded["figures"][name]
    intervals = own["intervals"][name], recorded["intervals"].get(name, own["intervals"][name])
    noise = math.hypot(*((high - low) / 2 for low, high in intervals))
    is_worse = _shortfall(own, recorded, name) > noise + margin
    return Finding(
        not is_worse,
        f"{why}, so each run is measured on its own validation rows. This run's {name} is {ours:.5g} against "
        f"{theirs:.5g}, so it is {'clearly worse' if is_worse else 'not clearly worse'}.",
    )
