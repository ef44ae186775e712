"""Publishing for an API node, failing a scenario on drift, and rolling back in the macro."""

import json

import pytest

import dku_ray_ml
from tests.support.dss import ON_THREADS
from tests.support.tables import customers

# The node has neither the plugin nor MLflow.
API_NODE = """
import json, runpy, sys, types, pandas
sys.modules["mlflow"] = sys.modules["pydantic"] = None
sys.modules["dku_ray_ml"] = types.SimpleNamespace(__file__="")
predictor = runpy.run_path({folder!r} + "/endpoint.py")["Predictor"]({folder!r})
print("answers", json.dumps(predictor.answers(pandas.DataFrame({rows!r}))))
"""


@pytest.mark.parametrize("target", ["churn", "age"])
def test_the_published_folder_serves_the_model_in_use_on_an_api_node(target, dss, bucket, tmp_path):
    frame = customers(400).dropna()
    dss.table("data", frame)
    dss.train(ON_THREADS, target=target, rounds=3, **({"coverage": 0.8} if target == "age" else {})).succeeds()
    dss.folder("published")

    roles = {"inputs": {"model": "model"}, "outputs": {"published": "published"}}
    dss.start("custom-recipes/ray-ml-publish/recipe", {}, **roles).succeeds()

    for key in [*bucket.sizes("published/"), *bucket.sizes("model/")]:
        (tmp_path / key).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / key).write_bytes(bucket.get(key))
    code = API_NODE.format(folder=str(tmp_path / "published"), rows=frame[:3].astype(str).to_dict("records"))
    answers = json.loads(dss.python_recipe(code).succeeds().log.partition("answers ")[2])
    expected = dku_ray_ml.load_model(tmp_path / "model").predict(frame[:3]).to_dict("records")
    for found, row in zip(answers, expected, strict=True):
        assert found["customKeys"].pop("run") == bucket.json("model/latest.json")["run"]
        probabilities = {f"proba_{name}": value for name, value in found.get("probas", {}).items()}
        assert {"prediction": found["prediction"], **probabilities, **found["customKeys"]} == row


def test_drift_fails_the_recipe_after_its_row_and_the_macro_rolls_back(dss, bucket):
    dss.table("data", customers(800))
    dss.table("new", customers(800, seed=1).assign(spend=lambda rows: rows["spend"] * 5))
    dss.dataset("evaluation", [], is_output=True)
    dss.train(ON_THREADS, target="churn", rounds=3).succeeds()
    first = bucket.json("model/latest.json")["run"]
    dss.train(ON_THREADS, target="churn", rounds=4).succeeds()

    roles = {"inputs": {"model": "model", "data": "new"}, "outputs": {"evaluation": "evaluation"}}
    recipe = dss.start("custom-recipes/ray-ml-evaluate/recipe", {"cluster": ON_THREADS, "fail_on": "drift"}, **roles)
    assert "Drifted: 'spend'" in recipe.failure()
    assert recipe.effects["rows of evaluation"][0]["drifted"] == "spend"

    config = {"folder": "model", "run": "previous", "reason": "<b>drift</b>"}
    page = dss.start("python-runnables/ray-ml-runs/runnable", config).succeeds().effects["result"]
    assert bucket.json("model/latest.json")["run"] == first
    record = bucket.json(max(bucket.sizes("model/promotions/")))
    assert (record["kind"], record["reason"], bool(record["user"])) == ("rollback", "<b>drift</b>", True)
    assert "&lt;b&gt;drift&lt;/b&gt;" in page
