"""A blend: fitting its other members side by side, and joining all members into one booster."""

import json
import math
from functools import partial

import numpy as np
import xgboost

from ..channel.events import emit, time_left
from ..columns.arrays import Matrix
from ..errors import JobError
from ..workers.worker import Worker
from .config import FeaturePlan, MemberConfig
from .context import Training
from .data.loading import TrainingData
from .search.budget import Budget
from .search.sample import share_sample
from .search.trials import fit_member
from .training_set import TrainingSet


def fit_other_members(
    training: Training,
    rows: TrainingSet,
    features: FeaturePlan,
    members: list[MemberConfig],
    budget: Budget,
    seconds_each: float,
) -> dict[int, bytes]:
    """By their index, the boosters of those `members` that there is time for. Each worker fits one at a time."""
    data, pool = training.data, training.data.pool
    boosters = training.stages.get("the members", dict[str, bytes]())

    def fit_some(waiting: list[int]) -> list[bytes]:
        share_sample(data, rows.sample)
        some = [members[index] for index in waiting[: len(pool)]]
        return list(pool.each(fit_member, some, features, rows.profile.train.weight_unit, budget.left))

    while budget.left and (waiting := [index for index in range(len(members)) if str(index) not in boosters]):
        left = time_left(min(seconds_each * math.ceil(len(waiting) / len(pool)), budget.left))
        emit(
            {"event": "progress", "text": f"Fitting model {waiting[0] + 2} of {len(members) + 1} for the blend, {left}"}
        )
        fitted = pool.with_recovery(partial(fit_some, waiting))
        boosters = boosters | {str(index): booster for index, booster in zip(waiting, fitted, strict=False) if booster}
        training.stages.put("the members", boosters, progress=f"model {len(boosters) + 1}")
    return {index: boosters[str(index)] for index in range(len(members)) if str(index) in boosters}


def average_boosters(data: TrainingData, boosters: list[bytes], probes: Matrix) -> bytes:
    """One booster with all their trees, whose margin is the mean of theirs. So any XGBoost scores and explains it."""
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
