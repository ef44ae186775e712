"""`with_autogluon.py TABLE PRESET SECONDS`. Prints its error, and its seconds of CPU and of the clock.

It has no neural networks, which need PyTorch.
"""

import json
import sys
import tempfile
import time

import pandas as pd
from autogluon.tabular import TabularPredictor

table, preset, seconds = json.loads(sys.argv[1]), sys.argv[2], float(sys.argv[3])
train, test = (
    pd.read_parquet(f"{table['folder']}/{side}.parquet")
    .astype(dict.fromkeys(table["categorical"], str))
    .astype(dict.fromkeys(table["categorical"], "category"))
    for side in ("train", "test")
)
metric = "root_mean_squared_error" if table["task"] == "regression" else "log_loss"
with tempfile.TemporaryDirectory() as folder:
    model = TabularPredictor(table["target"], table["task"], metric, f"{folder}/model", verbosity=0)
    started, cpu_started = time.monotonic(), time.process_time()
    model.fit(train, presets=preset, time_limit=seconds, excluded_model_types=["NN_TORCH", "FASTAI"])
    times = {"seconds": time.process_time() - cpu_started, "elapsed": time.monotonic() - started}
    print(json.dumps({"error": -float(model.evaluate(test)[metric]), **times}))
