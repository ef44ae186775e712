"""The Serve application, started with the docs' command, on a model in S3."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
import requests

import dku_ray_ml
from dku_ray_ml.launch.processes import is_listening
from tests.support.parts import need, until
from tests.support.serving import http_server
from tests.support.tables import customers
from tests.support.threads import use_threads

FRAME = customers(600)
ROWS = json.loads(FRAME[:5].to_json(orient="records"))


def test_it_answers_on_loopback_and_drops_no_request_through_a_promotion_and_a_rollback(bucket, monkeypatch):
    keys = {name.upper(): value for name, value in bucket.server.keys.items()}
    keys |= {"AWS_ENDPOINT_URL": bucket.server.endpoint, "AWS_DEFAULT_REGION": "us-east-1"}
    for name, value in keys.items():
        monkeypatch.setenv(name, value)
    use_threads(monkeypatch)
    folder, settings = f"s3://{bucket.name}/model", {"target": "churn", "effort": "manual"}
    first = dku_ray_ml.train(FRAME, folder, rounds=3, **settings)
    port = 8000  # `serve run` takes no other
    need(not is_listening(port), f"needs the port {port}")
    url, is_over = f"http://127.0.0.1:{port}/", threading.Event()
    command = [Path(sys.executable).with_name("serve"), "run", "dku_ray_ml.serve:app", f"model={folder}"]
    command += ["refresh_seconds=0.2", "max_megabytes=0.1"]

    def keep_asking():
        answers = []
        while not is_over.is_set():
            (response := requests.post(url, json=ROWS[0], timeout=30)).raise_for_status()
            answers.append(response.json())
        return answers

    with http_server(command, url, **keys), ThreadPoolExecutor(1) as thread:
        listening = {
            one.laddr.ip for one in psutil.net_connections() if one.status == "LISTEN" and one.laddr.port == port
        }
        assert listening == {"127.0.0.1"}
        asking = thread.submit(keep_asking)
        try:
            second = dku_ray_ml.retrain(folder, FRAME, rounds=9)
            until(lambda: requests.get(url).json()["run"] == second.id)
            many = requests.post(url, json=ROWS, params={"explain": 2}).json()
            dku_ray_ml.use(folder, "previous")
            until(lambda: requests.get(url).json()["run"] == first.id)
            bad, large = requests.post(url, json=ROWS[0] | {"age": "old"}), requests.post(url, json=ROWS * 1000)
            chunked = requests.post(url, data=iter([b" " * 60_000] * 2))
        finally:
            is_over.set()

    expected = {run.id: run.model.predict_row(ROWS[0]) | {"run": run.id} for run in (first, second)}
    assert all(answer == expected[answer["run"]] for answer in asking.result())
    assert {answer["run"] for answer in asking.result()} == expected.keys()
    assert [one["proba_yes"] for one in many] == pytest.approx(second.model.predict(FRAME[:5])["proba_yes"].tolist())
    assert len(many[0]["reasons"]["reasons"]) == 2
    assert (bad.status_code, large.status_code, chunked.status_code) == (400, 413, 413)
    assert "Column 'age' holds 'old'" in bad.json()["error"]

    dku_ray_ml.score(folder, FRAME, f"s3://{bucket.name}/out/scored.csv", workers=2)
    assert list(bucket.sizes("out/")) == ["out/scored.csv"]
    assert bucket.get("out/scored.csv").count(b"\n") == 601
