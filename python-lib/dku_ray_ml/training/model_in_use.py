"""Measuring the model in use on a new run's validation rows, so that the two can be compared."""

from typing import Any

from ..channel.events import say
from ..errors import DataError, ModelError, NotFoundError
from ..metrics.plan import Goal
from ..model.runs import Run, open_run
from ..predict.encoding import Encoding
from ..spec.jobs import TrainJob
from ..workers.context import Context
from ..workers.pool import Crew
from .data.loading import Preparation
from .data.matrix_plan import Layout


def measure_rival(
    job: TrainJob, context: Context, run_id: str, crew: Crew, preparation: Preparation, layout: Layout, goal: Goal
) -> dict[str, Any]:
    """Its figures, or why there are none. A rival that does not fit never fails the new run."""
    try:
        run = open_run(context.stores["output"], run_id)
        encoding = Encoding.from_json(run.features)
        ours, theirs = layout.encoding.target, encoding.target
        if (ours.name, ours.task, set(ours.class_names)) != (theirs.name, theirs.task, set(theirs.class_names)):
            raise ModelError("It has another target, task or set of classes.")
        roles = preparation.roles_for(encoding)

        def attempt() -> dict[str, float]:
            preparation.build(layout)
            crew.all("score_rival", run.features, run.booster_bytes, roles)
            preparation.join()
            return dict(next(crew.all("measure_rival", goal, is_collective=True)))

        figures = crew.persist(attempt)
    except (DataError, ModelError, NotFoundError) as error:
        say(f"The model in use, {run_id}, cannot be measured on these rows. {error}")
        return {"run": run_id, "problem": str(error)}
    if goal.deciding in figures:
        say(f"The model in use, {run_id}, has {goal.deciding} {figures[goal.deciding]:.5g} on the same rows")
    if ours.task == "binary" and ours.class_names != theirs.class_names:
        context.warn(
            f"The positive class is now '{ours.class_names[1]}', but '{theirs.class_names[1]}' in the model in use. "
            f"Set {job.settings.title('positive_class')} to keep it from changing."
        )
    return {
        "run": run_id,
        "validation": figures,
        "may_have_seen": _may_have_seen(run, job, preparation.describe(layout.split)),
    }


def _may_have_seen(rival: Run, job: TrainJob, split: dict[str, Any]) -> bool:
    """Whether it can have trained on rows that are now held out, which flatters it."""
    theirs, is_refitted = rival.record["split"], rival.record["settings"]["refit"]
    if is_refitted or (split["kind"] != "dataset" and split["kind"] != theirs["kind"]):
        return True
    if split["kind"] == "random":  # a row's side follows from its place, which only added files keep
        files = [tuple(file.values()) for file in rival.record["inputs"]["train"]["files"]]
        return theirs != split or files != job.inventories["train"].files[: len(files)]
    return bool(split["kind"] == "group" and theirs != split)
