"""Boosting on one worker's copy of the sample."""

import xgboost

from ...columns.arrays import Matrix, Vector
from ...metrics.records import Parameters
from ...predict.encoding import Encoding
from .tasks import TaskContext


class SampleFit:
    """A booster on the `trained` rows of the sample's matrix. `weight_unit` is the mean weight that it is given."""

    def __init__(
        self,
        context: TaskContext,
        encoding: Encoding,
        matrix: Matrix,
        parameters: Parameters,
        weight_unit: float,
        trained: Vector,
        validated: Vector,
    ) -> None:
        sample, threads, self._heartbeat = context.sample, context.threads, context.heartbeat
        bins, types = int(parameters["max_bin"]), encoding.feature_types
        self._train = sample.binned(matrix[trained], types, trained, bins, threads, weight_unit)
        self._validation = xgboost.DMatrix(
            matrix[validated], feature_types=types, enable_categorical=True, nthread=threads
        )
        # The quantile loss refuses a matrix without labels.
        self._validation.set_label(encoding.target.to_booster(sample.labels[validated]))
        self.booster = xgboost.Booster({**parameters, "nthread": threads}, [self._train, self._validation])

    def boost(self, rounds: range) -> Matrix:
        """Returns the validation rows' margins after these rounds."""
        for number in rounds:
            self.booster.update(self._train, number)
            self._heartbeat()
        return self.booster.predict(self._validation, output_margin=True, validate_features=False)
