import clock
import pandas as pd
import xgboost
from common import PARAMETERS, ROUNDS, TABLE, TIMES, WORKERS, finish

frame = pd.read_parquet(TABLE / "train")
labels = frame.pop("y")
matrix = xgboost.QuantileDMatrix(frame, labels, enable_categorical=True, nthread=WORKERS)
del frame
parameters = {**PARAMETERS, "nthread": WORKERS}
finish(xgboost.train(parameters, matrix, ROUNDS, callbacks=[clock.callback(TIMES)]))
