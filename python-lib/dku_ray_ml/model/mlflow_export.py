"""A run as an MLflow model that takes raw columns. MLflow is not needed to write it, nor this project to load it."""

import hashlib
import platform
from collections.abc import Mapping
from pathlib import Path

from .documents import to_json

_PACKAGE = Path(__file__).parents[1]
_CARRIED = ("errors.py", "columns/**/*.py", "predict/**/*.py")


def mlflow_files(run_files: Mapping[str, bytes], xgboost_version: str) -> dict[str, bytes]:
    """The export's files, by their paths in the run."""
    paths = sorted(path for pattern in _CARRIED for path in _PACKAGE.glob(pattern))
    code = {path.relative_to(_PACKAGE).as_posix(): path.read_bytes() for path in paths}
    # Named after its content, so that exports of different releases can share a process.
    package = f"ray_ml_model_{hashlib.sha256(b''.join(code.values())).hexdigest()[:10]}"
    code["__init__.py"] = b'"""Part of an exported model."""\n'
    python = platform.python_version()
    requirements = ["mlflow>=2.18,<3", "numpy", "pandas", "pyarrow>=18,<26", f"xgboost=={xgboost_version}"]
    flavor = {
        "loader_module": f"{package}.predict.mlflow_loader",
        "code": "code",
        "data": "data",
        "python_version": python,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
    }
    files = {
        # JSON is YAML too.
        "MLmodel": to_json({"flavors": {"python_function": flavor}}),
        "python_env.yaml": to_json(
            {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
        ),
        "conda.yaml": to_json(
            {"name": "ray-ml-model", "dependencies": [f"python={python}", "pip", {"pip": requirements}]}
        ),
        "requirements.txt": "".join(f"{line}\n" for line in requirements).encode(),
        **{f"data/{name}": run_files[name] for name in ("features.json", "model.ubj")},
        **{f"code/{package}/{path}": content for path, content in code.items()},
    }
    return {f"mlflow/{path}": content for path, content in files.items()}
