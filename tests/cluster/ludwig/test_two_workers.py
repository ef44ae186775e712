"""Ludwig's recipes on two workers of a real Ray cluster, from S3 to S3."""

import io
import json
import re
import signal
import subprocess
from importlib import metadata

import numpy as np
import pandas as pd
import pytest

from tests.support.dss import schema_of
from tests.support.networks import EVERY_TYPE, TARGETS, ludwig_python
from tests.support.parts import need, python_of
from tests.support.rays import Ray
from tests.support.tables import customers, reviews

SCORE, EVALUATE = "custom-recipes/ray-ml-score/recipe", "custom-recipes/ray-ml-evaluate/recipe"
CHECK = "python-steps/ray-ml-check-model/step"
RAISE = 8000


def in_city(city, rows, seed):
    """Only in Oslo, the price is higher."""
    frame = reviews(rows, seed).assign(city=city)
    return frame.assign(price=frame["price"] + RAISE * (city == "Oslo"))


@pytest.mark.timeout(1500)
def test_two_workers_train_one_model_through_a_kill_and_a_stop_and_then_score_it(dss, bucket):
    """Each worker reads one file, and the first worker's weights are stored. So it must learn Oslo from the second."""
    python = ludwig_python()
    files = {"a": in_city("Lyon", 700, 0), "b": in_city("Oslo", 700, 1)}
    for name, rows in files.items():
        bucket.put(f"data/{name}.parquet", rows)
    dss.dataset("data", schema_of(files["a"]))
    new = pd.concat([in_city("Lyon", 100, 2), in_city("Oslo", 100, 3)], ignore_index=True)
    dss.table("new", new)
    dss.dataset("scored", [], is_output=True)
    dss.session_seconds = 45
    settings = {"targets": TARGETS, "config": EVERY_TYPE, "epochs": 10, "split": "random", "promote": "after_check"}

    with Ray(cpus=2, python=python) as ray:
        preset = ray.preset | {"environment": "cluster", "allow_scripts": False, "max_cpus": 2}
        stopped = dss.ludwig(preset, workers=2, **settings)
        stopped.wait_for("Epoch 2 of", 400)
        assert sorted(actor["class_name"] for actor in ray.state("actors"))[1:] == ["WorkerActor"] * 2
        ray.workers()[1].kill()
        stopped.wait_for("(?s)Restart 1 of.*Epoch", 400)
        stopped.process.send_signal(signal.SIGTERM)
        stopped.process.wait(60)
        ray.assert_nothing_left()
        checkpoints = {key: bucket.get(key) for key in bucket.sizes("model/checkpoints/")}

        resumed = dss.ludwig(preset, workers=2, **settings).succeeds()
        check = dss.start(CHECK, {"folder": "model", "thresholds": {"r2": "0.9", "liked.auc": "0.9"}}).succeeds()
        roles = {"inputs": {"model": "model", "data": "new"}, "outputs": {"scored": "scored"}}
        scoring = dss.start(SCORE, {"cluster": preset, "workers": 2}, **roles).succeeds()

    assert re.search(r"Epoch 1 of .*early-stopping loss.* left", stopped.log)
    assert stopped.log.count("Epoch 1 of") == 1
    assert int(re.search(r"Resuming after epoch (\d+)", resumed.log)[1]) >= 3
    assert "equal on all 2 worker(s)" in resumed.log
    assert "passed the check" in check.log
    assert "Trying again" not in scoring.log
    parts = [pd.read_parquet(io.BytesIO(bucket.get(key))) for key in bucket.sizes("scored/part-")]
    scored = pd.concat(parts, ignore_index=True)
    assert (len(parts), list(scored["id"])) == (2, list(new["id"]))
    errors = (scored["price_prediction"] - new["price"]).groupby(new["city"]).mean()
    assert errors.abs().max() < RAISE / 8
    assert np.mean(scored["topic_prediction"] == new["topic"]) > 0.9
    assert resumed.effects["folder metrics"]["labels.f1"] > 0.9
    assert json.loads(bucket.latest("run.json"))["versions"]["ludwig"] == "0.17.10"
    assert checkpoints
    assert not bucket.sizes("model/checkpoints/")
    stored = [*checkpoints.values(), *map(bucket.get, bucket.sizes("model/")), (stopped.log + resumed.log).encode()]
    assert not [secret for secret in bucket.server.secrets for content in stored if secret.encode() in content]


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_one_worker_and_three_give_nearly_one_model_which_is_then_evaluated(dss, bucket):
    python = ludwig_python()
    dss.table("data", customers())
    dss.table("new", customers(seed=1))
    dss.dataset("history", [], is_output=True)
    found = []

    with Ray(cpus=3, python=python) as ray:
        preset = ray.preset | {"environment": "cluster"}
        for workers in (1, 3):
            recipe = dss.ludwig(preset, targets=["churn"], epochs=3, workers=workers).succeeds()
            found.append(recipe.effects["folder metrics"]["logloss"])
        roles = {"inputs": {"model": "model", "data": "new"}, "outputs": {"evaluation": "history"}}
        evaluation = dss.start(EVALUATE, {"cluster": preset, "workers": 2}, **roles).succeeds()

    assert found[1] == pytest.approx(found[0], rel=1e-3)
    assert "Drifted: no column" in evaluation.log


@pytest.mark.slow
@pytest.mark.timeout(5400)
def test_a_cluster_with_only_ray_installs_ludwig_on_its_workers(dss, bucket, tmp_path):
    subprocess.run([need(python_of("3.12"), "needs Python 3.12"), "-m", "venv", tmp_path / "bare"], check=True)
    subprocess.run([tmp_path / "bare/bin/pip", "install", "-q", f"ray[default]=={metadata.version('ray')}"], check=True)
    dss.table("data", customers())

    with Ray(cpus=1, python=tmp_path / "bare/bin/python") as ray:
        refusal = dss.ludwig(ray.preset | {"environment": "cluster"}, targets=["churn"]).failure()
        recipe = dss.ludwig(ray.preset, targets=["churn"], epochs=3)
        assert recipe.process.wait() == 0, recipe.log

    assert "lacks" in refusal
    assert recipe.effects["folder metrics"]["auc"] > 0.7
