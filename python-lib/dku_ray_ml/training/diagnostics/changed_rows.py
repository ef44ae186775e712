"""Scoring some rows again with other values in one column."""

from ...columns.arrays import Matrix, Vector
from ...predict.base_model import BaseScorer
from ...predict.transforms.base import Transform
from ...predict.transforms.derived import Inputs


class ChangedRows:
    """Only the derived features that read the changed column are computed again."""

    def __init__(self, scorer: BaseScorer, inputs: Inputs) -> None:
        self._scorer, self._encoding, self.inputs = scorer, scorer.encoding, inputs
        self._derived = [one.apply(inputs) for one in self._encoding.derived]

    def features_of(self, column: Transform) -> list[int]:
        first = self._encoding.places[column.name]
        return list(range(first, first + len(column.feature_types)))

    def unchanged(self) -> Matrix:
        """The calibrated scores, as the other methods give them too."""
        return self._scores(self.inputs, [])

    def with_values(self, column: Transform, values: Matrix | float) -> Matrix:
        """Free text is emptied."""
        features = self.features_of(column)
        texts = {index: [""] * len(one) if index in features else one for index, one in self.inputs.texts.items()}
        changed = Inputs(self.inputs.matrix.copy(), texts)
        changed.matrix[:, features] = values
        return self._scores(changed, features)

    def permuted(self, column: Transform, order: Vector) -> Matrix:
        features, moved = self.features_of(column), self.inputs.take(order)
        texts = {index: (moved if index in features else self.inputs).texts[index] for index in self.inputs.texts}
        changed = Inputs(self.inputs.matrix.copy(), texts)
        changed.matrix[:, features] = moved.matrix[:, features]
        return self._scores(changed, features)

    def _scores(self, inputs: Inputs, changed_features: list[int]) -> Matrix:
        pairs = zip(self._encoding.derived, self._derived, strict=True)
        derived = [one.apply(inputs) if set(one.sources) & set(changed_features) else old for one, old in pairs]
        return self._scorer.scores(inputs, self._encoding.joined(inputs, derived), None).calibrated
