"""Ludwig itself, with every feature type. It takes minutes and gigabytes, so CI leaves it out: `make test-slow`."""

import json
import os
import subprocess
from importlib import metadata

import pytest
import yaml

from dku_ray_ml.jobs.ludwig.job import REQUIREMENTS
from tests.support.parts import need, program
from tests.support.rays import Ray
from tests.support.tables import reviews

KINDS = {
    "id": "string",
    "size": "double",
    "member": "boolean",
    "kept": "boolean",
    "day": "date",
    "cell": "bigint",
    "liked": "bigint",
    "price": "double",
}
KINDS |= dict.fromkeys(("city", "review", "topic"), "string") | dict.fromkeys(
    ("clicks", "tags", "basket", "embedding"), "array"
)
CONFIG = """
input_features:
  - {name: basket, type: bag}
  - {name: cell, type: h3}
  - {name: review, encoder: {type: embed, embedding_size: 16}}
  - {name: clicks, encoder: {type: embed, embedding_size: 16}}
trainer: {batch_size: 32, eval_batch_size: 256}
"""
PREDICT = """
import json, os, pandas as pd
from ludwig.api import LudwigModel
from pyarrow.fs import copy_files
from dku_ray_ml import script

folder = script.inputs["model"]
run = json.load(folder.filesystem().open_input_stream(f"{folder.path}/latest.json"))["run"]
os.mkdir("model")
copy_files(f"{folder.path}/runs/{run}/model", "model", source_filesystem=folder.filesystem())
row = {"member": True, "kept": True, "city": "Oslo", "clicks": "home home cart", "tags": "new",
       "basket": "tea tea", "embedding": "0.1 0.2 0.3", "day": "2024-01-31 00:00:00", "cell": 622236750694711295}
frame = pd.DataFrame([row | {"review": "a great thing for the car", "size": size} for size in (-1.0, 1.0)])
predicted, _ = LudwigModel.load("model", backend="local").predict(frame)
print("Predicted", [round(price) for price in predicted["price_predictions"]])
"""


@pytest.fixture
def python(tmp_path):
    """One with only Ray, so that the job installs Ludwig; or LUDWIG_PYTHON, which has both and is quicker."""
    if given := os.environ.get("LUDWIG_PYTHON"):
        return given
    base = need(program("python3.12"), "needs python3.12")
    subprocess.run([base, "-m", "venv", tmp_path / "bare"], check=True)
    subprocess.run([tmp_path / "bare/bin/pip", "install", "-q", f"ray[default]=={metadata.version('ray')}"], check=True)
    return tmp_path / "bare/bin/python"


@pytest.mark.slow
@pytest.mark.timeout(5400)
def test_a_model_of_every_feature_type_and_three_targets_is_published_and_predicts(dss, bucket, python):
    rows = reviews(1500).assign(kept=True)
    for key, part in {"data/a": rows[:100], "data/b": rows[100:1300], "test/a": rows[1300:]}.items():
        bucket.put(f"{key}.parquet", part)
        dss.dataset(key.partition("/")[0], [{"name": name, "type": kind} for name, kind in KINDS.items()])
    dss.library, dss.session_seconds = {"python/predict.py": PREDICT}, 45
    inferred = ["size", "member", "kept", "city", "tags", "embedding", "day"]

    with Ray(cpus=3, python=python) as ray:
        preset = ray.preset | ({"environment": "cluster"} if "LUDWIG_PYTHON" in os.environ else {})
        recipe = dss.ludwig(
            preset,
            {"train": "data", "validation": "test"},
            targets=["price", "liked", "topic"],
            features=inferred,
            config=CONFIG,
            epochs=3,
        )
        assert recipe.process.wait() == 0, recipe.log
        use = dss.script(preset, ["model"], script="predict.py", packages="\n".join(REQUIREMENTS))
        assert use.process.wait() == 0, use.log

    config, metrics = yaml.safe_load(bucket.latest("config.yaml")), json.loads(bucket.latest("metrics.json"))
    final = metrics["final"]["validation"]
    print(metrics["rows"], metrics["seconds"], final)
    assert {feature["type"] for feature in config["input_features"]} == set(
        "number binary category sequence text set bag vector date h3".split()
    )
    assert (metrics["rows"], metrics["rounds"]) == ({"train": 1300, "validation": 200}, 3)
    assert final["price.r2"] > 0.9
    assert {"liked.roc_auc", "topic.accuracy"} <= final.keys()
    assert recipe.effects["folder metrics"] == final
    assert json.loads(bucket.latest("run.json"))["versions"]["ludwig"] == "0.17.10"
    assert not bucket.sizes("model/checkpoints/")
    assert "Predicted [-2, 2]" in use.log
    assert not [secret for secret in bucket.server.secrets if secret in recipe.log]
