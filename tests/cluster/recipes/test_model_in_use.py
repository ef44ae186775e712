"""The score recipe, the check step and the saved model."""

import csv
import gzip
import io
import json
import time

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

import dku_ray_ml
from tests.support.dss import DEFAULT_CSV, ON_THREADS, schema_of
from tests.support.gate import Gate
from tests.support.proxy import proxy
from tests.support.tables import customers

CHECK, SCORE = "python-steps/ray-ml-check-model/step", "custom-recipes/ray-ml-score/recipe"
PREDICTED = [
    {"name": "prediction", "type": "string"},
    {"name": "proba_no", "type": "double"},
    {"name": "proba_yes", "type": "double"},
]


def score(dss, preset, **config):
    return dss.start(
        SCORE,
        {"cluster": preset, **config},
        inputs={"model": "model", "data": "data"},
        outputs={"scored": "scored"},
    )


def parquet_rows(bucket):
    return pd.concat(
        [pq.read_table(io.BytesIO(bucket.get(key))).to_pandas() for key in bucket.sizes("scored/part-")],
        ignore_index=True,
    )


def test_a_nightly_scenario_uses_only_models_that_pass_and_can_roll_back(dss, bucket):
    dss.table("data", customers())
    settings = {
        "target": "churn",
        "rounds": 20,
        "promote": "after_check",
        "saved_model": "Churn",
        "saved_model_code_env": "mlflow",
        "threshold": "0.3",
    }

    def night(check, **changes):
        dss.train(ON_THREADS, **settings | changes).succeeds()
        step = dss.start(CHECK, {"folder": "model", **check})
        step.process.wait(60)
        return step.effects

    def in_use():
        run = bucket.json("model/latest.json")["run"]
        assert dss.saved_models["sm0"]["active"] == run.replace("-", "_")
        return run

    first = night({"thresholds": {"auc": "0.7"}})["variables"]
    assert (first["ray_ml_passed"], first["ray_ml_run"]) == (True, in_use())
    assert first["ray_ml_auc"] == json.loads(bucket.latest("metrics.json"))["final"]["validation"]["auc"]
    versions = dss.saved_models["sm0"]["versions"]
    version = versions[first["ray_ml_run"].replace("-", "_")]
    assert (version["import"]["binaryClassificationThreshold"], version["import"]["codeEnvName"]) == ("0.3", "mlflow")
    assert (version["metadata"]["targetColumnName"], version["metadata"]["classLabels"]) == (
        "churn",
        [{"label": "no"}, {"label": "yes"}],
    )
    assert version["metadata"]["features"] == schema_of(customers().drop(columns="churn"))
    assert (version["evaluation"]["datasetRef"], version["evaluation"]["useOptimalThreshold"]) == ("data", "False")
    assert version["evaluation"]["samplingParam"] == {"samplingMethod": "FULL"}

    worse = night({"tolerance": 0.01}, features=["spend"])
    assert "clearly worse" in worse["error"]
    assert (worse["variables"]["ray_ml_passed"], in_use()) == (False, first["ray_ml_run"])

    dss.train(ON_THREADS, **settings | {"promote": "always"}).succeeds()
    assert in_use() > worse["variables"]["ray_ml_run"]
    dss.start(CHECK, {"folder": "model", "run": first["ray_ml_run"]}).succeeds()
    assert in_use() == first["ray_ml_run"]

    dss.refuses_imports = True
    assert "The run is stored in" in dss.train(ON_THREADS, **settings).failure()
    assert sum(key.endswith("/run.json") for key in bucket.sizes("model/")) == 4


def test_the_default_csv_is_written_into_the_partition_asked_for(dss, bucket):
    frame = customers(500).assign(note='a "tab"\there\nand more', at=pd.Timestamp("2024-05-01 10:00:01.5"))
    frame.loc[0, "spend"] = np.nan
    dss.table("data", frame)
    dss.train(ON_THREADS, target="churn", rounds=5).succeeds()
    dimensions = [{"name": "day", "type": "time", "params": {"period": "DAY"}}, {"name": "country", "type": "value"}]
    dss.dataset(
        "scored",
        [],
        DEFAULT_CSV,
        True,
        partitioning={"filePathPattern": "/%Y/%M/%D/%{country}/.*", "dimensions": dimensions},
        write_partition="2024-05-01|FR",
    )
    for key in ("scored/2024/05/01/FR/out-s0.csv.gz", "scored/2024/05/01/FRO/out-s0.csv.gz"):
        bucket.put(key, b"earlier")

    recipe = score(dss, ON_THREADS, explain=1).succeeds()

    marker, part, other = bucket.sizes("scored/")
    assert (marker, other) == ("scored/2024/05/01/FR/_SUCCESS", "scored/2024/05/01/FRO/out-s0.csv.gz")
    assert recipe.effects["schema of scored"] == [
        *schema_of(frame),
        *PREDICTED,
        {"name": "explanations", "type": "string"},
        {"name": "reasons", "type": "string"},
    ]
    rows = list(csv.reader(io.StringIO(gzip.decompress(bucket.get(part)).decode()), delimiter="\t"))
    assert rows[0][:6] == [
        str(frame["age"][0]),
        "",
        frame["city"][0],
        frame["churn"][0],
        frame["note"][0],
        "2024-05-01T10:00:01.500Z",
    ]
    assert [float(row[8]) for row in rows] == list(
        dku_ray_ml.load_model(bucket.url("model")).predict(frame)["proba_yes"]
    )
    assert len(json.loads(rows[0][9])) == 1

    dss.datasets["scored"]["formatType"] = "avro"
    dss.table("data", frame.drop(columns="age"))
    failed = score(dss, ON_THREADS)
    assert "lacks the column(s) 'age'" in failed.failure()
    assert "has the format Avro, and not Parquet or CSV. So it goes through DSS" in failed.log


def test_a_killed_worker_and_expired_credentials_lose_and_repeat_no_row(policies, dss, ray, bucket):
    frame = customers(300_000).assign(id=np.arange(300_000))
    dss.table("data", frame)
    dss.train(ON_THREADS, target="churn", rounds=3, exclude=["id"]).succeeds()
    dss.dataset("scored", [], is_output=True)
    dss.session_seconds = 4

    with proxy(bucket.server.endpoint, gate := Gate(is_shut=True)) as dss.endpoint:
        recipe = score(dss, ray.preset, workers=1, cpus_per_worker=3, columns=["id"])
        gate.wait_for_readers(1)
        assert len(ray.workers()) == 3
        ray.workers()[0].kill()
        time.sleep(4)
        assert not bucket.sizes("scored/")
        gate.open()
        recipe.succeeds()

    assert "Restart 1" in recipe.log
    assert "asking for new ones" in recipe.log
    assert len(bucket.sizes("scored/part-")) == 3
    assert list(parquet_rows(bucket)["id"]) == list(range(300_000))
    assert not bucket.server.s3.list_multipart_uploads(Bucket=bucket.name).get("Uploads")
    ray.assert_nothing_left()
