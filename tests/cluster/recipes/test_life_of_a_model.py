"""The tutorial's walk in DSS: train, score, evaluate, retrain and roll back."""

import io
import json

import pandas as pd

from tests.support.dss import ON_THREADS, schema_of
from tests.support.tables import customers

EVALUATE, RUNS = "custom-recipes/ray-ml-evaluate/recipe", "python-runnables/ray-ml-runs/runnable"


def test_train_score_evaluate_retrain_on_drift_and_roll_back(dss, ray, bucket):
    dss.table("data", customers(4000).assign(week=lambda rows: rows.index // 400))
    dss.dataset("scored", [], is_output=True)
    dss.dataset("history", [], is_output=True, append=True)
    dss.folder()
    dss.folder("report")
    dss.recipes["compute_model"], dss.evaluation_stores["mes"] = {"type": "CustomCode_ray-ml-train", "outputs": {}}, []
    settings = {"target": "churn", "exclude": ["week"], "rounds": 15, "max_depth": 3}
    settings |= {"keep_runs": 3, "saved_model": "Churn", "saved_model_code_env": "mlflow"}

    def in_use():
        run = bucket.json("model/latest.json")["run"]
        assert dss.saved_models["sm0"]["active"] == run.replace("-", "_")
        return run

    def evaluate(rows, preset):
        dss.table("new", rows)
        roles = {"inputs": {"model": "model", "data": "new"}, "outputs": {"evaluation": "history", "report": "report"}}
        recipe = dss.start(EVALUATE, {"cluster": preset, "evaluation_store": "mes"}, **roles).succeeds()
        effects, entry = recipe.effects, dss.evaluation_stores["mes"][-1]
        assert "check 'enough rows' ended with ERROR: few" in recipe.log
        assert entry["fullModelId"] == f"S-SALES-sm0-{in_use().replace('-', '_')}"
        (row,) = effects["rows of history"]
        dss.datasets["history"]["schema"]["columns"] = schema_of(pd.DataFrame([row]))
        return row, effects["metrics of history"]

    dss.train(ON_THREADS, **settings).succeeds()
    first = in_use()
    assert [item["ref"] for item in dss.recipes["compute_model"]["outputs"]["saved_model"]["items"]] == ["sm0"]

    calm, metrics = evaluate(customers(1000, 1).drop(columns="churn"), ON_THREADS)
    assert (calm["run"], calm["labelled_rows"], metrics["drifted_columns"]) == (first, 0, 0)

    changed = customers(4000, 2).replace({"Oslo": "Bergen", "Lyon": "Oslo"})
    moved, metrics = evaluate(changed, ray.preset)
    assert list(moved) == list(calm)
    assert (moved["drifted"], metrics["drifted_columns"], metrics["degraded_metrics"] > 0) == ("city", 1, True)
    assert moved["auc_low"] < moved["auc"] == bucket.json("report/evaluation.json")["metrics"]["auc"]
    assert b"city has drifted" in bucket.get("report/report.html")
    assert {one["metricCode"]: one["value"] for one in dss.evaluation_stores["mes"][1]["metrics"]} == metrics

    dss.table("data", changed.assign(week=10 + changed.index // 400))
    assert "so it is clearly better" in dss.train(ON_THREADS, **settings).succeeds().log
    second = in_use()
    assert second > first

    broken = changed.assign(week=20 + changed.index // 400, churn=changed["churn"].to_numpy()[::-1])
    dss.table("data", broken)
    night = dss.train(ON_THREADS, **settings)
    assert (f"It is held back, and {second} stays in use" in night.failure(), in_use()) == (True, second)
    assert night.effects["folder metrics"]["held_back"] == 1

    page = dss.start(RUNS, {"folder": "model", "run": first}).succeeds().effects["result"]
    assert (in_use(), page.index(second) < page.index("In use")) == (first, True)
    roles = {"inputs": {"model": "model", "data": "new"}, "outputs": {"scored": "scored"}}
    scoring = dss.start(
        "custom-recipes/ray-ml-score/recipe", {"cluster": ON_THREADS, "allow_changed": ["city"]}, **roles
    ).succeeds()
    assert f"with run {first}" in scoring.log
    assert len(pd.read_parquet(io.BytesIO(bucket.get(next(iter(bucket.sizes("scored/part-"))))))) == 4000
    assert "no whole run 'x'" in dss.start(RUNS, {"folder": "model", "run": "x"}).failure()
    assert json.loads(bucket.get("model/latest.json")) == {"format": 1, "run": first, "previous": second}
