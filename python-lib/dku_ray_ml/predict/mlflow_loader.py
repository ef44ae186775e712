"""What MLflow calls to load an exported run. A copy travels in the export."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..columns.arrays import Matrix
from ..errors import InputError, SettingsError
from .predictor import Model

if TYPE_CHECKING:
    import pandas as pd


class Regressor:
    def __init__(self, model: Model) -> None:
        self._model = model

    def predict(self, frame: Any, params: Mapping[str, Any] | None = None) -> "pd.DataFrame":
        """MLflow fills `params` with the defaults of the signature, where 0 stands for not set."""
        try:
            return self._predict(frame, params or {})
        except InputError as error:
            if exceptions := sys.modules.get("mlflow.exceptions"):  # its server passes on only its own errors' text
                raise exceptions.MlflowException.invalid_parameter_value(str(error)) from error
            raise

    def _predict(self, frame: Any, params: Mapping[str, Any]) -> "pd.DataFrame":
        if (explain := params.get("explain", 0)) < 0:
            raise SettingsError(f"The parameter explain is {explain}. Give the number of reasons for each row, or 0.")
        if isinstance(frame, Mapping):  # a request's "inputs" may be one row
            frame = {name: np.atleast_1d(values) for name, values in frame.items()}
        return self._model.predict(frame, params.get("threshold") or None, explain)


class Classifier(Regressor):
    def predict_proba(self, frame: "pd.DataFrame") -> Matrix:
        """DSS prefers this to `predict`, and then applies the version's threshold."""
        return self.predict(frame).iloc[:, 1:].to_numpy()


def load(folder: Path) -> Model:
    return Model(json.loads((folder / "features.json").read_bytes()), (folder / "model.ubj").read_bytes())


def _load_pyfunc(path: str) -> Regressor:
    model = load(Path(path))
    return Classifier(model) if model.encoding.target.classes else Regressor(model)
