"""A run that lasts long enough to be disturbed."""

import json

import numpy as np

from tests.support.dss import schema_of
from tests.support.tables import customers

ROWS = 60_000
SETTINGS = {
    "target": "churn",
    "workers": 2,
    "effort": "manual",
    "refit": False,
    "rounds": 300,
    "learning_rate": 0.01,
    "max_depth": 4,
    "xgboost_params": {"subsample": "0.7", "colsample_bytree": "0.7", "colsample_bynode": "0.8"},
}


def files():
    """Two of equal length, so that each of two workers reads one."""
    frame = customers(ROWS).assign(noise=np.random.default_rng(0).normal(size=ROWS))
    return {"data/a.parquet": frame[: ROWS // 2], "data/b.parquet": frame[ROWS // 2 :]}


def start(dss, preset, **settings):
    if "data" not in dss.datasets:
        for key, rows in files().items():
            dss.bucket.put(key, rows)
        dss.dataset("data", schema_of(rows))
    return dss.train(preset, **SETTINGS | settings)


def outcome(bucket):
    """The model, and the metrics, which must have every row and no gap."""
    metrics = json.loads(bucket.latest("metrics.json"))
    assert metrics["rows"]["train"] + metrics["rows"]["validation"] == ROWS
    assert [entry["round"] for entry in metrics["history"]] == list(range(1, SETTINGS["rounds"] + 1))
    return bucket.latest("model.ubj"), metrics
