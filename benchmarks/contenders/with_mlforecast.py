"""One recursive LightGBM at its defaults: `with_mlforecast.py FOLDER TABLE OUTPUT BACKTESTS`."""

import json
import sys

import pandas as pd
from lightgbm import LGBMRegressor
from mlforecast import MLForecast
from mlforecast.lag_transforms import RollingMean
from mlforecast.target_transforms import LocalStandardScaler

folder, table, output, backtests = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3], int(sys.argv[4])
season, horizon, keys = table["season"], table["horizon"], table["series"]
lags, windows, calendar = {
    1: ([1, 2, 3], [3, 5], []),
    4: ([1, 2, 3, 4, 8], [4, 8], ["quarter"]),
    7: ([1, 2, 3, 7, 14, 21, 28], [7, 28], ["dayofweek", "day", "month"]),
    12: ([1, 2, 3, 6, 12], [3, 12], ["month"]),
    24: ([1, 2, 3, 24, 48, 168], [24, 168], ["hour", "dayofweek"]),
    52: ([1, 2, 3, 4, 52], [4, 13], ["week", "month"]),
}[season]


def read(name, columns):
    frame = pd.read_parquet(f"{folder}/{name}.parquet", columns=[*keys, table["date"], *columns])
    frame = frame.rename(columns={table["date"]: "ds", table["target"]: "y"})
    frame["ds"] = pd.to_datetime(frame["ds"])
    frame["unique_id"] = frame.groupby(keys).ngroup()
    names = frame.drop_duplicates("unique_id")[["unique_id", *keys]]
    return frame.drop(columns=keys), names


history, names = read("history", [table["target"], *table["known"]])
model = MLForecast(
    {"prediction": LGBMRegressor(verbose=-1)},
    freq=table["frequency"],
    lags=lags,
    lag_transforms={1: [RollingMean(length) for length in windows]},
    date_features=calendar,
    target_transforms=[LocalStandardScaler()],
    num_threads=2,
)
if backtests:
    model.cross_validation(history, n_windows=backtests, h=horizon, static_features=[])
model.fit(history, static_features=[])
forecast = model.predict(horizon, X_df=read("future", table["known"])[0] if table["known"] else None)
forecast["prediction"] = forecast["prediction"].clip(lower=0)
forecast.merge(names).rename(columns={"ds": table["date"]}).to_parquet(output)
