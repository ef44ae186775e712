"""Ludwig by hand, on one machine: `with_ludwig.py TABLE [CONFIG]`. Prints its test log loss and its seconds.

It is told each column's type. CONFIG is JSON, with sections to use in place of its defaults.
"""

import json
import sys
import tempfile
import time

started = time.monotonic()  # with the imports, as our own runs are timed

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
from ludwig.api import LudwigModel  # noqa: E402

table, sections = json.loads(sys.argv[1]), json.loads(sys.argv[2])
train, test = (pd.read_parquet(f"{table['folder']}/{side}.parquet") for side in ("train", "test"))
target = table["target"]


def type_of(name):
    is_number = pd.api.types.is_numeric_dtype(train[name]) and name not in table["categorical"]
    return "text" if name in table["text"] else "number" if is_number else "category"


inputs = [{"name": name, "type": type_of(name)} for name in train if name != target]
model = LudwigModel({"input_features": inputs, "output_features": [{"name": target, "type": "binary"}], **sections})
with tempfile.TemporaryDirectory() as folder:
    model.train(train, output_directory=folder, skip_save_processed_input=True, skip_save_log=True, random_seed=0)
elapsed, seconds = time.monotonic() - started, time.process_time()
chances = model.predict(test)[0][f"{target}_probabilities_True"].to_numpy(np.float64)
error = -np.log(np.where(test[target] == 1, chances, 1 - chances).clip(1e-15)).mean()
print(json.dumps({"error": error, "seconds": seconds, "elapsed": elapsed}))
