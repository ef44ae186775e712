import json
from itertools import count
from types import SimpleNamespace

import pandas as pd
import pytest

import dku_ray_ml


@pytest.fixture
def forecast(faults, tmp_path, monkeypatch):
    """Forecasts `units` by `store` and `day`, with few rounds unless a test asks for more."""
    numbers = count()

    def run(history, rounds=3, output=None, **settings):
        monkeypatch.setattr("dku_ray_ml.forecasting.model._ROUNDS", rounds)
        output = output or tmp_path / f"forecast-{next(numbers)}"
        settings = {"target": "units", "time_column": "day", "series": ["store"], "horizon": 7} | settings
        dku_ray_ml.forecast(history, output, **settings)
        rows = pd.read_parquet(output / "forecast").sort_values([*settings["series"], settings["time_column"]])
        found = json.loads((output / "metrics.json").read_text())
        return SimpleNamespace(
            rows=rows.reset_index(drop=True),
            found=found,
            warnings=" ".join(found["warnings"]),
            page=(output / "report.html").read_text(),
        )

    return run
