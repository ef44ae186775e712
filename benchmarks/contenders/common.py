"""What the peers' scripts share. Each is run as: script TABLE MODEL [ADDRESS]."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

TABLE, MODEL = Path(sys.argv[1]), sys.argv[2]
FILES = sorted(map(str, TABLE.glob("train/*.parquet")))
PARAMETERS = {"objective": "binary:logistic", "tree_method": "hist", "max_depth": 6, "eta": 0.1}
ROUNDS, WORKERS = 100, 2


def finish(booster: xgboost.Booster) -> None:
    """Store the model, which stops the clock, and then print its held-out log loss."""
    booster.save_model(MODEL)
    print("Stored", flush=True)
    test = pd.read_parquet(TABLE / "test.parquet")
    actual = test.pop("y")
    chances = booster.predict(xgboost.DMatrix(test, enable_categorical=True)).astype(np.float64)
    print("logloss", -np.log(np.where(actual, chances, 1 - chances)).mean())
