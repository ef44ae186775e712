"""Our application at /ours and a bare booster at /bare, behind one Ray Serve: `behind_serve.py MODEL PORT`."""

import sys
import time

import numpy as np
import ray
import xgboost
from ray import serve

import dku_ray_ml
from dku_ray_ml.serve import app


@serve.deployment
class Bare:
    """It is sent a row that is already encoded."""

    def __init__(self, model):
        self._booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(model))

    async def __call__(self, request):
        return {"prediction": self._booster.inplace_predict(np.array([await request.json()], np.float32)).tolist()}


ray.init(num_cpus=2)
serve.start(http_options={"host": "127.0.0.1", "port": int(sys.argv[2])})
booster = bytes(dku_ray_ml.load_model(sys.argv[1]).booster.save_raw())
serve.run(Bare.bind(booster), name="bare", route_prefix="/bare")
serve.run(app({"model": sys.argv[1]}), name="ours", route_prefix="/ours")
time.sleep(3600)
