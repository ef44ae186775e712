import sys

import ray
import xgboost
import xgboost_ray
from common import FILES, MODEL, PARAMETERS, ROUNDS, WORKERS, finish

MARKER = f"{MODEL}.round-50"


class MarkRound50(xgboost.callback.TrainingCallback):
    def after_iteration(self, model, epoch, evals_log):
        if epoch == 49:
            open(MARKER, "w").close()
        return False


ray.init(sys.argv[3])
matrix = xgboost_ray.RayDMatrix(FILES, label="y", filetype=xgboost_ray.RayFileType.PARQUET, enable_categorical=True)
resources = xgboost_ray.RayParams(num_actors=WORKERS, cpus_per_actor=1, max_actor_restarts=3)
finish(xgboost_ray.train(PARAMETERS, matrix, ROUNDS, ray_params=resources, callbacks=[MarkRound50()]))
