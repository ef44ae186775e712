"""Datasets and folders that the cluster cannot reach, and a model for each partition."""

import io
import json
import signal

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake

import dku_ray_ml
from tests.support.dss import ON_THREADS, schema_of
from tests.support.parts import until
from tests.support.s3 import WRITING
from tests.support.tables import customers

SCORE, EVALUATE = "custom-recipes/ray-ml-score/recipe", "custom-recipes/ray-ml-evaluate/recipe"
FRAME = customers(400)
AWKWARD = {
    "code": ("string", ["007", "NA", "null", ""]),
    "big": ("bigint", ["9007199254740993", "", "-9007199254740995", "7"]),
    "flag": ("boolean", ["true", "", "false", "true"]),
    "exact": ("double", ["0.30000000000000004", "1e-300", "", "2.5"]),
    "at": ("date", ["2024-01-31T12:00:00.123Z", "", "1899-12-31T00:00:00.000Z", "9999-12-31T00:00:00.000Z"]),
    "day": ("dateonly", ["2024-02-29", "", "0001-01-01", "2024-03-01"]),
    "tags": ("array", ['["a"]', "[]", "", "[1]"]),
}
SCHEMA = [*schema_of(FRAME), *({"name": name, "type": kind} for name, (kind, _) in AWKWARD.items())]
BY_SHOP = {"filePathPattern": "%{shop}/.*", "dimensions": [{"name": "shop", "type": "value"}]}


def text(frame):
    return frame.to_csv(sep="\t", header=False, index=False)


STREAM = text(FRAME.assign(**{name: values * 100 for name, (_, values) in AWKWARD.items()}))


def staged(bucket):
    return [key for key in bucket.sizes() if "/staging/" in key]


def test_sql_datasets_and_a_local_folder_go_through_dss_unchanged(dss, ray, bucket):
    dss.sql("data", SCHEMA, STREAM)
    dss.sql("scored", [], is_output=True)
    dss.dataset("history", [], is_output=True)
    for name in ("model", "report"):
        dss.folder(name, kind="Filesystem")
    dss.connection("stage", WRITING)
    preset, inputs = (
        ON_THREADS | {"staging": bucket.url("stage"), "staging_connection": "stage"},
        {"model": "model", "data": "data"},
    )
    settings = {"target": "churn", "rounds": 3, "features": ["age", "city", "code"], "keep_runs": 1}

    assert "'Staging place' (staging)" in dss.train(ON_THREADS, **settings).failure()
    first = dss.train(preset | ray.preset, **settings).succeeds()
    dss.datasets["data"]["has_text_options"] = True
    second = dss.train(preset, **settings | {"promote": "unless_worse"}).succeeds()
    scoring = dss.start(SCORE, {"cluster": preset}, inputs=inputs, outputs={"scored": "scored"}).succeeds()
    dss.sql("scored", scoring.effects["schema of scored"], append=True)
    dss.folders["model"]["home"] = "FINANCE"  # whose settings are closed
    appended = dss.start(SCORE, {"cluster": preset}, inputs=inputs, outputs={"scored": "scored"}).succeeds().effects
    dss.start(
        EVALUATE, {"cluster": preset}, inputs=inputs, outputs={"evaluation": "history", "report": "report"}
    ).succeeds()

    assert "stored on PostgreSQL, which the cluster does not reach. So it goes through DSS" in first.log
    assert (appended["text of scored"], "schema of scored" in appended) == (scoring.effects["text of scored"], False)
    assert "Read 400 rows of 'SALES.data'" in first.log
    assert "difference is +0 to +0" in second.log
    assert json.loads(bucket.latest("features.json"))["inputs"][2]["vocabulary"] == ["007", "NA", "null"]
    assert json.loads(bucket.latest("run.json"))["inputs"]["train"]["location"] == "dataset SALES.data"
    assert (scoring.effects["schema of scored"][: len(SCHEMA)], scoring.effects["recreated scored"]) == (SCHEMA, True)
    names = [column["name"] for column in scoring.effects["schema of scored"]]
    found = pd.read_csv(
        io.StringIO(scoring.effects["text of scored"]), sep="\t", names=names, dtype=str, na_filter=False
    )
    for name, (kind, values) in AWKWARD.items():
        read = {"date": lambda value: value and pd.Timestamp(value), "boolean": str.lower}.get(kind, str)
        assert list(map(read, found[name][:4])) == list(map(read, values))
    expected = dku_ray_ml.load_model(bucket.url("model")).predict(found[["age", "city", "code"]].astype({"age": int}))
    assert found["proba_yes"].astype(float).tolist() == expected["proba_yes"].tolist()
    assert (bucket.json("report/evaluation.json")["labelled"], staged(bucket)) == (400, [])


@pytest.mark.parametrize("has_text_options", [False, True])
def test_a_stream_that_breaks_or_does_not_fit_its_schema_fails_the_run(has_text_options, dss, ray, bucket):
    stream = STREAM.replace("9007199254740993", "many") if has_text_options else STREAM
    dss.sql("data", SCHEMA, stream, stream_breaks=True, has_text_options=has_text_options)
    before = len(ray.jobs())

    message = dss.train(ray.preset, target="churn").failure()

    assert ("is a bigint in its schema, but holds 'many'" if has_text_options else "connection reset") in message
    assert (bucket.sizes("model/"), len(ray.jobs())) == ({}, before)


def test_a_stream_keeps_its_partitions_and_odd_numbers_and_a_failed_writer_leaves_nothing(dss, bucket):
    odd = {"ratio": ["NaN", "0.5", "", "2"] * 100, "big": ["9007199254740993", "5.0", "", "7"] * 100}
    schema = [*schema_of(FRAME), {"name": "ratio", "type": "double"}, {"name": "big", "type": "bigint"}]
    streams = {shop: text(FRAME.assign(spend=FRAME["spend"] + extra, **odd)) for shop, extra in (("a", 0), ("b", 999))}
    dss.sql("data", schema, streams, partitioning=BY_SHOP, read_partitions=["a", "b"])
    dss.sql("scored", [], is_output=True)
    roles = {"inputs": {"model": "model", "data": "data"}, "outputs": {"scored": "scored"}}

    dss.train(ON_THREADS, target="spend", rounds=3, features=["ratio"], partition_columns=["shop"]).succeeds()
    rows = dss.start(SCORE, {"cluster": ON_THREADS}, **roles).succeeds().effects["rows of scored"]
    dss.datasets["scored"]["writer_breaks"] = True
    broken = dss.start(SCORE, {"cluster": ON_THREADS}, **roles)

    assert rows[400]["prediction"] > rows[0]["prediction"] + 100
    assert [row["big"] for row in rows[:2]] == [9007199254740993, 5]
    assert ("It was emptied" in broken.failure(), broken.effects["rows of scored"]) == (True, [])
    dss.datasets["data"]["stream"]["a"] = streams["a"].replace("Oslo", "NA")
    assert "'big' of 'SALES.data' hold whole numbers past 2^53" in dss.train(ON_THREADS, target="spend").failure()


def test_staged_rows_go_after_an_abort_and_with_the_next_run_after_a_kill(dss, bucket):
    dss.sql("data", SCHEMA, STREAM, stream_seconds=600)

    def interrupted(number):
        earlier, recipe = staged(bucket), dss.train(ON_THREADS, target="churn")
        until(lambda: staged(bucket) and not set(earlier) & set(staged(bucket)), 60)
        recipe.process.send_signal(number)
        recipe.process.wait(15)
        return staged(bucket)

    assert interrupted(signal.SIGKILL) != []
    assert interrupted(signal.SIGTERM) == []


def test_partitions_build_at_once_and_each_is_scored_by_its_own_model(dss, bucket):
    frames = {"north": FRAME, "south": FRAME.assign(spend=FRAME["spend"] + 1000)}
    dss.sql("data", schema_of(FRAME), {shop: text(rows) for shop, rows in frames.items()}, partitioning=BY_SHOP)
    dss.sql(
        "scored",
        [{"name": "prediction", "type": "double"}, {"name": "age", "type": "int"}],
        append=True,
        partitioning=BY_SHOP,
    )
    dss.folder()
    dss.folders["model"]["partitioning"] = BY_SHOP

    def start(recipe, shop, config, **roles):
        dss.datasets["data"]["read_partitions"] = [shop if shop in frames else "north"]
        return dss.start(recipe, {"cluster": ON_THREADS, **config}, flow_variables={"DKU_DST_shop": shop}, **roles)

    def score(shop):
        return start(
            SCORE, shop, {"columns": ["age"]}, inputs={"model": "model", "data": "data"}, outputs={"scored": "scored"}
        )

    config, roles = (
        {"target": "spend", "effort": "manual", "rounds": 3},
        {"inputs": {"train": "data"}, "outputs": {"model": "model"}},
    )
    trainings = [start("custom-recipes/ray-ml-train/recipe", shop, config, **roles) for shop in frames]
    assert [
        f"folder metrics {shop}" in one.succeeds().effects for shop, one in zip(frames, trainings, strict=True)
    ] == [True] * 2
    effects = score("south").succeeds().effects

    assert {key.split("/")[1] for key in bucket.sizes("model/")} == {"north", "south"}
    assert [row["age"] for row in effects["rows of scored"]] == FRAME["age"].tolist()
    assert (effects["rows of scored"][0]["prediction"] > 1000, "schema of scored" in effects, staged(bucket)) == (
        True,
        False,
        [],
    )
    assert "The partition west of folder SALES.model has no model" in score("west").failure()
    runs, north = "python-runnables/ray-ml-runs/runnable", bucket.json("model/north/latest.json")["run"]
    assert north in dss.start(runs, {"folder": "model", "partition": "north"}).succeeds().effects["result"]
    assert "a model for each partition" in dss.start(runs, {"folder": "model"}).failure()
    dss.folders["model"]["home"] = "FINANCE"  # whose pattern may not be read
    assert north in dss.start(runs, {"folder": "model", "partition": "north"}).succeeds().effects["result"]


def test_a_delta_dataset_on_s3_is_read_by_the_cluster_at_the_version_asked_for(dss, ray, bucket, tmp_path):
    write_deltalake(table := tmp_path / "delta", FRAME, partition_by=["city"])
    DeltaTable(table).delete("age > 30")
    for file in filter(lambda path: path.is_file(), table.rglob("*")):
        bucket.put(f"data/{file.relative_to(table)}", file.read_bytes())
    dss.dataset("data", schema_of(FRAME), formatType="delta")

    recipe = dss.train(ray.preset, target="churn", rounds=2, table_version="0", workers=2).succeeds()

    assert "Reading 400 rows in 4 file(s)" in recipe.log
    assert json.loads(bucket.latest("run.json"))["inputs"]["train"]["version"] == 0
