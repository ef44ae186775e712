"""XGBoost on Ray Train and Ray Data, for the recipe 'Run a script on Ray'.

Input: a Parquet dataset. Outputs: a folder, for the model, and a Parquet dataset, for the scored rows.
Arguments: the input's name, the folder's, the output dataset's, and the target, a column of 0 and 1.
Packages: ray[train], pandas and xgboost.
"""

import argparse

import ray
import xgboost
from ray.train import RunConfig, ScalingConfig
from ray.train.xgboost import RayTrainReportCallback, XGBoostTrainer

from dku_ray_ml import script


def matrix(frame, target):
    return xgboost.DMatrix(frame.drop(columns=target).select_dtypes("number"), frame[target])


def train(config):
    rows = matrix(ray.train.get_dataset_shard("train").materialize().to_pandas(), config["target"])
    parameters = {"objective": "binary:logistic", "max_depth": 4}
    xgboost.train(parameters, rows, config["rounds"], evals=[(rows, "train")], callbacks=[RayTrainReportCallback()])


def score(frame, booster, target):
    return frame.assign(probability=booster.predict(matrix(frame, target)))


def main():
    parser = argparse.ArgumentParser()
    for name in ("data", "model", "scored", "target"):
        parser.add_argument(name)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    data, model, scored = script.inputs[options.data], script.outputs[options.model], script.outputs[options.scored]

    rows = ray.data.read_parquet(data.files, filesystem=data.filesystem())
    result = XGBoostTrainer(
        train,
        train_loop_config={"target": options.target, "rounds": options.rounds},
        scaling_config=ScalingConfig(num_workers=options.workers),
        run_config=RunConfig(storage_path=f"{model.path}/checkpoints", storage_filesystem=model.filesystem()),
        datasets={"train": rows},
    ).fit()

    booster = RayTrainReportCallback.get_model(result.checkpoint)
    model.s3_client().put_object(Bucket=model.bucket, Key=f"{model.prefix}/model.ubj", Body=bytes(booster.save_raw()))
    predictions = rows.map_batches(score, batch_format="pandas", fn_args=(booster, options.target))
    predictions.write_parquet(scored.path, filesystem=scored.filesystem())
    print(f"Log loss on the training rows: {result.metrics['train-logloss']:.4f}")


if __name__ == "__main__":
    main()
