"""The runs macro."""

from collections.abc import Mapping
from typing import Any

from ..errors import Problems
from ..model.history import damage_to_latest, list_promotions, list_runs, whole_run
from ..model.runs import Run, id_in_use, run_ids
from ..pages import render
from ..spec.operations import RunsSettings
from ..storage.store import Folder
from .calls import owner, start_logging
from .folders import named_folder
from .forms import read_form
from .saved_models import activate

_SHOWN = 100


def runs_page(config: Mapping[str, Any]) -> str:
    start_logging()
    problems = Problems()
    settings = read_form(RunsSettings, config, problems)
    problems.raise_any()
    folder = named_folder(settings.folder, settings.partition.strip())
    notice = _use(folder, settings.run.strip(), settings.reason) if settings.run.strip() else damage_to_latest(folder)
    runs = list_runs(folder, _SHOWN)
    names = list(dict.fromkeys(name for run in runs for name in run["metrics"]))[:8]
    return render(
        "runs.html",
        runs=runs,
        names=names,
        promotions=list_promotions(folder, _SHOWN),
        notice=notice,
        total=len(run_ids(folder)),
    )


def _use(folder: Folder, wanted: str, reason: str) -> str:
    """The saved model goes first: if DSS refuses that, nothing has changed."""
    run, former = whole_run(folder, wanted), id_in_use(folder, may_be_damaged=True)
    served = Run(folder, former).record["settings"].get("saved_model") if former and former in run_ids(folder) else ""
    activate(run)
    run.promote(owner("runs").user, reason or "It was chosen in the macro.")
    id = run.id
    if name := run.record["settings"].get("saved_model"):
        return f"Run {id} is now in use, and is the active version of the saved model '{name}'."
    if served:
        return f"Run {id} is now in use. It is no version of the saved model '{served}', which still serves {former}."
    return f"Run {id} is now in use."
