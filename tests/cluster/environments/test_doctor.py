"""The setup check, as a command and in the status macro."""

import json

import pytest

from dku_ray_ml.cli import main
from dku_ray_ml.spec.checkup import STEPS
from tests.support.proxy import proxy
from tests.support.s3 import READING
from tests.support.tables import customers

STATUS = "python-runnables/ray-ml-status/runnable"


def test_a_sound_setup_passes_shows_no_secret_and_keeps_nothing(ray, bucket, monkeypatch, capsys):
    monkeypatch.setenv("RAY_AUTH_TOKEN", ray.token)
    bucket.put("data/a.parquet", customers(50))
    places = ["--data", bucket.url("data"), "--output", bucket.url("model")]

    code = main(["doctor", "--json", "--address", ray.preset["address"], *places])

    printed = capsys.readouterr()
    found = json.loads(printed.out)
    assert {step["name"]: step["state"] for step in found["steps"]} == dict.fromkeys(STEPS, "passed") | {
        "gpus": "skipped"
    }, found
    assert (code, found["passed"]) == (0, True)
    assert not any(secret in printed.out + printed.err for secret in {ray.token, *bucket.server.secrets})
    assert (list(bucket.sizes()), ray.jobs()) == (["data/a.parquet"], [])
    ray.assert_nothing_left()


def test_a_wrong_token_fails_the_first_step_with_its_remedy(ray, monkeypatch, capsys):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "not-the-token")

    assert main(["doctor", "--address", ray.preset["address"]]) == 1

    first, remedy, *others = capsys.readouterr().out.splitlines()
    assert first.startswith("FAILED   Dashboard and token:")
    assert "refused the token" in first
    assert "Remedy:" in remedy
    assert [line.split()[0] for line in others] == ["SKIPPED"] * (len(STEPS) - 1)


@pytest.mark.usefixtures("policies")
def test_the_macro_names_each_fault_and_goes_on_to_the_other_steps(dss, ray, open_page, tmp_path):
    dss.table("data", customers(50))
    dss.folder()
    dss.connections["model"]["actions"] = READING
    preset = ray.preset | {"pip_options": f"--no-index --find-links {tmp_path}"}

    macro = dss.start(STATUS, {"cluster": preset, "doctor": True, "dataset": "data", "folder": "model"}).succeeds()

    page = open_page(macro.effects["result"])
    rows = {cells[1]: cells for cells in (row.split("\t") for row in page.locator("#setup tr").all_inner_texts())}
    assert [title for title, cells in rows.items() if cells[0] == "Failed"] == ["Packages", "Writing the folder"]
    assert "Install nothing" in rows["Packages"][2]
    assert [rows[title][0] for title in ("Reading the data", "Connections between workers")] == ["Passed"] * 2
    assert not any(secret in page.content() + macro.log for secret in {ray.token, *dss.bucket.server.secrets})


def test_a_gateway_that_refuses_uploads_is_not_taken_for_a_wrong_token(ray, monkeypatch, capsys):
    monkeypatch.setenv("RAY_AUTH_TOKEN", ray.token)

    with proxy(ray.preset["address"], lambda request: 403 if request.command == "PUT" else None) as gateway:
        assert main(["doctor", "--json", "--address", gateway]) == 1

    (failed,) = [step for step in json.loads(capsys.readouterr().out)["steps"] if step["state"] == "failed"]
    assert (failed["name"], "allow PUT" in failed["remedy"]) == ("channel", True)
