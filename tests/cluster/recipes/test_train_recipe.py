"""The train recipe from the plugin's zip, under the DSS stand-in, against real Ray and MinIO."""

import gzip
import io
import json
import re
import zipfile
from contextlib import suppress

import pandas as pd
import psutil
import pytest
import xgboost
from sklearn.metrics import log_loss, roc_auc_score

import dku_ray_ml
from dku_ray_ml.launch.processes import free_ports
from dku_ray_ml.launch.small_jobs import free_cpus
from tests.support.dss import DEFAULT_CSV, ON_THREADS, schema_of
from tests.support.parts import ROOT, until
from tests.support.s3 import KMS_KEY, READING
from tests.support.tables import customers, orders


def test_adult_trains_to_the_reference_metrics(dss, ray, bucket, shared):
    train, test = (pd.read_parquet(shared / f"data/adult/{name}.parquet") for name in ("train", "test"))
    dss.table("data", train)
    dss.table("test", test)
    dss.dataset("history", [], is_output=True)
    dss.folder(encryptionMode="SSE_KMS", encryptionKeyId=KMS_KEY)

    settings = {"target": "income", "workers": 2, "folds": 2, "segments": ["sex"], "insight": True}

    recipe = dss.train(
        ray.preset, {"train": "data", "validation": "test"}, {"metrics": "history"}, **settings
    ).succeeds()

    metrics = json.loads(bucket.latest("metrics.json"))
    final = metrics["final"]["validation"]
    assert (metrics["rows"]["train"], metrics["rows"]["validation"], metrics["rounds"]) == (32_561, 16_281, 100)
    assert final["auc"] >= 0.926
    assert final["logloss"] <= 0.279
    chances = dku_ray_ml.load_model(bucket.url("model")).predict(test[test.columns[::-1]])["proba_>50K"]
    assert roc_auc_score(test["income"] == ">50K", chances) == pytest.approx(final["auc"], abs=1e-6)
    assert log_loss(test["income"] == ">50K", chances) == pytest.approx(final["logloss"], abs=1e-6)
    assert xgboost.Booster(model_file=bytearray(bucket.latest("model.ubj"))).num_boosted_rounds() == 100
    women = test["sex"] == "Female"
    assert metrics["segments"]["sex"]["Female"]["auc"] == pytest.approx(
        roc_auc_score(test["income"][women] == ">50K", chances[women]), abs=1e-6
    )
    assert metrics["cross_validation"]["mean"]["auc"] == pytest.approx(final["auc"], abs=0.01)
    assert recipe.effects["insight"]["page"].encode() == bucket.latest("report.html")
    assert recipe.effects["library"].startswith(str(dss.plugin))
    assert recipe.effects["folder metrics"]["auc"] == final["auc"]
    assert [row["round"] for row in recipe.effects["rows of history"]] == list(range(1, 101))
    assert "Round 100 of 100" in recipe.log
    record = json.loads(bucket.latest("run.json"))
    assert (record["project"], record["node"], record["workers"]) == ("SALES", "design", 2)
    assert record["inputs"]["train"]["files"][0]["size"] == bucket.sizes()["data/part-0.snappy.parquet"]
    for key in bucket.sizes("model/"):
        assert bucket.server.s3.head_object(Bucket=bucket.name, Key=key)["ServerSideEncryption"] == "aws:kms"
    ray.assert_nothing_left()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "target", "kind"), [("adult", "income", "random"), ("dated/avocado", "AveragePrice", "time")]
)
def test_from_two_picks_new_rows_bear_out_the_metric_of_a_real_table(table, target, kind, dss, ray, bucket, shared):
    train, test = (pd.read_parquet(shared / f"data/{table}/{name}.parquet") for name in ("train", "test"))
    dss.table("data", train)

    dss.train(ray.preset, target=target, effort="standard", workers=2).succeeds()

    metrics, predicted = (
        json.loads(bucket.latest("metrics.json")),
        dku_ray_ml.load_model(bucket.url("model")).predict(test),
    )
    if kind == "time":
        error = ((predicted["prediction"] - test[target]) ** 2).mean() ** 0.5
    else:
        error = log_loss(test[target] == ">50K", predicted["proba_>50K"])
    print(f"Reported {metrics['final']['validation']}; {error:.4f} on the test rows")
    assert (json.loads(bucket.latest("run.json"))["split"]["kind"], metrics["rows"]["refit"]) == (kind, len(train))
    assert error < 1.1 * metrics["final"]["validation"][metrics["loss"]]


def test_a_new_recipe_needs_two_picks_and_searches_for_its_model(dss, ray, bucket):
    dss.table("data", orders().drop(columns=["placed", "shipped"]))
    dss.folder()
    roles = {"inputs": {"train": "data"}, "outputs": {"model": "model"}}

    recipe = dss.start("custom-recipes/ray-ml-train/recipe", {"cluster": ray.preset, "target": "price"}, **roles)

    assert re.search(r"Checking settings, .* left", recipe.succeeds().log)
    metrics = json.loads(bucket.latest("metrics.json"))
    assert metrics["search"]["effort"] == "standard"
    assert metrics["final"]["validation"]["rmse"] < 2  # the dates alone hold 1.7, and the note and the seller 2.1 more


def test_recipes_saved_by_the_first_release_train_and_score_as_they_did(dss, bucket):
    expected = pd.read_csv(ROOT / "tests/fixtures/release-0.1-scores.csv")["proba_yes"]
    dss.table("data", customers(200))
    dss.dataset("scored", [], is_output=True)
    dss.folder()

    config = {"cluster": ON_THREADS, "target": "churn", "effort": "manual"}  # the upgrade step of the changelog
    dss.start_saved(
        "custom-recipes/ray-ml-train/recipe", config, inputs={"train": "data"}, outputs={"model": "model"}
    ).succeeds()
    roles = {"inputs": {"model": "model", "data": "data"}, "outputs": {"scored": "scored"}}
    dss.start_saved("custom-recipes/ray-ml-score/recipe", {"cluster": ON_THREADS}, **roles).succeeds()

    (key,) = bucket.sizes("scored/part-")
    assert list(pd.read_parquet(io.BytesIO(bucket.get(key)))["proba_yes"]) == pytest.approx(list(expected), abs=1e-4)


def test_a_small_table_needs_no_placement_group_and_no_actor(dss, ray, bucket):
    dss.table("data", customers())
    until(lambda: free_cpus(ray.dashboard))  # Ray reports the last job's CPUs as free a little late
    before = len(ray.state("placement_groups"))

    recipe = dss.train(ray.preset, target="churn", effort="quick").succeeds()

    assert "the driver does the work itself" in recipe.log
    assert len(ray.state("placement_groups")) == before
    assert json.loads(bucket.latest("metrics.json"))["rounds"] == 150  # the form's 100 is no choice of the user's


def test_no_secret_can_be_found_anywhere(dss, ray, bucket):
    dss.table("data", customers())
    recipe = dss.train(
        {**ray.preset, "headers": {"X-Gateway": "gateway-secret-value"}}, target="churn", workers=2, rounds=400
    )
    recipe.wait_for("Round ")
    places = {}
    for process in [psutil.Process(recipe.process.pid), *ray.processes()]:
        with suppress(psutil.Error):
            places[f"command {process.pid}"] = " ".join(process.cmdline()).encode()
    (package,) = ray.folder.glob(f"session_2*/runtime_resources/py_modules_files/*{ray.jobs()[-1]['submission_id']}")
    places |= {str(path): path.read_bytes() for path in package.rglob("*") if path.is_file()}
    recipe.succeeds()

    job = ray.jobs()[-1]
    places |= {
        "job": json.dumps(job).encode(),
        "job log": ray.dashboard.log(job["submission_id"]).encode(),
        "DSS log": recipe.log.encode(),
    }
    places |= {kind: json.dumps(ray.state(kind)).encode() for kind in ("actors", "tasks", "runtime_envs")}
    places |= {key: bucket.get(key) for key in bucket.sizes("model/")}
    for path in ray.folder.rglob("*"):
        with suppress(OSError):
            places[str(path)] = content = path.read_bytes() if path.is_file() else b""
            if zipfile.is_zipfile(io.BytesIO(content)):
                with zipfile.ZipFile(io.BytesIO(content)) as archive:
                    places |= {f"{path}:{name}": archive.read(name) for name in archive.namelist()}
    secrets = [ray.token, "gateway-secret-value", *bucket.server.secrets]
    assert len(secrets) >= 7
    assert b'"churn"' in places[str(package / "ray_ml_job/job.json")]
    assert [place for place, content in places.items() for secret in secrets if secret.encode() in content] == []


def test_partitions_of_the_default_csv_format_with_key_pairs(dss, bucket):
    frame = customers(900)
    frame.loc[:2, "city"] = 'a "quoted"\ttab\nand a line'
    for day, rows in (
        ("2024-01-01", frame[:400]),
        ("2024-01-02", frame[400:700]),
        ("2024-01-03", frame[700:]),
        ("2024-01-04", frame),
    ):
        bucket.put(
            f"data/{day}/FR/out-s0.csv.gz", gzip.compress(rows.to_csv(sep="\t", header=False, index=False).encode())
        )
    dimensions = [{"name": "day", "type": "time", "params": {"period": "DAY"}}, {"name": "country", "type": "value"}]
    dss.dataset(
        "data",
        schema_of(frame),
        DEFAULT_CSV,
        partitioning={"dimensions": dimensions},
        read_partitions=[f"2024-01-0{n}|FR" for n in (1, 2, 3)],
    )
    keys = bucket.server.keys
    dss.connection(
        "data",
        READING,
        credentialsMode="KEYPAIR",
        accessKey=keys["aws_access_key_id"],
        secretKey=keys["aws_secret_access_key"],
    )

    dss.train(
        ON_THREADS, target="churn", time_column="day", validation_fraction=0.2, rounds=5, group="a stale hidden value"
    ).succeeds()

    features, metrics = (json.loads(bucket.latest(name)) for name in ("features.json", "metrics.json"))
    assert (metrics["rows"]["train"], metrics["rows"]["validation"]) == (700, 200)
    inputs = {column["name"]: column for column in features["inputs"]}
    assert list(inputs) == ["age", "spend", "city", "day"]
    assert "instant" in inputs["day"]["parts"]
    assert frame.loc[0, "city"] in inputs["city"]["vocabulary"]


def test_all_that_is_wrong_comes_in_one_message_and_no_job_is_submitted(policies, dss, ray):
    dss.table("data", customers())
    dss.dataset("test", [], type="PostgreSQL")
    dss.folder()
    dss.connections["model"]["actions"] = READING
    before = len(ray.jobs())

    message = dss.train(
        {**ray.preset, "token": "wrong"},
        {"train": "data", "validation": "test"},
        target="Churn ",
        rounds=0,
        xgboost_params={"subsampel": "0.5"},
    ).failure()

    for part in (
        "6 problems",
        "Did you mean 'churn'?",
        "stored on PostgreSQL",
        "not writable",
        "refused the token",
        "Did you mean 'subsample'?",
        "(rounds)",
    ):
        assert part in message
    assert len(ray.jobs()) == before


@pytest.mark.parametrize("fault", [{"is_readable": False}, {"actions": None}], ids=["an error", "no credential"])
def test_an_unreadable_connection_a_local_folder_and_a_dead_cluster_are_named(dss, fault):
    dss.table("data", customers())
    dss.connections["data"].update(fault)
    dss.folder(kind="Filesystem")

    message = dss.train({"address": f"127.0.0.1:{free_ports(1)[0]}"}, target="churn").failure()

    for part in ("'Details readable by'", "stored on Filesystem", "cannot be reached"):
        assert part in message


def test_an_empty_dataset_and_a_missing_preset_are_named(dss):
    dss.dataset("data", schema_of(customers()))

    message = dss.train({}, target="churn").failure()

    assert "is empty" in message
    assert "No Ray cluster is chosen" in message


def test_a_failure_on_the_cluster_is_told_by_its_cause_and_keeps_the_model_in_use(dss, ray, bucket):
    dss.table("data", customers().assign(churn="no"))
    bucket.put("model/latest.json", before := b'{"format": 1, "run": "earlier"}')

    recipe = dss.train(ray.preset, target="churn")

    assert recipe.failure().startswith("DataError: The target 'churn' has only one value")
    assert "ray::" not in recipe.log
    assert list(bucket.sizes("model/")) == ["model/latest.json"]
    assert bucket.get("model/latest.json") == before
    ray.assert_nothing_left()


def test_workers_that_do_not_fit_say_what_was_asked_and_what_there_is(dss, ray):
    dss.table("data", customers())

    message = dss.train(ray.preset, target="churn", workers=2, cpus_per_worker=8, wait_seconds=1).failure()

    assert "no room for 2 worker(s) of 8 CPU(s)" in message
    assert "It has 3 CPU(s)" in message
    ray.assert_nothing_left()
