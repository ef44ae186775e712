import sys

import clock
import ray
import xgboost_ray
from common import FILES, PARAMETERS, ROUNDS, TIMES, WORKERS, finish

ray.init(sys.argv[3])
matrix = xgboost_ray.RayDMatrix(FILES, label="y", filetype=xgboost_ray.RayFileType.PARQUET, enable_categorical=True)
resources = xgboost_ray.RayParams(num_actors=WORKERS, cpus_per_actor=1, max_actor_restarts=3)
finish(xgboost_ray.train(PARAMETERS, matrix, ROUNDS, ray_params=resources, callbacks=[clock.callback(TIMES)]))
