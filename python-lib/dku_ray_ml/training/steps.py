"""The train script."""

import math
from dataclasses import dataclass, replace
from typing import Any

from ..channel.events import say
from ..cluster.placement import reserve
from ..errors import ClusterError, DataError, JobError
from ..features.labels import check_positive_class, decide_target
from ..features.profile import Profile
from ..features.treatment import treat
from ..jobs.train.publishing import Trained, publish
from ..jobs.train.xgboost_ray_engine.engine import LibraryEngine, check_python
from ..metrics.plan import Goal
from ..model.runs import id_in_use
from ..predict.encoding import Encoding, Target
from ..rows.splits import Split
from ..spec.jobs import TrainJob
from ..workers.context import Context
from ..workers.pool import Crew
from ..workers.sizing import GB, PROCESS_BYTES, Demand, bytes_per_value, training_bytes
from .auditing import find_leaks, find_shared_rows
from .boosting.engine import Engine, Fit
from .boosting.native import NativeEngine
from .checkpoints import Checkpoint, Checkpoints, Progress
from .data.loading import Preparation
from .data.matrix_plan import Layout, Storage
from .model_in_use import measure_rival
from .parameters import booster_parameters, monotone_columns, requested_task, user_parameters

_NOT_NEGATIVE = ("count:poisson", "reg:tweedie", "reg:gamma", "rank:ndcg", "rank:map", "rank:pairwise")


def run(job: TrainJob, context: Context) -> dict[str, Any]:
    rows, columns = sum(inventory.rows for inventory in job.inventories.values()), job.inventories["train"].columns
    demand = Demand(rows, columns, training_bytes(rows, columns))
    if job.settings.engine == "xgboost_ray":
        check_python()
    checkpoints = Checkpoints(job, context.stores["output"])
    try:
        with context.phase("starting"):
            crew = Crew(job, context, reserve(job, demand), "train_worker.TrainWorker")
        with crew:
            crew.needed_bytes = demand.bytes
            trained = _Training(job, context, crew, checkpoints).run()
        result = publish(job, context, trained)
    except BaseException:
        if rounds := checkpoints.save():
            say(f"A checkpoint of round {rounds} is stored; the next run with these settings and files resumes there")
        raise
    checkpoints.remove()
    return result


@dataclass
class _Fitted:
    layout: Layout
    fit: Fit
    end: Progress
    description: dict[str, Any]
    left_out: dict[str, str]


class _Training:
    def __init__(self, job: TrainJob, context: Context, crew: Crew, checkpoints: Checkpoints) -> None:
        self._settings, self._context, self._crew, self._checkpoints = job.settings, context, crew, checkpoints
        self._job = job
        with context.phase("starting"):
            crew.persist(lambda: None)
        with context.phase("reading"):
            self._data = Preparation(job, context, crew)
            crew.persist(self._data.load)
        is_native = job.settings.engine == "native"
        self._engine: Engine = (
            NativeEngine(crew, self._data) if is_native else LibraryEngine(job.settings, context, crew, self._data)
        )

    def run(self) -> Trained:
        settings, context = self._settings, self._context
        with context.phase("profiling"):
            split, profile = self._data.hold_out()
        target = decide_target(self._data.label_kind, profile, settings, requested_task(settings))
        if warning := check_positive_class(target, settings, user_parameters(settings)):
            context.warn(warning)
        record = self._data.describe(split)
        positive = f", positive class '{target.class_names[1]}'" if target.task == "binary" else ""
        say(
            f"Task: {target.task}{positive}. {profile.train.rows:,} training rows, {profile.validation.rows:,} "
            f"validation rows ({record['description']})"
        )
        if profile.unlabelled:
            context.warn(f"{profile.unlabelled:,} row(s) have no value for '{target.name}' and were dropped.")
        resumed = self._checkpoints.find()
        if resumed and resumed.measured:
            measured = resumed.measured
        else:
            fitted = self._fit(split, profile, target, resumed, None)
            dated = [column.name for column in fitted.layout.encoding.inputs if column.encoding == "date"]
            if dated and record["kind"] == "random":
                context.warn(
                    f"The rows are dated ('{dated[0]}') but were held out at random, which flatters a model of the "
                    f"future. Set {settings.title('time_column')}."
                )
            with context.phase("measuring"):
                measured, resumed = self._measure(fitted), None
        if settings.refit:
            say(
                f"Refitting on all {profile.train.rows + profile.validation.rows:,} rows for {measured['rounds']} "
                "rounds"
            )
            everything = Split(uses_all=True)
            fitted = self._fit(everything, self._data.profile(everything), target, resumed, measured)
        rows = {
            "train": profile.train.rows,
            "validation": profile.validation.rows,
            "dropped": profile.unlabelled,
            "refit": fitted.layout.train_rows * settings.refit,
        }
        return Trained(
            fitted.layout.encoding,
            self._data.schemas["train"].styles(fitted.layout.encoding.owners),
            fitted.left_out,
            fitted.fit.goal,
            fitted.description,
            measured,
            rows,
            record,
            len(self._crew),
            self._crew.restarts,
        )

    def _fit(
        self,
        split: Split,
        profile: Profile,
        target: Target,
        resumed: Checkpoint | None,
        measured: dict[str, Any] | None,
    ) -> _Fitted:
        """The fit that is measured or, given its outcome as `measured`, the refit."""
        settings, context, crew = self._settings, self._context, self._crew
        treatment = treat(self._data.roles, profile, settings, monotone_columns(settings))
        encoding = resumed.encoding if resumed else Encoding(treatment.inputs, target)
        for name, reason in treatment.left_out.items() if not measured else []:
            if name not in settings.exclude and "chosen" not in reason:
                say(f"Left out '{name}': {reason}")
        for warning in treatment.warnings if not measured else []:
            context.warn(warning)
        parameters = booster_parameters(settings, encoding)
        if parameters["objective"] in _NOT_NEGATIVE and (low := min(profile.train.low, profile.validation.low)) < 0:
            raise DataError(
                f"The target '{target.name}' goes down to {low:g}, but {parameters['objective']} needs values of 0 or "
                f"more. Correct them, or change {settings.title('loss')}."
            )
        goal = Goal.of(settings, target.task, parameters)
        parameters = measured["parameters"] if measured else parameters
        fit = Fit(
            parameters,
            goal,
            *((measured["rounds"], 0) if measured else (settings.rounds, settings.early_stopping_rounds)),
        )
        crew.needed_bytes = training_bytes(
            profile.train.rows + profile.validation.rows,
            len(encoding.owners),
            parameters.get("num_class", 1),
            bytes_per_value(encoding.inputs, parameters["max_bin"]),
        )
        with context.phase("binning"):
            reference = resumed.reference if resumed else self._data.reference(split, encoding, parameters["max_bin"])
            layout = Layout(
                split,
                encoding,
                reference,
                profile.train.rows,
                profile.validation.rows,
                self._storage(),
                self._weight_scale(profile),
            )
            crew.persist(lambda: self._data.build(layout))
        with context.phase("refitting" if measured else "boosting"):
            checkpoint = Checkpoint(encoding, reference, resumed.progress if resumed else Progress(), measured)
            fit, end = self._boost(layout, fit, checkpoint)
        kept = fit.kept(end.history)
        if kept < len(end.history):
            say(f"Keeping the best round, {kept}, by {goal.deciding}")

        def finish() -> dict[str, Any]:
            self._data.build(layout)
            crew.all("rest", is_collective=True)
            return dict(next(crew.each("finish", [(end.model, kept)])))

        return _Fitted(layout, fit, end, crew.persist(finish), treatment.left_out)

    def _weight_scale(self, profile: Profile) -> float:
        """XGBoost's regularisation is in units of weight, so weights that sum to 1 would allow no split."""
        if (mean := profile.train.weight / profile.train.rows) >= 0.1:
            return 1.0
        say(f"The weights average {mean:.3g}; training scales them to an average of 1")
        return 1 / mean

    def _storage(self) -> Storage:
        crew = self._crew
        need, limit = PROCESS_BYTES + crew.needed_bytes / len(crew), crew.shape.memory_limit
        if self._settings.engine != "native":
            return "unbinned"
        if need <= limit:
            return "memory"
        sizes = f"Each worker needs about {need / GB:.1f} GB and can have {limit / GB:.1f} GB"
        if self._settings.gpus:
            raise ClusterError(f"{sizes}, and GPUs cannot train from disk. Use more workers, or no GPUs.")
        say(f"{sizes}, so the workers keep their rows on local disk (XGBoost's external memory). That is slower")
        return "disk"

    def _boost(self, layout: Layout, fit: Fit, start: Checkpoint) -> tuple[Fit, Progress]:
        """The end of boosting, with the fit that led there."""

        def offer(progress: Progress) -> None:
            self._checkpoints.offer(replace(start, progress=progress))

        if self._settings.trials == 1 or start.measured:
            return fit, self._engine.fit(layout, fit, start.progress, offer)
        from .tuning import best_trial, tune  # only a search needs Optuna

        end = tune(self._engine, layout, fit, self._settings, start.progress, offer)
        best = best_trial(end.trials, fit)
        say(f"Keeping trial {best['number']}")
        return replace(fit, parameters=fit.parameters | best["parameters"]), replace(
            end, trials=[trial | {"is_best": trial is best} for trial in end.trials]
        )

    def _measure(self, fitted: _Fitted) -> dict[str, Any]:
        layout, goal, crew = fitted.layout, fitted.fit.goal, self._crew

        def attempt() -> dict[str, Any]:
            self._data.gather(layout)
            return dict(next(crew.all("measure", fitted.description["model"], goal, is_collective=True)))

        measured = crew.persist(attempt)
        kept, side = fitted.fit.kept(fitted.end.history), "validation" if layout.validation_rows else "train"
        at_end = fitted.end.history[kept - 1]
        stored, trained = measured["figures"].get(goal.loss, math.nan), at_end[side].get(goal.loss, math.nan)
        if not math.isclose(stored, trained, rel_tol=1e-3, abs_tol=1e-6 * measured["baseline"].get(goal.loss, 1)):
            raise JobError(
                f"The finished model has {goal.loss} {stored:g}, where training saw {trained:g}, so it was not "
                "stored. If training diverged, lower the learning rate."
            )
        if goal.threshold is None and "auc" not in measured["figures"]:
            raise DataError(
                "The threshold cannot be chosen, as the validation rows have one class only. Hold out more rows, or "
                "give a number."
            )
        measured |= {
            "rounds": kept,
            "history": fitted.end.history,
            "in_use": None,
            "parameters": fitted.fit.parameters,
            "trials": fitted.end.trials,
            "leaks": find_leaks(self._data, layout, fitted.description["importance"]),
            "shared_rows": find_shared_rows(self._job, self._data, layout),
        }
        measured["final"] = {"train": at_end["train"], "validation": {}, side: measured.pop("figures")}
        folder = self._context.stores["output"]
        if layout.validation_rows and (rival := id_in_use(folder)):
            measured["in_use"] = measure_rival(self._job, self._context, rival, crew, self._data, layout, goal)
        return measured
