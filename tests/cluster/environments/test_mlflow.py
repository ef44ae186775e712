"""The MLflow export, loaded where neither this project nor pydantic can be imported."""

import json
import subprocess
from decimal import Decimal

import pandas as pd
import pytest
import requests
import xgboost

import dku_ray_ml
from dku_ray_ml.launch.processes import free_ports
from dku_ray_ml.model.mlflow_export import mlflow_files
from tests.support.parts import environment_with
from tests.support.serving import http_server
from tests.support.tables import customers, orders, policies, write
from tests.support.threads import use_threads

# As DSS itself interprets an MLflow model, where this project is not installed.
MLFLOW_USER = """
import importlib.util, sys, mlflow.pyfunc, pandas
assert not importlib.util.find_spec("dku_ray_ml")
sys.modules["pydantic"] = None  # MLflow has it, and the export must not need it
model, rows = mlflow.pyfunc.load_model(sys.argv[1]), pandas.read_parquet(sys.argv[2])
predicted = model.predict(rows)
example = model.metadata.load_input_example(sys.argv[1])
assert model.metadata.get_output_schema().input_names() == list(model.predict(example))
if "age" in rows:  # whole numbers, whose gaps pandas marks in two ways
    ages = [rows["age"].astype(kind).mask(rows.index == 0) for kind in (float, "Int64")]
    gaps = [model.predict(rows.assign(age=age)) for age in ages]
    assert gaps[0].equals(gaps[1]) and gaps[0][1:].equals(predicted[1:])
if "prediction_low" not in predicted:
    assert (model._model_impl.predict_proba(rows) == predicted.iloc[:, 1:].to_numpy()).all()
predicted.to_parquet(sys.argv[3])
"""


DSS_SCORING = """
import sys, mlflow.pyfunc, pandas
from dataikuscoring.mlflow.regression import mlflow_regression_predict_to_scoring_data as score
described = {"predictionType": "REGRESSION", "features": []}
model, rows = mlflow.pyfunc.load_model(sys.argv[1]), pandas.read_parquet(sys.argv[2])
score(model, described, rows).preds_df.to_parquet(sys.argv[3])
"""


@pytest.fixture(autouse=True)
def _on_threads(monkeypatch):
    use_threads(monkeypatch)


@pytest.fixture(scope="module")
def mlflow_python(tmp_path_factory):
    packages = [
        "mlflow-skinny>=2.19,<3",
        "dataiku-scoring",
        "six",  # which that imports without declaring it
        "pandas",
        "pyarrow<20",
        f"xgboost-cpu=={xgboost.__version__}",
    ]  # MLflow 2 keeps pyarrow below 20
    return environment_with(packages, tmp_path_factory.mktemp("mlflow"))


@pytest.mark.parametrize("table", [pytest.param("adult", marks=pytest.mark.slow), "dated"])
def test_scoring_a_notebook_and_mlflow_predict_the_same(table, mlflow_python, tmp_path, request):
    if table == "adult":
        data, new = (request.getfixturevalue("shared") / f"data/adult/{name}.parquet" for name in ("train", "test"))
    else:
        frames = [orders(seed=seed) for seed in (0, 1)]
        for frame in frames:
            frame["income"] = frame.pop("price") > 24
            # In words of one length, so that only the words themselves tell.
            frame["note"] = frame["note"].replace(
                {"très bon": "génial", "great": "superb", "poor": "faulty"}, regex=True
            )
            frame["size0"] = [Decimal(f"{amount:.2f}") for amount in frame["size0"]]
        data, new = (
            write(tmp_path / "a.parquet", frames[0]),
            write(tmp_path / "b.parquet", frames[1].replace("s1", "new")),
        )
    run = dku_ray_ml.train(
        data,
        tmp_path / "model",
        target="income",
        effort="standard",
        threshold="auto",
        calibrate=True,
        export_mlflow=True,
    )

    dku_ray_ml.score(tmp_path / "model", new, tmp_path / "scored", workers=2)
    subprocess.run(
        [mlflow_python, "-I", "-c", MLFLOW_USER, f"{run.location}/mlflow", new, tmp_path / "mlflow.parquet"],
        check=True,
        cwd=tmp_path,
    )

    expected = dku_ray_ml.load_model(tmp_path / "model").predict(pd.read_parquet(new))
    assert expected["prediction"].nunique() == 2
    if table == "dated":
        assert {one["kind"] for one in run.features["derived"]} >= {"words", "means"}
        assert run.features["periods"]["relative_dates"] == ["shipped"]
    for found in (pd.read_parquet(tmp_path / "scored"), pd.read_parquet(tmp_path / "mlflow.parquet")):
        pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False, atol=1e-12, rtol=0)


def test_an_exposure_and_prediction_intervals_reach_it_and_dss_gets_the_prediction_alone(mlflow_python, tmp_path):
    data = write(tmp_path / "a.parquet", policies(3000))
    settings = {"target": "claims", "loss": "poisson", "exposure": "years", "coverage": 0.9, "rounds": 10}
    run = dku_ray_ml.train(data, tmp_path / "model", effort="manual", export_mlflow=True, **settings)

    command = [mlflow_python, "-I", "-c", MLFLOW_USER, f"{run.location}/mlflow", data, tmp_path / "mlflow.parquet"]
    subprocess.run(command, check=True, cwd=tmp_path)

    assert run.features["adjustments"]["ranges"]["booster"]
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "mlflow.parquet"), run.model.predict(policies(3000)))

    for path, content in mlflow_files(run.booster_bytes, run.features, is_for_dss=True).items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(content)
    subprocess.run(
        [mlflow_python, "-I", "-c", DSS_SCORING, tmp_path / "mlflow", *command[-2:]], check=True, cwd=tmp_path
    )
    in_dss = pd.read_parquet(tmp_path / "mlflow.parquet")["prediction"]
    pd.testing.assert_series_equal(in_dss, run.model.predict(policies(3000))["prediction"])


@pytest.mark.parametrize("major", [2, 3])
def test_mlflows_server_answers_json_and_csv_from_the_exports_own_requirements(major, tmp_path):
    frame = customers(600)
    run = dku_ray_ml.train(frame, tmp_path / "model", target="churn", effort="manual", rounds=5, export_mlflow=True)
    export, rows = f"{run.location}/mlflow", frame[run.model.columns][:6].assign(age=[None, 30, 41, 52, 63, 24])
    python = environment_with(["-r", f"{export}/requirements.txt", f"mlflow-skinny=={major}.*"], tmp_path / "env")
    (port,) = free_ports(1)
    url, records = f"http://127.0.0.1:{port}", json.loads(rows.to_json(orient="records", double_precision=15))
    command = [python.with_name("mlflow"), "models", "serve", "-m", export, "--env-manager=local", f"--port={port}"]

    def predicted(**request):
        (response := requests.post(f"{url}/invocations", **request)).raise_for_status()
        return pd.DataFrame(response.json()["predictions"])

    with http_server(command, f"{url}/ping", python):
        bodies = {
            "dataframe_records": records,
            "dataframe_split": json.loads(rows.to_json(orient="split", double_precision=15)),
            "instances": records,
            "inputs": {name: [row[name] for row in records] for name in rows},
        }
        answers = [predicted(json={form: body}) for form, body in bodies.items()]
        answers.append(predicted(data=rows.to_csv(index=False), headers={"Content-Type": "text/csv"}))
        explained = predicted(json={"dataframe_records": records, "params": {"explain": 2, "threshold": 0.1}})
        bad = requests.post(f"{url}/invocations", json={"dataframe_records": [{"age": 3}]})

    for answer in answers:
        pd.testing.assert_frame_equal(answer, run.model.predict(rows))
    pd.testing.assert_frame_equal(explained, run.model.predict(pd.DataFrame(records), 0.1, 2))
    assert explained["prediction"].tolist() != answers[0]["prediction"].tolist()
    assert (bad.status_code, "The model needs the column(s)" in bad.text) == (400, True)
