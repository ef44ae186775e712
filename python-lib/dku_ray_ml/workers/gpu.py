"""Making sure that a worker given a GPU trains on it."""

import json

import numpy as np
import xgboost

from ..errors import ClusterError


def check_gpu() -> None:
    """XGBoost only warns, and goes on with the CPU, when it finds no GPU."""
    if not xgboost.build_info()["USE_CUDA"]:
        raise ClusterError(
            "A GPU worker has a build of XGBoost without CUDA. Install xgboost, not xgboost-cpu, on the GPU nodes."
        )
    toy = xgboost.DMatrix(np.zeros((2, 1)), [0, 1])
    try:
        booster = xgboost.train({"device": "cuda", "verbosity": 0}, toy, 1)
        device = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    except xgboost.core.XGBoostError:
        device = "cpu"
    if not device.startswith("cuda"):
        cuda = xgboost.build_info()["CUDA_VERSION"][0]
        other = " For a driver of CUDA 12, install xgboost-cu12 on the GPU nodes." if cuda > 12 else ""
        raise ClusterError(
            f"Ray gave a worker a GPU, but XGBoost cannot use it. It is built for CUDA {cuda}. Check that the node's "
            f"NVIDIA driver supports that, or train with no GPUs.{other}"
        )
