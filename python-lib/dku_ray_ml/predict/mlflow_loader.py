"""What MLflow calls to load an exported run. A copy travels in the export."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..columns.arrays import Matrix
from .predictor import Model

if TYPE_CHECKING:
    import pandas as pd


class Regressor:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, frame: "pd.DataFrame", params: Any = None) -> "pd.DataFrame":
        return self._model.predict(frame)


class Classifier(Regressor):
    def predict_proba(self, frame: "pd.DataFrame") -> Matrix:
        """DSS prefers this to `predict`, and then applies the version's threshold."""
        return self.predict(frame).iloc[:, 1:].to_numpy()


def _load_pyfunc(path: str) -> Regressor:
    model = Model(json.loads(Path(path, "features.json").read_bytes()), Path(path, "model.ubj").read_bytes())
    return Classifier(model) if model.encoding.target.classes else Regressor(model)
