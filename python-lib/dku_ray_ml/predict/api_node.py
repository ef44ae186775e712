"""What a custom prediction endpoint of DSS's API node calls. A copy travels in a published run."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .mlflow_loader import load

if TYPE_CHECKING:
    import pandas as pd

PUBLISHED = "published.json"  # written last: a folder that has it is whole


class Endpoint:
    def __init__(self, folder: str, explain: int = 0) -> None:
        """With `explain`, each answer has so many reasons."""
        self._run = json.loads(Path(folder, PUBLISHED).read_bytes())["run"]
        self._model, self._explain = load(Path(folder, "mlflow/data")), explain

    def predict(self, features: "pd.DataFrame") -> tuple[Any, ...]:
        """The predictions, the probabilities of a model of classes, and each row's custom keys."""
        found = self._model.predict(features, explain=self._explain)
        probabilities = found[[name for name in found.columns if name.startswith("proba_")]]
        custom_keys: list[dict[str, object]] = [{"run": self._run} for _ in range(len(found))]
        for name in {"prediction_low", "prediction_high", "reasons"}.intersection(found.columns):
            for keys, value in zip(custom_keys, found[name].tolist(), strict=True):
                keys[name] = json.loads(value) if name == "reasons" else value
        if self._model.encoding.target.classes:
            return found["prediction"], probabilities, custom_keys
        return found["prediction"], custom_keys
