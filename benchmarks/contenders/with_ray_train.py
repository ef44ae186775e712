import sys

import clock
import ray
import ray.train
import xgboost
from common import FILES, MODEL, PARAMETERS, ROUNDS, TIMES, WORKERS, finish
from ray.train.xgboost import XGBoostTrainer


def loop(config):
    frame = ray.train.get_dataset_shard("train").materialize().to_pandas()
    labels = frame.pop("y")
    matrix = xgboost.QuantileDMatrix(frame, labels, enable_categorical=True, nthread=1)
    del frame
    # No report callback: it costs seconds a round.
    booster = xgboost.train(config["parameters"], matrix, config["rounds"], callbacks=[clock.callback(config["times"])])
    if ray.train.get_context().get_world_rank() == 0:
        booster.save_model(config["model"])


ray.init(sys.argv[3])
XGBoostTrainer(
    loop,
    train_loop_config={"parameters": {**PARAMETERS, "nthread": 1}, "rounds": ROUNDS, "model": MODEL, "times": TIMES},
    scaling_config=ray.train.ScalingConfig(num_workers=WORKERS),
    datasets={"train": ray.data.read_parquet(FILES)},
    run_config=ray.train.RunConfig(storage_path=f"{MODEL}.results"),
).fit()
finish(xgboost.Booster(model_file=MODEL))
