"""Recipes in a Flow that has history, other people's files, partitions and shared objects."""

import csv
import io
import json

import pandas as pd
import pytest

from tests.support.dss import DEFAULT_CSV, ON_THREADS, schema_of
from tests.support.tables import customers

BY_DAY = {"filePathPattern": "%{day}/.*", "dimensions": [{"name": "day", "type": "value"}]}
SCRIPT = """
import json, pyarrow as pa, pyarrow.parquet as pq
from pyarrow.fs import FileSelector
from dku_ray_ml import script

notes = script.inputs["notes"]
listed = [one.path for one in notes.filesystem().get_file_info(FileSelector(notes.path, recursive=True)) if one.is_file]
print("seen", json.dumps([notes.partitions, notes.files, listed]))
for place in script.outputs.values():
    pq.write_table(pa.table({"age": [1, 2]}), f"{place.path}/rows.parquet", filesystem=place.filesystem())
"""


def score(dss, preset, **config):
    roles = {"inputs": {"model": "model", "data": "data"}, "outputs": {"scored": "scored"}}
    return dss.start("custom-recipes/ray-ml-score/recipe", {"cluster": preset, **config}, **roles)


def test_append_mode_keeps_history_and_headers_never_touch_data(dss, ray, bucket):
    preset = {**ray.preset, "headers": {"X-Team": "customer", "X-Env": "validation"}}
    codes = ["2134"] * 188 + ["02134", "85123A"] * 6
    frame = customers(200).assign(zip=codes, customer_id='say "hi"\\')
    bucket.put("data/out-s0.csv", frame.to_csv(sep="\t", header=False, index=False).encode())
    schema = [column | {"type": "bigint"} if column["name"] == "zip" else column for column in schema_of(frame)]
    dss.dataset("data", schema, DEFAULT_CSV | {"compress": ""})
    history = [{"name": name, "type": "string"} for name in ("round", "run", "validation_auc")]
    dss.dataset("history", history, is_output=True, append=True)
    dss.dataset("scored", [], DEFAULT_CSV | {"style": "unix", "compress": ""}, True, append=True)

    trained = dss.train(
        preset, outputs={"metrics": "history"}, target="churn", categorical=["zip"], rounds=2
    ).succeeds()
    first = score(dss, preset, columns=["customer_id", "age"]).succeeds().effects["schema of scored"]
    dss.datasets["scored"]["schema"]["columns"] = first
    second = score(dss, ON_THREADS, columns=["age", "customer_id"]).succeeds()

    assert json.loads(bucket.latest("features.json"))["inputs"][3]["vocabulary"] == ["02134", "2134", "85123A"]
    assert [row["round"] for row in trained.effects["rows of history"]] == [1, 2]
    assert [column["name"] for column in first[:2]] == ["customer_id", "age"]
    assert "schema of scored" not in second.effects
    text = "".join(bucket.get(key).decode() for key in bucket.sizes("scored/part-"))
    rows = list(csv.reader(io.StringIO(text), delimiter="\t", escapechar="\\", doublequote=False))
    assert [row[:2] for row in rows] == [['say "hi"\\', str(age)] for age in frame["age"]] * 2

    dss.dataset("scored", [], is_output=True, managed=False)
    bucket.put("scored/2019/accounts.parquet", frame)
    assert "'2019/accounts.parquet'" in score(dss, ON_THREADS).failure()
    assert len(bucket.sizes("scored/")) == 4


def test_a_script_sees_the_partitions_asked_for_and_keeps_what_is_not_its_own(dss, ray, bucket):
    dss.library, ages = {"python/job.py": SCRIPT}, [{"name": "age", "type": "bigint"}]
    dss.folder("notes")
    dss.folders["notes"] |= {"partitioning": BY_DAY, "read_partitions": ["tuesday"]}
    for day in ("monday", "tuesday"):
        bucket.put(f"notes/{day}/a.txt", b"text")
    dss.dataset("history", ages, is_output=True, append=True)
    bucket.put("history/rows.parquet", pd.DataFrame({"age": [9]}))
    dss.dataset("theirs", [], is_output=True, managed=False)

    def run():
        return dss.script(ray.preset, ["notes"], ["history", "theirs"], script="job")

    run().succeeds()
    recipe = run().succeeds()
    bucket.put("theirs/accounts.parquet", customers(5))

    only = [f"{bucket.name}/notes/tuesday/a.txt"]
    assert f"seen {json.dumps([['tuesday'], only, only])}" in recipe.log
    assert "'accounts.parquet'" in run().failure()
    assert (len(bucket.sizes("history/")), len(bucket.sizes("theirs/"))) == (3, 2)
    assert (recipe.effects["schema of theirs"], "schema of history" in recipe.effects) == (ages, False)


@pytest.mark.parametrize("setting", ["partition_columns", "categorical"])
def test_what_dss_cannot_do_is_refused_before_any_job(setting, dss, bucket):
    bucket.put("data/monday/a.parquet", customers(50))
    dss.dataset("data", schema_of(customers()), partitioning=BY_DAY)
    dss.folder()
    dss.folders["model"]["home"] = "FINANCE"
    saved = {"saved_model": "Churn", "saved_model_code_env": "mlflow", setting: ["day"]}

    message = dss.train(ON_THREADS, target="churn", **saved).failure()

    assert "shared from the project FINANCE" in message
    assert "'day' would be features, which DSS cannot give to a saved model" in message


def test_what_a_container_lacks_is_named(dss):
    dss.table("data", customers(50))

    message = dss.train({"kubernetes": True, "kubeconfig": "/dss-host/kubeconfig"}, target="churn").failure()

    assert "runs in a container does not have the DSS host's files" in message
