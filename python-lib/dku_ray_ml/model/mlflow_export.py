"""A run as an MLflow model that takes raw columns. MLflow is not needed to write it, nor this project to load it."""

import hashlib
import json
import platform
from pathlib import Path

from ..predict.encoding import Encoding, Features
from ..predict.predictor import output_schema
from ..predict.transforms.category import Category
from ..predict.transforms.date import Date
from ..predict.transforms.text import Text
from .documents import to_json

_PACKAGE = Path(__file__).parents[1]
_TYPES = {"string": "string", "int64": "long", "double": "double", "bool": "boolean"}
_CARRIED = ("errors.py", "columns/**/*.py", "predict/**/*.py")
_PARAMETERS = [
    {"name": "explain", "type": "long", "default": 0, "shape": None},
    {"name": "threshold", "type": "double", "default": 0.0, "shape": None},
]
EXPORTED_FILE = (  # as a pattern
    r"mlflow/(MLmodel|(python_env|conda)\.yaml|requirements\.txt|input_example\.json|data/(model\.ubj|features\.json)"
    r"|code/ray_ml_model_\w+/[\w/]+\.py)"
)


def mlflow_files(booster: bytes, features: Features, is_for_dss: bool) -> dict[str, bytes]:
    """The export's files, by their paths in the run."""
    paths = sorted(path for pattern in _CARRIED for path in _PACKAGE.glob(pattern))
    code = {path.relative_to(_PACKAGE).as_posix(): path.read_bytes() for path in paths}
    # Named after its content, so that exports of different releases can share a process.
    package = f"ray_ml_model_{hashlib.sha256(b''.join(code.values())).hexdigest()[:10]}"
    code["__init__.py"] = b'"""Part of an exported model."""\n'
    if is_for_dss:  # DSS takes one column from a regression
        adjustments = {name: one for name, one in features.get("adjustments", {}).items() if name != "ranges"}
        features = {**features, "adjustments": adjustments}
    python = platform.python_version()
    requirements = _requirements(features["probes"]["xgboost"], is_for_dss)
    encoding, example = Encoding.from_json(features), "input_example.json"
    outputs = json.dumps([{"name": field.name, "type": _TYPES[str(field.type)]} for field in output_schema(features)])
    flavor = {
        "loader_module": f"{package}.predict.mlflow_loader",
        "code": "code",
        "data": "data",
        "python_version": python,
        "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
    }
    files = {
        # JSON is YAML too.
        "MLmodel": to_json(
            {
                "flavors": {"python_function": flavor},
                # Only the input type "any" takes both whole numbers and their gaps, and with it MLflow refuses CSV.
                "signature": {"inputs": None, "outputs": outputs, "params": json.dumps(_PARAMETERS)},
                "saved_input_example_info": {"artifact_path": example, "type": "dataframe", "pandas_orient": "split"},
            }
        ),
        example: to_json({"columns": encoding.needed, "data": [_made_up(encoding)]}),
        "python_env.yaml": to_json(
            {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
        ),
        "conda.yaml": to_json(
            {"name": "ray-ml-model", "dependencies": [f"python={python}", "pip", {"pip": requirements}]}
        ),
        "requirements.txt": "".join(f"{line}\n" for line in requirements).encode(),
        "data/features.json": to_json(features),
        "data/model.ubj": booster,
        **{f"code/{package}/{path}": content for path, content in code.items()},
    }
    return {f"mlflow/{path}": content for path, content in files.items()}


def _requirements(xgboost: str, is_for_dss: bool) -> list[str]:
    """The small builds of MLflow and XGBoost predict and serve as the full ones do. DSS needs all of MLflow 2."""
    return [
        "mlflow>=2.18,<3" if is_for_dss else "mlflow-skinny>=2.21",
        "starlette<1",  # MLflow 2's server fails with a later one, and does not say so
        "numpy",
        "pandas",
        "pyarrow>=18,<26",
        f'xgboost-cpu=={xgboost}; sys_platform == "linux"',
        f'xgboost=={xgboost}; sys_platform != "linux"',
    ]


def _made_up(encoding: Encoding) -> list[object]:
    """One row, which is none of the table's."""
    values: list[object] = []
    for column in encoding.inputs:
        if isinstance(column, Category):
            values.append(next(iter(column.vocabulary), "other"))
        elif isinstance(column, Date):
            values.append("2024-01-31T12:00:00Z" if column.zone else "2024-01-31")
        else:
            values.append("A few words" if isinstance(column, Text) else 1.0)
    return [*values, 1.0] if encoding.target.exposure else values
