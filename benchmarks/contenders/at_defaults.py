"""A peer at its defaults, on one thread: `at_defaults.py PEER TABLE [LEFT_OUT]`. Prints its error and CPU seconds."""

import json
import sys
import time

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

peer, table = sys.argv[1], json.loads(sys.argv[2])
parts = [
    pq.read_table(f"{table['folder']}/{side}.parquet").to_pandas(date_as_object=False) for side in ("train", "test")
]
frame, rows, is_regression = pd.concat(parts, ignore_index=True), len(parts[0]), table["task"] == "regression"
frame = frame.drop(columns=sys.argv[3:])
labels = frame.pop(table["target"])
labels = labels.to_numpy() if is_regression else pd.factorize(labels, sort=True)[0]
for name in frame.select_dtypes(["datetime", "datetimetz"]):
    dates = frame[name].dt
    frame = frame.assign(**{f"{name} {part}": getattr(dates, part) for part in ("month", "day", "day_of_week", "hour")})
    frame[name] = (frame[name] - frame[name].min()).dt.total_seconds()
strings = [name for name in frame if not pd.api.types.is_numeric_dtype(frame[name]) and name not in table["text"]]
categories = [*table["categorical"], *strings]
if peer == "catboost":
    import catboost

    frame = frame.assign(
        **{name: frame[name].astype(object).fillna("").map(str) for name in categories + table["text"]}
    )
    kind = catboost.CatBoostRegressor if is_regression else catboost.CatBoostClassifier
    options = {"cat_features": categories, "text_features": table["text"] or None, "allow_writing_files": False}
    model = kind(thread_count=1, verbose=0, **options)
else:
    floats = frame[categories].select_dtypes(float)  # codes with missing values, which XGBoost refuses as categories
    frame = frame.astype(dict.fromkeys(floats, "string"))
    frame = frame.drop(columns=table["text"]).astype(dict.fromkeys(categories, "category"))
    frame = frame if len(frame.columns) else frame.assign(constant=0.0)  # the table was only text
    if peer == "lightgbm":
        import lightgbm

        model = (lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier)(n_jobs=1, verbose=-1)
    else:
        import xgboost

        model = (xgboost.XGBRegressor if is_regression else xgboost.XGBClassifier)(n_jobs=1, enable_categorical=True)
started = time.process_time()
model.fit(frame[:rows], labels[:rows])
seconds, test, actual = time.process_time() - started, frame[rows:], labels[rows:]
if is_regression:
    error = np.sqrt(np.mean((model.predict(test) - actual) ** 2))
else:
    error = -np.log(model.predict_proba(test)[np.arange(len(test)), actual].clip(1e-15)).mean()
print(json.dumps({"error": float(error), "seconds": seconds}))
