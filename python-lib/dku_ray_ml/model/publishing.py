"""Copying one run to a folder of its own, since a package for DSS's API node holds all of a folder."""

import re

from ..errors import ModelError, SettingsError, listed
from ..predict.api_node import PUBLISHED
from ..storage.store import Folder
from .documents import to_json
from .mlflow_export import EXPORTED_FILE, mlflow_files
from .runs import Run

ENDPOINT = "endpoint.py"
_OUR_FILE = re.compile(rf"{EXPORTED_FILE}|mlflow/code/.*\.pyc|{PUBLISHED}|{ENDPOINT}")
_ENDPOINT_CODE = """\
import importlib
import json
import sys

from dataiku.apinode.predict.predictor import {base}


class Predictor({base}):
    def __init__(self, data_folder):
        sys.path.insert(0, f"{{data_folder}}/mlflow/code")
        with open(f"{{data_folder}}/published.json") as file:
            self.endpoint = importlib.import_module(json.load(file)["module"]).Endpoint(data_folder, explain=0)

    def predict(self, features_df):
        return self.endpoint.predict(features_df)
"""


def publish(run: Run, folder: Folder) -> None:
    """It replaces the run that was published there before."""
    if run.is_ludwig:
        raise ModelError(
            f"Run {run.id} is a Ludwig model, and only XGBoost runs can be published. Serve it with Ray Serve."
        )
    earlier = [path for path in folder.paths("") if not path.startswith(".")]
    if foreign := [path or folder.url() for path in earlier if not _OUR_FILE.fullmatch(path)]:
        raise SettingsError(
            f"{folder.url()} holds files that publishing did not write ({listed(foreign, 3)}). Choose an empty folder."
        )
    run.model  # noqa: B018 (it raises if the run is damaged)
    files = mlflow_files(run.booster_bytes, run.checked_features, is_for_dss=False)
    package = next(path.split("/")[2] for path in files if path.startswith("mlflow/code/"))
    base = "ClassificationPredictor" if run.encoding.target.classes else "RegressionPredictor"
    files[ENDPOINT] = _ENDPOINT_CODE.format(base=base).encode()
    folder.delete([PUBLISHED])
    for path, content in files.items():
        folder.write(path, content)
    folder.delete([path for path in earlier if path not in files])
    folder.write(PUBLISHED, to_json({"format": 1, "run": run.id, "module": f"{package}.predict.api_node"}))
