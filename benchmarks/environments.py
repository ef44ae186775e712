"""A Python for each peer, since their packages do not go together."""

import subprocess
import sys
from importlib import metadata
from pathlib import Path

from dku_ray_ml.jobs.train.xgboost_ray_engine.engine import PINS

WORK = Path(__file__).parents[1] / ".benchmark"


def python_for(contender: str) -> str:
    if contender in ("ours", "plain"):
        return sys.executable
    if contender == "ludwig":
        subprocess.run([WORK.parent / "tools/install_ludwig.sh"], check=True)
        return str(WORK.parent / ".tools/ludwig/bin/python")
    ray, xgboost = (metadata.version(name) for name in ("ray", "xgboost"))
    current = [f"ray[default,train]=={ray}", f"xgboost-cpu=={xgboost}", "dask[dataframe,distributed]"]
    current += ["lightgbm", "catboost", "scikit-learn"]
    folder, packages = {
        "xgboost_ray": ("pinned", [f"ray[default]=={ray}", *PINS]),
        "mlforecast": ("mlforecast", ["mlforecast", "lightgbm", "pyarrow"]),
        "autogluon": ("autogluon", ["autogluon.tabular[lightgbm,catboost,xgboost]", "pyarrow"]),
    }.get(contender, ("peers", current))
    python, ready = WORK / folder / "bin/python", WORK / folder / "ready"
    if not ready.exists() or ready.read_text() != str(packages):
        subprocess.run([sys.executable, "-m", "venv", WORK / folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        ready.write_text(str(packages))
    return str(python)
