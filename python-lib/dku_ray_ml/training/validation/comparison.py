"""Measuring a new model and the one in use on the same rows, so that the two can be compared."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...channel.events import say
from ...columns.arrays import Vector
from ...errors import DataError, ModelError, NotFoundError
from ...metrics.bootstrap import Resampled
from ...metrics.evaluation import Evaluation
from ...metrics.levels import at_the_labels_level
from ...metrics.plan import MetricPlan, as_score, is_reweighted
from ...metrics.records import Intervals, Metrics
from ...metrics.scored import Scored
from ...metrics.uncertainty import skill_of
from ...model.documents import Comparison, HeldOut, SplitRecord, held_out
from ...model.runs import ModelFiles, Run, id_in_use, model_of, open_run
from ...predict.base_model import BaseModel
from ...predict.encoding import Encoding, Features, Target
from ...predict.transforms.date import Date
from ...rows.splits import Division, Split
from ...table.roles import Roles, check_present
from ...workers.worker import Worker
from ..data.loading import HeldRows, TrainingData
from ..data.split_record import Unseen, unseen_by
from ..parameters import user_parameters
from .fold_models import FoldModel, score_out_of_fold

_MIN_UNSEEN = 0.5  # of the validation rows. With fewer, all are used, and the comparison allows for that
_MIN_LEAK_GAIN = 0.1  # a model with this importance on a column that is now left out relies on a leak
_SKILL_ROWS = 20_000  # of the whole table, on which the model in use is also tried
_IMPOSSIBLE = -100.0  # the margin of a class that a model does not know


@dataclass(frozen=True)
class _ComparisonInputs:
    ours: Sequence[FoldModel]
    their_features: Features
    their_files: ModelFiles
    their_roles: Roles  # by which the model in use reads the rows
    plan: MetricPlan
    relearns_level: bool  # a refit on the latest rows follows, and will learn the target's mean again


def compare_with_model_in_use(
    data: TrainingData, ours: list[FoldModel], plan: MetricPlan, split: SplitRecord, will_refit: bool
) -> Comparison | None:
    """The metrics of the model in use on the new model's validation rows, or why there are none.

    `ours` is the new model with its hold-out, or else the folds' models. A model in use that cannot read these rows
    does not fail the training.
    """
    folder = data.context.stores["output"]
    if not ours or not (run_id := id_in_use(folder)):
        return None
    found: Comparison = {"run": run_id}
    try:
        run = _for_same_target(open_run(folder, run_id), ours[0].model.encoding.target)
        features, files = _evaluated_model(run, split)
        found |= _from_its_record(data, run, split)
        if run.is_ludwig and not data.roles.targets:
            raise ModelError("It is a Ludwig model, which the workers of an XGBoost training do not run.")
        has_no_model_before_refit = run.metrics["rows"]["refit"] and run.record["format"] < 3  # none was stored
        unseen = None if has_no_model_before_refit else unseen_by(data, run.record["split"], split)
        roles = _roles_for(data, Encoding.from_json(features))
        inputs = _ComparisonInputs(ours, features, files, roles, plan, will_refit and split["kind"] == "time")
        with data.context.phase("measuring"):
            found |= data.together(_measure_both, inputs, unseen, _SKILL_ROWS / data.table_rows)
    except (DataError, ModelError, NotFoundError) as error:
        say(f"The model in use, {run_id}, cannot be measured on these rows. {error}")
        return found | {"problem": re.sub(r" holds '.*', which is", " holds a value that is", str(error), flags=re.S)}
    found["metric"] = _metric(data, run, plan, found)
    if split["kind"] == "dataset" and "recorded" in found:
        found["may_have_seen"] |= _is_too_good(found, found["recorded"], plan.loss)
    return found


def _from_its_record(data: TrainingData, run: Run, split: SplitRecord) -> Comparison:
    gains, rows = run.metrics["importance"], run.metrics["rows"]
    found: Comparison = {
        "leaks": [name for name in data.leaky_columns if gains.get(name, 0) >= _MIN_LEAK_GAIN],
        "training_rows": rows["train"],
    }
    if (recorded := held_out(run.metrics)) and not _was_easier(data, run, split):
        found["recorded"] = recorded
        if skill := run.metrics.get("skill"):
            found["skill"] = skill
    return found


def _for_same_target(run: Run, ours: Target) -> Run:
    """A growing table may gain a class."""
    run.check_is_measured("compared")
    run = next((one for one in run.by_target() if one.encoding.target.name == ours.name), run)
    theirs = run.encoding.target
    if (ours.name, ours.task) != (theirs.name, theirs.task) or not set(ours.class_names) >= set(theirs.class_names):
        raise ModelError("It has another target, task or set of classes.")
    if ours.exposure != theirs.exposure:
        raise ModelError("It has another exposure.")
    return run


def _evaluated_model(run: Run, split: SplitRecord) -> tuple[Features, ModelFiles]:
    """A refitted model has learned from its hold-out, which ours overlaps. So its model from before that stands in."""
    is_new_data = split["kind"] == "dataset" and run.record["split"]["kind"] != "dataset"
    measured = None if is_new_data else run.before_refit()
    return measured or (run.features, run.model_files)


def _metric(data: TrainingData, run: Run, plan: MetricPlan, found: Comparison) -> str:
    """Weights on a class spoil the log loss by design, so they leave only the order of the rows to compare."""
    has_other_weights = run.record["settings"].get("weight", "") != data.settings.weight
    is_skewed = is_reweighted(run.record.get("xgboost_parameters", {})) or is_reweighted(user_parameters(data.settings))
    name = "auc" if plan.deciding == "logloss" and (is_skewed or has_other_weights) else plan.deciding
    return name if name in found["difference"] else plan.loss


def _is_too_good(found: Comparison, recorded: HeldOut, loss: str) -> bool:
    """A validation dataset may be cut from a model's training rows. It then does better than on its own hold-out."""
    if loss not in recorded["intervals"] or loss not in found["validation"]:
        return False
    return as_score(loss, found["validation"][loss]) > max(as_score(loss, end) for end in recorded["intervals"][loss])


def _was_easier(data: TrainingData, run: Run, split: SplitRecord) -> bool:
    """Whether its hold-out was random, and the settings have since changed to one by time or by group."""
    before: Mapping[str, object] = run.record["settings"]
    has_changed = any(before.get(name) != getattr(data.settings, name) for name in ("split", "time_column", "split_by"))
    return has_changed and run.record["split"]["kind"] == "random" and split["kind"] in ("time", "group")


def _roles_for(data: TrainingData, encoding: Encoding) -> Roles:
    """How to read the validation rows for another run's encoding."""
    schema, ours = data.schemas.get("validation", data.schemas["train"]), data.roles
    names = encoding.names
    check_present(schema, names, names, "The data")
    inputs = {column.name: "text" if column.reads_text else "number" for column in encoding.inputs}
    dates = [column for column in encoding.inputs if isinstance(column, Date) and not column.is_compact]
    for column in dates:
        inputs[column.name] = form if (form := ours.inputs.get(column.name, "")) in ("date", "text") else "timestamp"
    kinds = {name: schema.columns[name].kind for name in names} | ours.kinds
    zones = {column.name: column.zone for column in dates if column.zone} | ours.zones
    related = {name: form for name, form in (ours.inputs | ours.related).items() if name not in inputs}
    styles = {name: style for name, style in ours.styles.items() if inputs.get(name) != "text"}
    styles |= {column.name: column.style for column in encoding.inputs if column.style}
    return Roles(inputs, {}, kinds, zones, related, styles, ours.targets)


def _measure_both(worker: Worker, inputs: _ComparisonInputs, unseen: Unseen | None, skill_rate: float) -> Comparison:
    """On the validation rows that are `unseen` by the model in use, if there are enough of those. Else on all."""
    ours, plan, target = inputs.ours, inputs.plan, inputs.ours[0].model.encoding.target
    mask = unseen.mask if unseen and _share_unseen(worker, ours, unseen) >= _MIN_UNSEEN else None
    new = score_out_of_fold(worker, ours, mask=mask).evaluation(plan, worker.peers)
    held = _read_as(worker, worker.get(HeldRows), inputs.their_roles)
    theirs = model_of(inputs.their_features, inputs.their_files, worker.threads, worker.heartbeat)

    def their_evaluation(splits: list[Split], mask: Callable[[pa.Table], Vector] | None) -> Evaluation:
        batches = (batch for split in splits for batch in held.validation_rows(split, mask))
        return _in_our_classes(worker, Scored.of(theirs, batches, target), theirs, target, plan)

    old = their_evaluation([one.split for one in ours], mask)
    new_metrics, old_metrics = new.metrics(plan.final), old.metrics(plan.final)
    found: Comparison = {
        "rows": new.rows(),
        "own": new_metrics,  # stored keys: "own" is the new model, and "validation" the one in use
        "validation": old_metrics,
        "difference": _difference(new, old, new_metrics, old_metrics),
        "may_have_seen": not mask,
    }
    if inputs.relearns_level:
        new, old = at_the_labels_level(new), at_the_labels_level(old)
        found["difference_at_one_level"] = _difference(new, old, new.metrics(new_metrics), old.metrics(old_metrics))
    if "validation" not in held.shares:
        drawn = ours[0].split.on_all_rows().divided(Division(edges=(0, min(skill_rate, 1))))
        if skill := skill_of(their_evaluation([drawn], None), {}, {}):
            found["skill_on_table"] = skill
    return found


def _difference(new: Evaluation, old: Evaluation, new_metrics: Metrics, old_metrics: Metrics) -> Intervals:
    differences = {name: value - old_metrics[name] for name, value in new_metrics.items() if name in old_metrics}
    return (Resampled(new).spread(differences) - Resampled(old).spread(differences)).around(differences)


def _share_unseen(worker: Worker, ours: Sequence[FoldModel], unseen: Unseen) -> float:
    masks = [unseen.mask(batch) for one in ours for batch in worker.get(HeldRows).side(one.split, True)]
    count, rows = worker.peers.total(np.array([sum(mask.sum() for mask in masks), sum(map(len, masks))]))
    return float(count / rows)


def _read_as(worker: Worker, held: HeldRows, roles: Roles) -> HeldRows:
    """Reads the rows again if that model needs other columns."""
    if roles.inputs.items() <= held.roles.inputs.items():
        return held
    assert held.keys
    name = "validation" if "validation" in held.shares else "train"
    again = HeldRows(worker, {name: held.shares[name]}, roles, held.settings)
    again.set_keys(held.keys)
    return again


def _in_our_classes(worker: Worker, scored: Scored, model: BaseModel, target: Target, plan: MetricPlan) -> Evaluation:
    """At that model's own threshold."""
    scores, threshold = scored.calibrated, model.threshold or 0.5
    ours, theirs = target.class_names, model.encoding.target.class_names
    if ours != theirs and target.task == "binary":
        scores, threshold = -scores, 1 - threshold
    elif ours != theirs:
        scores = np.full((len(scores), len(ours)), _IMPOSSIBLE)
        scores[:, [ours.index(name) for name in theirs]] = scored.calibrated
    return replace(scored, calibrated=scores).evaluation(replace(plan, threshold=threshold), worker.peers)
