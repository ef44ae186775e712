"""Whether a run is good enough to be put in use."""

from dataclasses import dataclass, replace

from ..errors import ModelError, SettingsError
from ..metrics.plan import merit, metric_name
from ..spec.operations import CheckSettings
from ..storage.store import Folder
from .documents import RunMetrics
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


def check(folder: Folder, settings: CheckSettings) -> Verdict:
    """Judge, and put in use a run that waited for it."""
    if (verdict := judge(folder, settings)).promotes:
        verdict.run.promote()
    return replace(verdict, in_use=id_in_use(folder))


def unless_worse(metrics: RunMetrics, in_use: str | None) -> tuple[bool, str]:
    """Whether a new run goes in use, and why. In doubt, the model that serves goes on serving."""
    compared, name = metrics["in_use"], metrics["judge"]
    if not in_use:
        return True, "It is put in use, since no other model is in use."
    held = f"It is not put in use, and {in_use} stays:"
    if not compared or compared["run"] != in_use:
        return False, f"{held} it came into use after this one was measured. Train again, or choose by hand."
    if not (ends := compared.get("difference", {}).get(name)):
        why = compared.get("problem", f"The validation rows are too few to give {name} an interval.")
        return False, f"{held} the two cannot be compared. {why} Choose by hand."
    facts = (
        f"on the same rows its {name} is {metrics['final']['validation'][name]:.5g} against "
        f"{compared['validation'][name]:.5g}, and the 95% interval of the difference is "
        f"{ends[0]:+.3g} to {ends[1]:+.3g}"
    )
    worst, best = sorted(merit(name, end) for end in ends)
    if best >= -1e-9:
        verdict = "clearly better" if worst > 0 else "not worse by more than noise"
        return True, f"It is put in use in place of {in_use}: {facts}, so it is {verdict}."
    flattered = (
        " That run may have trained on some of these rows, which flatters it: validate on rows that no run trains on."
    )
    return False, f"{held} {facts}, so it is worse by more than noise.{flattered if compared['may_have_seen'] else ''}"


def judge(folder: Folder, settings: CheckSettings) -> Verdict:
    """Judge the newest run, or accept the older one that the settings name. Nothing is written."""
    newest = next(reversed(run_ids(folder)), "")
    run = open_run(folder, settings.run.strip() or newest)
    if run.id != newest:
        return Verdict(run, [], is_rollback=True)
    faults = []
    for given, bound in settings.thresholds.items():
        name, value = _figure(run, given)
        if merit(name, value) < merit(name, bound):
            faults.append(
                f"Its {name} is {value:.5g}, {'below' if value < bound else 'above'} the threshold of {bound:g}."
            )
    if settings.compare and (fault := _comparison(run, id_in_use(folder), settings)):
        faults.append(fault)
    return Verdict(run, faults)


def _comparison(run: Run, in_use: str | None, settings: CheckSettings) -> str:
    compared, waive = run.metrics["in_use"], f"or untick {settings.title('compare')} once"
    if in_use is None or (in_use == run.id and not compared):
        return ""
    if not compared or in_use not in (run.id, compared["run"]):
        return f"It was not measured against the model now in use, {in_use}. Train again with validation rows, {waive}."
    name, value = _figure(run, settings.metric or run.metrics["deciding"])
    if name not in compared.get("validation", {}):
        problem = compared.get("problem", "")
        return f"It cannot be compared with {compared['run']}. {problem} Use a new folder, {waive}."
    theirs = compared["validation"][name]
    caveat = ""
    if compared["may_have_seen"]:
        caveat = (
            " That run may have trained on some of them, which flatters it: validate on rows that no run trains on, or "
            "raise the tolerance."
        )
    if merit(name, value) < merit(name, theirs) - settings.tolerance - 1e-9:
        if ends := compared.get("difference", {}).get(name):
            caveat = f" The 95% interval of the difference is {ends[0]:+.3g} to {ends[1]:+.3g}.{caveat}"
        return (
            f"Its {name} is {value:.5g}, where {compared['run']} has {theirs:.5g} on the same rows (tolerance "
            f"{settings.tolerance:g}).{caveat}"
        )
    return ""


def _figure(run: Run, given: str) -> tuple[str, float]:
    name, figures = metric_name(given), run.metrics["final"]["validation"]
    if not figures:
        raise ModelError(
            f"Run {run.id} had no validation rows, so it cannot be checked. Train with a hold-out or a validation "
            "dataset."
        )
    if name not in figures:
        raise SettingsError(f"Run {run.id} has no {name}. Choose from {', '.join(figures)}.")
    return name, figures[name]
