"""What the peers' scripts share. Each is run as: script TABLE MODEL ADDRESS."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

TABLE, MODEL = Path(sys.argv[1]), sys.argv[2]
FILES, TIMES = sorted(map(str, TABLE.glob("train/*.parquet"))), f"{MODEL}.times"
PARAMETERS = {"objective": "binary:logistic", "tree_method": "hist", "max_depth": 6, "eta": 0.3}
ROUNDS, WORKERS = 100, int(os.environ["WORKERS"])


def report(predict) -> None:
    """Stop the clock, and then print the held-out log loss after every fourth round."""
    print("Stored", flush=True)
    test = pd.read_parquet(TABLE / "test.parquet")
    actual = test.pop("y")
    losses = {}
    for rounds, chances in predict(test, range(4, ROUNDS + 1, 4)):
        losses[rounds] = -np.log(np.where(actual, chances, 1 - chances.astype(np.float64))).mean()
    print("Losses", json.dumps(losses))


def finish(booster) -> None:
    import xgboost

    def predict(test, ends):
        rows = xgboost.DMatrix(test, enable_categorical=True)
        booster.set_param("nthread", WORKERS)
        return ((end, booster.predict(rows, iteration_range=(0, end))) for end in ends)

    booster.save_model(MODEL)
    report(predict)
