"""Measuring the model in use on a new run's validation rows, so that the two can be compared."""

from typing import Any

from ..channel.events import say
from ..errors import DataError, ModelError, NotFoundError
from ..model.goal import Goal
from ..model.runs import open_run
from ..storage.store import Store
from ..table.encoding import Encoding
from .boosting import NativeEngine
from .crew import Crew
from .layout import Layout
from .preparation import Preparation


def measure_rival(
    folder: Store, run_id: str, crew: Crew, preparation: Preparation, layout: Layout, goal: Goal
) -> dict[str, Any]:
    """Its figures, or why there are none. A rival that does not fit never fails the new run."""
    try:
        run = open_run(folder, run_id)
        encoding = Encoding.from_json(run.features)
        ours, theirs = layout.encoding.target, encoding.target
        if (ours.name, ours.task, set(ours.class_names)) != (theirs.name, theirs.task, set(theirs.class_names)):
            raise ModelError("It has another target, task or set of classes.")
        roles = preparation.roles_for(encoding)

        def attempt() -> dict[str, float]:
            preparation.build(layout)
            crew.all("score_rival", run.features, run.booster_bytes, roles)
            NativeEngine(crew, preparation).join()
            return dict(next(crew.all("measure_rival", goal, is_collective=True)))

        figures = crew.persist(attempt)
    except (DataError, ModelError, NotFoundError) as error:
        say(f"The model in use, {run_id}, cannot be measured on these rows. {error}")
        return {"run": run_id, "problem": str(error)}
    if goal.deciding in figures:
        say(f"The model in use, {run_id}, has {goal.deciding} {figures[goal.deciding]:.5g} on the same rows")
    return {"run": run_id, "validation": figures}
