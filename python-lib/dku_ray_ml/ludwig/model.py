"""A stored Ludwig run that predicts."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from ..columns.arrays import Matrix, Vector
from ..errors import ModelError, SettingsError
from ..predict.base_model import BaseModel, Scores
from ..predict.encoding import Features, Target
from ..predict.frames import one_value
from ..predict.input_check import Observations
from ..predict.predictor import decide, output_schema, probabilities
from ..predict.transforms.base import built
from ..predict.transforms.derived import Inputs
from ..spec.builds import LUDWIG_RELEASE, version_of
from .features import SPACE_IN_ITEM, NetworkFeature, Values, input_values
from .files import Files

if TYPE_CHECKING:
    from .network import Network

ROWS_AT_ONCE = 2048  # a set or a bag takes a value for each item of its vocabulary, in every row
# Probabilities are clipped so that their logarithms are finite. The highest is the largest float32 below 1.
_MIN_PROBABILITY, _MAX_PROBABILITY = 1e-30, 1 - 2**-24


class NetworkModel(BaseModel):
    """It predicts all its targets. `scores` and `threshold` are those of one, the `target` of its `features`."""

    def __init__(self, features: Features, files: Files, threads: int, heartbeat: Callable[[], None]) -> None:
        super().__init__(features)
        self._stored, self._heartbeat = features["network"], heartbeat
        self.network = _loaded(tuple(files.items()), threads)
        self.input_features = [built(NetworkFeature, stored) for stored in features["network"]["inputs"]]
        self._output_features = [built(NetworkFeature, stored) for stored in features["network"]["outputs"]]
        self._targets: list[Target] = [built(Target, one["target"]) for one in features["targets"]]
        self._thresholds = [one["threshold"] for one in features["targets"]]
        self._schema = output_schema(features)

    def scores(self, inputs: Inputs, matrix: Matrix, exposures: Vector | None) -> Scores:
        index = [target.name for target in self._targets].index(self.encoding.target.name)
        starts = range(ROWS_AT_ONCE, len(matrix), ROWS_AT_ONCE)
        parts = (inputs.take(rows) for rows in np.split(np.arange(len(matrix)), starts) if len(rows))
        found = [self._scores(input_values(self.encoding, self.input_features, part))[index] for part in parts]
        raw = np.concatenate(found) if found else self.encoding.target.no_scores()
        return Scores(raw, raw, None)

    def calibrated_scores(self, batch: pa.Table) -> Matrix:
        inputs = self.encoding.read(batch)
        return self.scores(inputs, inputs.matrix, None).calibrated

    def predict_row_with_warnings(
        self, row: Mapping[str, object], threshold: float | None = None, explain: int = 0
    ) -> tuple[dict[str, Any], list[str]]:
        table = pa.table({name: one_value(value) for name, value in self.needed_values(row).items()})
        found, warnings = self.predict_table_with_warnings(table, threshold, explain)
        return found.to_pylist()[0], warnings

    def predict_table(
        self, table: pa.Table, threshold: float | None = None, explain: int = 0, seen: Observations | None = None
    ) -> pa.Table:
        if explain:
            raise SettingsError(
                "Explanations are only offered for XGBoost, and this is a Ludwig model. Set explain to 0."
            )
        self._check_threshold(threshold)
        parts = (table[start : start + ROWS_AT_ONCE] for start in range(0, len(table), ROWS_AT_ONCE))
        scores = (self._scores(self._values(part, self._read(part, seen))) for part in parts)
        batches = [pa.record_batch(list(self._columns(part, threshold)), schema=self._schema) for part in scores]
        return pa.Table.from_batches(batches, self._schema)

    def _values(self, table: pa.Table, inputs: Inputs) -> list[Values]:
        return input_values(self.encoding, self.input_features, inputs)

    def _scores(self, values: list[Values]) -> list[Matrix]:
        """For each target."""
        outputs = self.network.outputs(self.network.records(values), self._heartbeat)
        return [
            self._as_scores(index, output.astype(np.float64) if output.dtype.kind == "f" else output)
            for index, output in enumerate(outputs)
        ]

    def _as_scores(self, index: int, outputs: Matrix) -> Matrix:
        target, network = self._targets[index], self.network
        if not np.isfinite(outputs).all():
            raise ModelError(
                f"The network gives no finite prediction of '{target.name}'. Check the rows for huge values."
            )
        if target.task == "binary":
            chances = outputs.clip(_MIN_PROBABILITY, _MAX_PROBABILITY)
            return np.asarray(np.log(chances / (1 - chances)))
        if target.task == "multiclass":
            columns = {name: column for column, name in enumerate(network.vocabulary(index))}
            return np.asarray(np.log(outputs[:, [columns[name] for name in target.class_names]].clip(_MIN_PROBABILITY)))
        if target.task == "regression":
            return target.from_booster(network.numbers(index, outputs))
        if target.holds_numbers:
            rows = self._output_features[index].unscaled_target(outputs).tolist()
        elif target.task == "text":
            rows = [" ".join(tokens) for tokens in network.tokens(index, outputs)]
        else:
            rows = [[item.replace(SPACE_IN_ITEM, " ") for item in items] for items in network.tokens(index, outputs)]
        return np.fromiter(rows, object, len(rows))

    def _columns(self, by_target: list[Matrix], threshold: float | None) -> Iterator[Any]:
        """Those of `output_schema`."""
        for target, stored_threshold, scores in zip(self._targets, self._thresholds, by_target, strict=True):
            if target.classes:
                chances = probabilities(scores)
                used_threshold = threshold if threshold and target.task == "binary" else stored_threshold
                yield target.class_array.take(decide(chances, used_threshold))
                yield from chances.T
            elif target.task in ("set", "sequence"):
                yield pa.array(scores.tolist(), pa.list_(pa.string())).cast(target.prediction_type)
            else:
                yield pa.array(scores.tolist(), target.prediction_type)


@lru_cache(2)  # a training measures the new model and the one in use several times, and for each target
def _loaded(files: tuple[tuple[str, bytes], ...], threads: int) -> "Network":
    if (found := version_of("ludwig")) != LUDWIG_RELEASE:
        raise ModelError(
            f"This is a Ludwig model, and this Python has {f'Ludwig {found}' if found else 'no Ludwig'}. Install "
            f"ludwig=={LUDWIG_RELEASE}, which needs Python 3.12, or score on the cluster."
        )
    from .network import Network, set_threads

    if threads:
        set_threads(threads)
    return Network.load(dict(files))
