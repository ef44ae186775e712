import pandas as pd
import xgboost
from common import PARAMETERS, ROUNDS, TABLE, WORKERS, finish

frame = pd.read_parquet(TABLE / "train")
labels = frame.pop("y")
matrix = xgboost.QuantileDMatrix(frame, labels, enable_categorical=True, nthread=WORKERS)
del frame
finish(xgboost.train({**PARAMETERS, "nthread": WORKERS}, matrix, ROUNDS))
