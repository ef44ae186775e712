"""The xgboost_ray engine, GPUs, and training from disk."""

import json
import sys

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import dku_ray_ml
from tests.cluster.long_run import outcome, start
from tests.support.parts import until
from tests.support.rays import Ray
from tests.support.tables import customers


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(scope="module")
def ray(scratch):
    with Ray(cpus=2, TMPDIR=str(scratch), CUDA_VISIBLE_DEVICES="99") as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def _nothing_is_left(ray):
    yield
    ray.assert_nothing_left()


@pytest.mark.timeout(900)
def test_xgboost_ray_trains_adult_from_one_file_through_a_killed_actor(dss, ray, bucket, shared):
    train, test = (pd.read_parquet(shared / f"data/adult/{name}.parquet") for name in ("train", "test"))
    dss.table("data", train)
    dss.table("test", test)

    recipe = dss.train(
        ray.preset,
        {"train": "data", "validation": "test"},
        target="income",
        workers=2,
        engine="xgboost_ray",
        rounds=250,
        early_stopping_rounds=10,
    )
    if sys.version_info >= (3, 13):
        assert "needs Python 3.10 to 3.12" in recipe.failure()
        return
    recipe.wait_for("Round ", 800)
    ray.processes("ray::_RemoteRayXGBoostActor")[0].kill()
    recipe.succeeds()

    metrics, model = json.loads(bucket.latest("metrics.json")), dku_ray_ml.load_model(bucket.url("model"))
    final = metrics["final"]["validation"]
    assert (metrics["rows"]["train"], metrics["restarts"]) == (32_561, 1)
    assert metrics["rounds"] == model.booster.num_boosted_rounds() < 250
    assert final["logloss"] <= 0.279
    assert 0.926 <= final["auc"] == pytest.approx(roc_auc_score(test["income"], model.predict(test)["proba_>50K"]))
    trees = json.loads(model.booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    assert any(tree["categories"] for tree in trees)
    assert not ray.processes("XGBoostActor")


def test_rows_that_do_not_fit_train_from_disk_which_is_cleaned_even_after_a_kill(dss, ray, bucket, scratch):
    recipe = start(dss, {**ray.preset, "max_worker_memory_gb": 0.05})
    recipe.wait_for("Round ")
    assert len(list(scratch.glob("ray-ml-pages-*"))) == 2
    ray.workers()[0].kill()
    recipe.succeeds()

    assert "keep their rows on local disk" in recipe.log
    assert outcome(bucket)[1]["final"]["validation"]["auc"] > 0.8
    until(lambda: not list(scratch.glob("ray-ml-pages-*")), 20)


def test_a_gpu_that_is_absent_or_unusable_is_an_error_and_never_a_run_on_the_cpu(dss, ray, bucket):
    dss.table("data", customers())

    absent = dss.train(ray.preset, target="churn", xgboost_params={"device": "cuda"}, wait_seconds=1).failure()
    ray.add_node(1, "--num-gpus=1")  # a logical one: no device is behind it
    unusable = dss.train(ray.preset, target="churn", gpus_per_worker=1).failure()

    assert "no room for 1 worker(s) of 1 CPU(s), 1 GPU" in absent
    assert "0 GPU(s)" in absent
    assert "XGBoost cannot use it. It is built for CUDA 1" in unusable
    assert not bucket.sizes("model/")
