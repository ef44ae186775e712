"""The call to xgboost_ray. It runs beside XGBoost 2.0 and NumPy 1, so it imports nothing else of ours."""

import pickle
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import ray
import xgboost
import xgboost_ray
from xgboost_ray.data_sources import DataSource
from xgboost_ray.session import get_rabit_rank, put_queue

NEWS = {"round": 0, "starts": 0}


class _Shards(DataSource):  # type: ignore[misc]
    """Rows that our workers have encoded with one vocabulary, and put in the object store."""

    supports_distributed_loading = True

    @staticmethod
    def load_data(data: Sequence[bytes], ignore: Any = None, indices: Sequence[int] = (), **_: Any) -> pd.DataFrame:
        blocks = [ray.get(block) for index in indices for block in pickle.loads(data[index])]
        return pd.DataFrame(
            {name: np.concatenate([np.frombuffer(*block[name]) for block in blocks]) for name in blocks[0]}
        )


class _Matrix(xgboost_ray.RayDMatrix):  # type: ignore[misc]
    def update_matrix_properties(self, matrix: xgboost.DMatrix) -> None:
        # The library drops `feature_types`, and would split category codes as if they were numbers.
        matrix.feature_names, matrix.feature_types = None, self.feature_types


class _Herald(xgboost.callback.TrainingCallback):
    """What an actor puts in the library's queue is called in the process that called `train`."""

    def before_training(self, model: Any) -> Any:
        if not get_rabit_rank():
            put_queue(_count_start)
        return model

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        if not get_rabit_rank():
            put_queue(partial(_note_round, model.num_boosted_rounds()))
        return False


def _count_start() -> None:
    NEWS["starts"] += 1


def _note_round(done: int) -> None:
    NEWS["round"] = done


def fit(
    exports: list[tuple[bytes, list[str]]],
    feature_types: list[str],
    parameters: dict[str, Any],
    rounds: int,
    options: dict[str, Any],
    probes: list[list[float]],
) -> tuple[bytes, list[Any], int]:
    """The model, its margins on the probe rows, and the restarts that it took."""
    extras = {name: name for name in exports[0][1]}
    # The constructor knows only its own sources, so ours goes in afterwards.
    rows = _Matrix(["unused.parquet"], feature_types=feature_types, distributed=True, **extras)
    rows.loader.data, rows.loader.data_source = [blocks for blocks, _ in exports], _Shards
    booster = xgboost_ray.train(
        parameters, rows, rounds, ray_params=xgboost_ray.RayParams(**options), callbacks=[_Herald()], verbose_eval=False
    )
    margins = booster.inplace_predict(np.array(probes, np.float32), predict_type="margin")
    return bytes(booster.save_raw("ubj")), margins.tolist(), max(NEWS["starts"] - 1, 0)
