"""The check: whether the newest run meets thresholds, and is no worse than the model in use."""

from dataclasses import dataclass, replace

from ..errors import ModelError, SettingsError
from ..metrics.plan import as_score, metric_name
from ..metrics.records import Metrics
from ..spec.operations import CheckSettings
from ..storage.store import Folder
from .comparison import compare_with_in_use
from .history import PREVIOUS, whole_run
from .runs import Run, id_in_use, open_run, run_ids


@dataclass(frozen=True)
class Verdict:
    run: Run
    faults: list[str]
    is_rollback: bool = False
    in_use: str | None = None  # after the check

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        return not self.faults

    @property
    def promotes(self) -> bool:
        return self.is_rollback or (self.passed and self.run.record["settings"]["promote"] == "after_check")

    @property
    def message(self) -> str:
        outcome = "was put back" if self.is_rollback else "passed the check" if self.passed else "failed the check"
        in_use = f"The model in use is {self.in_use}." if self.in_use else "No model is in use."
        return " ".join([f"Run {self.run.id} {outcome}.", *self.faults, in_use])


def check(folder: Folder, settings: CheckSettings, user: str = "") -> Verdict:
    """Give the verdict, and put in use a run that waited for it and passed."""
    if (verdict := find_verdict(folder, settings)).promotes:
        verdict.run.promote(user, "It was named in the check." if verdict.is_rollback else "It passed the check.")
    return replace(verdict, in_use=id_in_use(folder))


def find_verdict(folder: Folder, settings: CheckSettings) -> Verdict:
    """Check the newest run, or accept the older one that the settings name. Nothing is written."""
    newest = next(reversed(run_ids(folder)), "")
    wanted = settings.run.strip()
    run = whole_run(folder, wanted) if wanted == PREVIOUS else open_run(folder, wanted or newest)
    if run.id != newest or wanted == PREVIOUS:
        return Verdict(run, [], is_rollback=True)
    run.check_is_measured("checked")
    faults = [
        f"Its {name} is {value:.5g}, {'below' if value < bound else 'above'} the threshold of {bound:g}."
        for given, bound in settings.thresholds.items()
        for name, value in _metrics_named(run, given).items()
        if as_score(name, value) < as_score(name, bound)
    ]
    in_use = id_in_use(folder)
    if run.metrics.get("is_held_back") and in_use != run.id and run.record["settings"]["promote"] != "after_check":
        faults.append(run.metrics["promotion"])
    elif settings.compare and (fault := _comparison(run, in_use, settings)):
        faults.append(fault)
    return Verdict(run, faults)


def _comparison(run: Run, in_use: str | None, settings: CheckSettings) -> str:
    if in_use == run.id:  # then the check only reports, on the model that it replaced
        in_use = (run.metrics["in_use"] or {}).get("run")
    if not in_use:
        return ""
    name = metric_name(settings.metric) if settings.metric and _metrics_named(run, settings.metric) else ""
    found = compare_with_in_use(run.metrics, in_use, name, settings.tolerance)
    return "" if found.is_acceptable else f"{found.reason} To accept it, untick {settings.title('compare')} once."


def _metrics_named(run: Run, given: str) -> Metrics:
    """At least one. With several targets, a name without a target stands for each that has that metric."""
    name, metrics = metric_name(given), checked_metrics(run)
    if not metrics:
        raise ModelError(
            f"Run {run.id} had no validation rows, so it cannot be checked. Train with a hold-out, folds or a "
            "validation dataset."
        )
    if not (found := {own: value for own, value in metrics.items() if name in (own, own.rpartition(".")[2])}):
        raise SettingsError(f"Run {run.id} has no {name}. Choose from {', '.join(metrics)}.")
    return found


def checked_metrics(run: Run) -> Metrics:
    """Those of the validation rows, or else the mean of the folds."""
    folds = run.metrics.get("cross_validation")
    return run.metrics["final"]["validation"] or (folds["mean"] if folds else {})
