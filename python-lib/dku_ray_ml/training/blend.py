"""A blend: fitting its members side by side on the sample, and joining them into one booster."""

import json
from dataclasses import dataclass
from functools import partial

import numpy as np
import xgboost

from ..channel.events import emit
from ..columns.arrays import Matrix
from ..errors import JobError
from ..model.documents import SearchRecord
from ..workers.worker import Worker
from .boosting.schedule import WINDOW
from .config import FeaturePlan, MemberConfig
from .context import Training
from .data.loading import TrainingData
from .parameters import parameters_with
from .search.budget import Budget
from .search.sample_fit import SampleFit
from .search.tasks import Coroutine, Task, TaskContext, result_of, side_by_side
from .training_set import TrainingSet

BLEND_LABEL = "A blend of settings"  # in the report


@dataclass(frozen=True)
class FittedMember:
    index: int  # among the config's members
    booster: bytes
    rounds: int
    has_all_rounds: bool


def fit_members(
    training: Training, rows: TrainingSet, features: FeaturePlan, members: list[MemberConfig], budget: Budget
) -> Coroutine[list[FittedMember]]:
    """Returns the first member even if the time cut it short, and drops any other that did not finish.

    The sample must cover all the rows.
    """

    weight_unit = rows.profile.train.weight_unit

    def fit_one(index: int) -> Coroutine[FittedMember | None]:
        name = f"model {index + 1}"
        fitted: FittedMember | None = training.stages.get(name, None)
        if not fitted:
            function = partial(_fit_member, index, members[index], features, weight_unit)
            fitted = yield from result_of(Task(name, rows.sample, function, budget, min_seconds=1 if index else 0))
            training.stages.put(name, fitted, progress=name)
        return fitted

    if len(members) > 1:
        emit({"event": "progress", "text": f"Fitting {len(members)} models for the blend"})
    found = yield from side_by_side(*map(fit_one, range(len(members))))
    return [one for one in found if one and (one.has_all_rounds or not one.index)]


def _fit_member(
    index: int, member: MemberConfig, features: FeaturePlan, weight_unit: float, context: TaskContext
) -> FittedMember:
    encoding, matrix = context.sample.encoded(features)
    parameters = parameters_with(context.sample.settings, encoding, member.parameters)
    parameters["seed"] = member.parameters["seed"]  # it follows from the user's, and must differ between members
    fit, rounds = SampleFit(context, encoding, matrix, parameters, weight_unit, np.arange(len(matrix)), np.arange(1)), 0
    while rounds < member.rounds and (context.budget.left or not rounds):
        fit.boost(range(rounds, rounds := min(rounds + WINDOW, member.rounds)))
    return FittedMember(index, bytes(fit.booster.save_raw("ubj")), rounds, rounds == member.rounds)


def with_members(record: SearchRecord, members: list[MemberConfig], is_cut_short: bool) -> SearchRecord:
    """The search's record for a model of these members. One member alone is no blend."""
    labels = [member.label for member in members] if len(members) > 1 else []
    lines = [line for line in record["tried"] if labels or line["label"] != BLEND_LABEL]
    return {**record, "tried": lines, "members": labels, "is_cut_short": record["is_cut_short"] or is_cut_short}


def average_boosters(data: TrainingData, boosters: list[bytes], probes: Matrix) -> bytes:
    """One booster with all their trees, whose margin is the mean of theirs. So any XGBoost scores and explains it."""
    if len(boosters) == 1:
        return boosters[0]
    return data.pool.with_recovery(lambda: data.pool.first(_mean_booster, boosters, probes))


def _mean_booster(worker: Worker, models: list[bytes], probes: Matrix) -> bytes:
    boosters = [xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(model)) for model in models]
    margins = [booster.inplace_predict(probes, predict_type="margin") for booster in boosters]
    of_trees = [
        booster.inplace_predict(probes, predict_type="margin", base_margin=np.zeros_like(margins[0]))
        for booster in boosters
    ]
    intercepts = (np.array(margins, np.float64) - of_trees).mean(axis=1).reshape(len(models), -1)
    shifts = dict(enumerate(intercepts.mean(axis=0) - intercepts[0]))  # added to the first tree of each output
    trees: list[str] = []
    outputs, ends = [], [0]
    for booster in boosters:
        model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
        ends += [len(trees) + end for end in model["iteration_indptr"][1:]]
        outputs += model["tree_info"]
        for tree, output in zip(model["trees"], model["tree_info"], strict=True):
            shift = float(shifts.pop(output, 0))
            pairs = zip(tree["split_conditions"], tree["left_children"], strict=True)
            tree["split_conditions"] = [value / len(models) + shift if left == -1 else value for value, left in pairs]
            trees.append(json.dumps(tree | {"id": len(trees)}))
        worker.heartbeat()
    document = json.loads(boosters[0][:1].save_raw("json"))
    model = document["learner"]["gradient_booster"]["model"]
    model |= {"trees": "TREES", "tree_info": outputs, "iteration_indptr": ends}
    model["gbtree_model_param"]["num_trees"] = str(len(trees))
    joined = json.dumps(document).replace('"TREES"', f"[{','.join(trees)}]")
    mean = xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(joined.encode()))
    found, scale = mean.inplace_predict(probes, predict_type="margin"), float(np.abs(margins).max())
    if not np.allclose(found, np.mean(margins, axis=0), rtol=0, atol=1e-3 * scale + 1e-5):
        raise JobError("The blend does not predict the mean of its models, so it was not stored. Please report this.")
    return bytes(mean.save_raw("ubj"))
