"""Cross-validation and backtests. A fold is a whole training, search and all, on the rows that the workers hold."""

from dataclasses import replace

import numpy as np

from ..channel.events import say
from ..columns.values import NUMERIC
from ..errors import DataError
from ..features.profile import Profile
from ..metrics.figures import Figures
from ..metrics.scored import Scored
from ..model.documents import CrossValidation, Fold
from ..predict.encoding import Encoding, Target
from ..predict.predictor import Scorer
from ..rows.parts import FoldSplit
from ..rows.splits import InnerSplit, Split, TimeSplit, WithoutFold
from ..workers.worker import Worker
from .adjusting import adjusted
from .auto.budget import FOLD_SHARE, Budget
from .auto.choosing import choose
from .checkpoints import Checkpoints, Searched
from .data.folding import cut, fold_profile
from .data.loading import HeldRows, TrainingData
from .fitting import Fitter
from .measuring import Judged
from .steps import encode


def cross_validate(
    fitter: Fitter, split: Split, profile: Profile, target: Target, checkpoints: Checkpoints, budget: Budget
) -> CrossValidation:
    """Goes on after the folds that the checkpoints hold."""
    data, count, done = fitter.data, fitter.data.settings.folds, checkpoints.folds
    with data.context.aside("folds"):
        folds = cut(data, split, profile, target, count, "folds")
        for number, fold in enumerate(folds[len(done) :], len(done) + 1):
            say(f"Fold {number} of {count}")
            share = FOLD_SHARE / (1 + FOLD_SHARE * (count - number + 1))
            try:
                done = [*done, _run(fitter.aside(), fold, target, budget.part(share))]
            except DataError as error:
                raise DataError(f"In fold {number} of {count}: {error}") from error
            checkpoints.save_folds(done)
    return _summary(data, target, done)


def _run(fitter: Fitter, fold: InnerSplit, target: Target, budget: Budget) -> Fold:
    """What the manual effort chooses on the hold-out, a fold also chooses there."""
    data, settings = fitter.data, fitter.data.settings
    split = WithoutFold(fold, keeps_hold_out=settings.effort == "manual" and bool(settings.choosing()))
    encoded = encode(data, split, fold_profile(data, split, target, "folds"), target, None)
    boosted = adjusted(fitter, encoded, None, Searched(), budget)
    metrics = boosted.fit.metrics
    if metrics.threshold is None:
        metrics = replace(metrics, threshold=choose(data, boosted).threshold)
    judged = Judged(boosted.finished.model, metrics, boosted.adjustments)
    figures, rows = data.together(_measure_fold, fold, boosted.plan.encoding, judged)
    if metrics.deciding in figures:
        say(f"The fold has {metrics.deciding} {figures[metrics.deciding]:.5g} on its {rows:,} rows")
    return {
        "figures": figures,
        "rows": {"train": encoded.profile.train.rows, "validation": rows},
        "since": _since(data, fold.inner),
        "is_cut_short": bool(boosted.search and boosted.search["is_cut_short"]),
    }


def _since(data: TrainingData, fold: Split) -> str:
    assert isinstance(fold, FoldSplit)
    if not (column := data.settings.time_column):
        return ""
    return TimeSplit(column, fold.starts[fold.part - 1], data.roles.kinds[column] not in NUMERIC).record()["from"]


def _measure_fold(worker: Worker, fold: Split, encoding: Encoding, judged: Judged) -> tuple[Figures, int]:
    scorer = Scorer(encoding, judged.model, judged.adjustments, worker.threads)
    scored = Scored.of(scorer, worker.get(HeldRows).side(fold, True), encoding.target)
    figures = scored.evaluation(judged.metrics, worker.peers).figures(judged.metrics.final)
    return figures, int(worker.peers.total(np.array([len(scored.raw)]))[0])


def _summary(data: TrainingData, target: Target, folds: list[Fold]) -> CrossValidation:
    settings, figures = data.settings, [fold["figures"] for fold in folds]
    values = {name: [one[name] for one in figures if name in one] for own in figures for name in own}
    if lacking := [name for name, found in values.items() if len(found) < len(folds)]:
        data.context.warn(
            f"Some folds have no {', '.join(lacking)}, as their rows are all alike. The mean is of the others."
        )
    if any(fold["is_cut_short"] for fold in folds):
        data.context.warn("The time ran out in some folds, so their figures may be worse than the stored model's.")
    is_grouped = settings.split_by or settings.group
    return {
        "kind": "time"
        if settings.time_column
        else "group"
        if is_grouped
        else "stratified"
        if target.classes
        else "random",
        "folds": figures,
        "mean": {name: float(np.mean(found)) for name, found in values.items()},
        "std": {name: float(np.std(found)) for name, found in values.items()},
        "rows": [fold["rows"] for fold in folds],
        "since": [fold["since"] for fold in folds if fold["since"]],
    }
