import sys

import clock
import dask.dataframe as dd
from common import FILES, PARAMETERS, ROUNDS, TIMES, finish
from dask.distributed import Client
from xgboost import dask as dxgb

with Client(sys.argv[3]) as client:
    frame = dd.read_parquet(FILES).persist()
    if names := list(frame.select_dtypes("category").columns):
        frame = frame.categorize(names)
    matrix = dxgb.DaskQuantileDMatrix(client, frame.drop(columns="y"), frame["y"], enable_categorical=True)
    del frame
    finish(dxgb.train(client, PARAMETERS, matrix, ROUNDS, callbacks=[clock.callback(TIMES)])["booster"])
