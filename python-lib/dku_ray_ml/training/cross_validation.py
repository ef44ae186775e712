"""Cross-validation and backtests. A fold is a whole training, search and all, on the rows that the workers hold."""

import numpy as np

from ..channel.events import say
from ..errors import DataError
from ..features.profile import Profile
from ..metrics.figures import Figures
from ..metrics.plan import MetricPlan
from ..model.documents import CrossValidation, Fold
from ..predict.encoding import Target
from ..rows.splits import Split
from ..workers.worker import Worker
from .adjusting import adjusted
from .auto.budget import FOLD_SHARE, Budget
from .checkpoints import Checkpoints, Searched
from .data.folding import cut, fold_profile
from .data.loading import HeldRows, TrainingData
from .data.split_record import spelled_time
from .fitting import Fitter
from .fold_models import FoldModel, score_out_of_fold
from .steps import encode, tell_time_ran_out


def cross_validate(
    fitter: Fitter, split: Split, profile: Profile, target: Target, checkpoints: Checkpoints, budget: Budget
) -> tuple[CrossValidation, list[FoldModel]]:
    """Goes on after the folds that the checkpoints hold. With no hold-out, it also gives the folds' models."""
    data, count, done = fitter.data, fitter.data.settings.folds, checkpoints.folds
    with data.context.aside("folds"):
        folds = cut(data, split, profile, target, count, "folds")
        for number, fold in enumerate(folds[len(done) :], len(done) + 1):
            say(f"Fold {number} of {count}")
            share = FOLD_SHARE / (1 + FOLD_SHARE * (count - number + 1))
            try:
                done = [*done, _run(fitter.aside(), fold, target, budget.part(share), not profile.validation.rows)]
            except DataError as error:
                raise DataError(f"In fold {number} of {count}: {error}") from error
            checkpoints.offer_folds(done)
    models = [FoldModel(fold, one["model"]) for fold, one in zip(folds, done, strict=True) if one["model"]]
    return _summary(data, split, target, done), models


def _run(fitter: Fitter, fold: Split, target: Target, budget: Budget, keeps_model: bool) -> Fold:
    data, split, period = fitter.data, fold.without_validation(), fold.divisions[-1].period
    encoded = encode(data, split, fold_profile(data, split, target, "folds"), target, None, is_fold=True)
    boosted = adjusted(fitter, encoded, None, Searched(), budget)
    metrics, model = boosted.fit.metrics, boosted.stored()
    figures, rows = data.together(_measure_fold, FoldModel(fold, model), target, metrics)
    if metrics.deciding in figures:
        say(f"The fold has {metrics.deciding} {figures[metrics.deciding]:.5g} on its {rows:,} rows")
    return {
        "figures": figures,
        "rows": {"train": encoded.profile.train.rows, "validation": rows},
        "since": spelled_time(period[0], fold.keys) if period else "",
        "is_cut_short": bool(boosted.search and boosted.search["is_cut_short"]),
        "model": model if keeps_model else None,
    }


def _measure_fold(worker: Worker, model: FoldModel, target: Target, metrics: MetricPlan) -> tuple[Figures, int]:
    evaluation = score_out_of_fold(worker, worker.get(HeldRows), [model], target).evaluation(metrics, worker.peers)
    return evaluation.figures(metrics.final), evaluation.rows()


def _summary(data: TrainingData, split: Split, target: Target, folds: list[Fold]) -> CrossValidation:
    settings, figures = data.settings, [fold["figures"] for fold in folds]
    values = {name: [one[name] for one in figures if name in one] for own in figures for name in own}
    if lacking := [name for name, found in values.items() if len(found) < len(folds)]:
        say(f"Some folds have no {', '.join(lacking)}, as their rows are all alike. The mean is of the others")
    if any(fold["is_cut_short"] for fold in folds):
        tell_time_ran_out(
            data, "The time ran out in some folds, so their figures may be worse than the stored model's."
        )
    is_grouped = split.is_by_group or settings.group
    return {
        "kind": "time" if split.is_by_time else "group" if is_grouped else "stratified" if target.classes else "random",
        "folds": figures,
        "mean": {name: float(np.mean(found)) for name, found in values.items()},
        "std": {name: float(np.std(found)) for name, found in values.items()},
        "rows": [fold["rows"] for fold in folds],
        "since": [fold["since"] for fold in folds if fold["since"]],
    }
