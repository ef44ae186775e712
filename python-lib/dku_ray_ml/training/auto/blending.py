"""`effort: best`: fitting the other members side by side, and joining all into one booster."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import xgboost

from ...channel.events import emit, time_left
from ...columns.arrays import Matrix
from ...errors import JobError
from ...workers.worker import Worker
from ..checkpoints import Searched
from ..data.loading import TrainingData
from ..measuring import finish
from ..steps import Boosted
from .budget import Budget
from .candidates import Candidate
from .designing import Designer
from .sample import share_sample
from .trials import fit_member


def blend(
    data: TrainingData, designer: Designer, lead: Boosted, searched: Searched, save: Callable[[], None], budget: Budget
) -> Boosted:
    """With the members that there is time for."""
    assert searched.design
    members, files = searched.design["members"], searched.files
    seconds = data.context.seconds.get("refitting") or data.context.seconds["boosting"]

    def wave(waiting: list[int]) -> list[bytes]:
        share_sample(data, designer.plan)
        asked = [
            (Candidate(**members[n]["candidate"]), designer.rounds_of(members[n])) for n in waiting[: len(data.pool)]
        ]
        return list(data.pool.each(fit_member, asked, replace(designer.rules, seconds=budget.left)))

    while budget.left and (waiting := [n for n in range(1, len(members)) if _file(n) not in files]):
        left = time_left(min(seconds * np.ceil(len(waiting) / len(data.pool)), budget.left))
        emit({"event": "progress", "text": f"Fitting model {waiting[0] + 1} of {len(members)} for the blend, {left}"})
        models = data.pool.with_recovery(partial(wave, waiting))
        files |= {_file(number): model for number, model in zip(waiting, models, strict=False) if model}
        save()
    fitted = [number for number in range(1, len(members)) if _file(number) in files]
    record = searched.design["record"].copy()
    record["members"] = [members[number]["candidate"]["label"] for number in (0, *fitted)]
    record["is_cut_short"] |= len(fitted) < len(members) - 1
    if not fitted:
        return replace(lead, search=record)
    models = [lead.finished.model, *(files[_file(number)] for number in fitted)]
    model = data.pool.with_recovery(lambda: data.pool.first(_mean_booster, models, lead.plan.probe_rows()))
    return replace(lead, finished=finish(data, lead.plan, model), search=record)


def _file(number: int) -> str:
    return f"member-{number}"


def _mean_booster(worker: Worker, models: list[bytes], probes: Matrix) -> bytes:
    """One booster with all their trees, whose margin is the mean of theirs. So any XGBoost scores and explains it."""
    boosters = [xgboost.Booster({"nthread": worker.threads}, model_file=bytearray(model)) for model in models]
    margins = [booster.inplace_predict(probes, predict_type="margin") for booster in boosters]
    of_trees = [
        booster.inplace_predict(probes, predict_type="margin", base_margin=np.zeros_like(margins[0]))
        for booster in boosters
    ]
    intercepts = (np.array(margins, np.float64) - of_trees).mean(axis=1).reshape(len(models), -1)
    shifts = dict(enumerate(intercepts.mean(axis=0) - intercepts[0]))  # the first one's intercept stays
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
        worker.tick()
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
