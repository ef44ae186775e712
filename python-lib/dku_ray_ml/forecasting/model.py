"""One XGBoost model over all the series. The examples are binned and boosted as the rows of any training are."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import xgboost

from ..columns.arrays import Matrix, Vector
from ..metrics.plan import MetricPlan
from ..metrics.records import Parameters
from ..predict.encoding import Encoding, Target
from ..predict.transforms.base import Transform
from ..predict.transforms.category import Category
from ..predict.transforms.number import Number
from ..rows.batches import LABEL, ROW, WEIGHT
from ..rows.keys import SplitKeys
from ..rows.splits import Split
from ..series.examples import ExamplePlan, example_rates
from ..series.features import FeaturePlan, Features
from ..series.history import History
from ..series.panel import Panel
from ..training.boosting.engine import BoostingPlan, Progress
from ..training.boosting.native import NativeEngine
from ..training.data.binning import Matrices, sketch_bins
from ..training.data.blocks import Blocks
from ..training.data.loading import SplitRows
from ..training.data.matrix_plan import MatrixPlan
from ..workers.worker import Worker
from .data import SeriesData, count_examples
from .description import Description

_ROUNDS, _BINS = 150, 64
_MIN_EXAMPLES = 8
_ALL_ROWS = Split(SplitKeys(), seed=0)
_ONE_BLOCK = Blocks(count=1, seed=0, early_stopping_share=0, class_shares=(), mean=0, variance=1, mean_weight=1)


@dataclass(frozen=True)
class ForecastModel:
    features: FeaturePlan
    end: int  # the last period that it learned from
    trees: tuple[Encoding, bytes] | None  # None if there was too little to learn from


def fit_model(data: SeriesData, description: Description, end: int) -> ForecastModel:
    """On the periods up to `end`. Nothing is tuned, so no choice can see a later period."""
    features = description.feature_plan(end)
    rates = example_rates(description.values_by_period[: end + 1], features.horizon)
    data.use_examples(ExamplePlan(features, end, rates))
    counts, weights = zip(*data.ask(list, count_examples), strict=True)
    trees = None
    if (examples := sum(counts)) >= _MIN_EXAMPLES:
        if not all(counts):  # XGBoost needs rows on every worker
            data.pool.keep(1)
        encoding = data.ask(next, _encoding, features.vocabularies)
        bins = sketch_bins(data, _ALL_ROWS, examples, encoding, None, _BINS)
        # Rounded, since the last digits of a sum depend on how the workers share it.
        weight_scale = float(f"{examples / sum(weights):.3g}")
        matrices = MatrixPlan(_ALL_ROWS, encoding, None, bins, examples, 0, _ONE_BLOCK, weight_scale)
        loss = "mae" if features.is_median else "rmse"
        plan = BoostingPlan(_parameters(features, examples), MetricPlan("regression", loss, (loss,)), _ROUNDS)
        trees = encoding, NativeEngine(data).fit(matrices, plan, Progress(), lambda _: None).model
    data.use_examples(None)
    data.ask(list, _forget_examples)
    return ForecastModel(features, end, trees)


def _parameters(features: FeaturePlan, examples: int) -> Parameters:
    """A value recurs at several steps, and all series share its date. So leaves are large, and shrunk."""
    leaf_size = float(np.clip(examples / 500, 1 if examples < 100 else 5, 200))
    return {
        "objective": "reg:absoluteerror" if features.is_median else "reg:squarederror",
        "base_score": 0.0,
        "learning_rate": 0.1,
        "max_depth": 6,
        "max_bin": _BINS,
        "min_child_weight": 2 * leaf_size if features.is_median else leaf_size,
        "lambda": 1.0 if features.is_median else 5 * leaf_size,
        "colsample_bynode": 0.4,
        "seed": 0,
        "seed_per_iteration": True,
    }


def _encoding(worker: Worker, vocabularies: dict[str, list[str]]) -> Encoding:
    schema = next(iter(worker.get(SplitRows).rows["train"])).drop_columns([LABEL, WEIGHT, ROW]).schema
    inputs: list[Transform] = [
        Category(field.name, "text", normalises=True, vocabulary=vocabularies[field.name.partition(": ")[2]])
        if pa.types.is_dictionary(field.type)
        else Number(field.name, "float")
        for field in schema
    ]
    return Encoding(inputs, Target("", "regression", "float"))


def _forget_examples(worker: Worker) -> None:
    worker.forget(Matrices)
    worker.forget(SplitRows)


class Forecaster:
    """Applies a model on a worker."""

    def __init__(self, model: ForecastModel, threads: int) -> None:
        self._model = model
        self._booster = model.trees and xgboost.Booster({"nthread": threads}, model_file=bytearray(model.trees[1]))

    def forecast(self, panel: Panel, history: History, steps: Vector) -> tuple[Matrix, Matrix]:
        """From the end of `history`: the forecasts, and the spread of each. Both are by method, series and step."""
        points = history.points(steps)
        features = Features(panel, history, points, self._model.features)
        by_model = naive = history.seasonal_naive(points)
        if self._booster and self._model.trees:
            scaled = self._booster.inplace_predict(self._model.trees[0].matrix(features.table()))
            by_model = np.maximum(features.base + features.scale * scaled, history.lowest[points.series])
        forecasts, shape = np.array([by_model, naive]), (2, len(panel.keys), len(steps))
        return forecasts.reshape(shape), features.spread_around(forecasts).reshape(shape)
