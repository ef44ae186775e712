"""Retraining, failing on drift, rolling back, and the record of it."""

import getpass
import json
import shutil

import pandas as pd
import pytest

import dku_ray_ml
from dku_ray_ml.cli import main
from dku_ray_ml.errors import ModelError, SettingsError, StorageError
from dku_ray_ml.model.retraining import settings_of
from dku_ray_ml.model.runs import open_run
from dku_ray_ml.storage.local import LocalStore
from tests.support.parts import ROOT
from tests.support.tables import customers, write

FRAME = customers(1500)


def command(*words):
    return main(list(map(str, words)))


def test_retraining_repeats_what_was_given_and_holds_a_bad_run_back(train, tmp_path, capsys):
    folder, new = tmp_path / "model", customers(1600, seed=1)
    given = {"effort": "quick", "rounds": None, "learning_rate": None, "max_depth": 6, "exclude": ["city"]}
    first = train(FRAME, "churn", output=folder, **given)

    second = dku_ray_ml.retrain(folder, new)
    shuffled = write(tmp_path / "bad.csv", new.assign(churn=new["churn"].to_numpy()[::-1]))
    assert command("retrain", folder, shuffled) == 0

    assert second.record["settings"] == first.record["settings"]
    assert second.record["given_settings"] == ["effort", "exclude", "max_depth", "refit", "target"]
    assert f"held back, and {second.id} stays in use" in capsys.readouterr().out
    assert command("retrain", folder, write(tmp_path / "new.csv", new), "--max-depth", "2") == 0
    assert dku_ray_ml.runs(folder)[0]["changes"][0] == "max_depth: 6 → 2"
    with pytest.raises(SettingsError, match="is one run"):
        dku_ray_ml.retrain(first.location, new)


@pytest.mark.parametrize(
    "fixture", sorted(path.parents[2].name for path in ROOT.glob("tests/fixtures/*/runs/*/run.json"))
)
def test_a_run_of_any_format_has_settings_to_retrain_with(fixture):
    run = open_run(LocalStore(str(ROOT / "tests/fixtures" / fixture)))

    found = settings_of(run, {})

    assert found.get("target") or found.get("targets")
    assert found.pop("promote", "auto") != "always"
    assert found.items() <= {"effort": "manual", **run.record["settings"]}.items()


def test_an_override_drops_the_settings_that_it_makes_meaningless(train, tmp_path):
    data = write(tmp_path / "a.parquet", FRAME)
    train(data, "age", output=tmp_path / "model", loss="quantile", quantile=0.9, exclude=["city"], max_depth=2)

    assert command("retrain", tmp_path / "model", data, "--loss", "poisson", "--exclude", "", "--max-depth", "") == 0

    settings = open_run(LocalStore(str(tmp_path / "model"))).record["settings"]
    assert [settings[name] for name in ("loss", "quantile", "exclude", "max_depth")] == ["poisson", 0.5, [], 6]


@pytest.mark.parametrize(
    ("change", "failing"),
    [
        ({}, ()),
        ({"spend": lambda rows: rows["spend"] * 3}, ("drift", "either")),
        ({"churn": lambda rows: rows["churn"].to_numpy()[::-1]}, ("degraded", "either")),
    ],
)
def test_an_evaluation_fails_only_on_what_it_is_told_to_and_writes_its_report(change, failing, train, tmp_path, capsys):
    run = train(customers(4000), "churn", rounds=4, max_depth=2, features=["age", "spend", "city"])
    data = write(tmp_path / "new.parquet", customers(1500, seed=1).assign(**change))

    for choice in ("never", "drift", "degraded", "either"):
        status = command("evaluate", run.location, data, tmp_path / choice, "--fail-on", choice)

        assert status == (choice in failing), choice
        assert (tmp_path / choice / "report.html").exists()
        assert "Drifted:" in capsys.readouterr().out


def test_each_change_of_the_model_in_use_is_recorded_and_previous_goes_back(train, tmp_path, capsys):
    folder = tmp_path / "model"
    first = train(FRAME, "churn", output=folder)
    with pytest.raises(ModelError, match="in use before the present one"):
        dku_ray_ml.use(folder, "previous")
    train(FRAME, "churn", output=folder, promote="after_check")
    third = train(FRAME, "churn", output=folder, rounds=3)

    assert command("use", folder, "previous", "--reason", "Too many\nalarms") == 0
    dku_ray_ml.use(folder, first)
    (folder / "promotions/damaged.json").write_text("{")

    listed = dku_ray_ml.runs(folder)
    assert [[one["kind"] for one in run["promotions"]] for run in listed] == [
        ["promotion"],
        [],
        ["rollback", "promotion"],
    ]
    assert listed[2]["in_use"]
    record = listed[2]["promotions"][0]
    assert (record["previous"], record["user"]) == (third.id, getpass.getuser())
    assert abs(pd.Timestamp(record["time"]) - pd.Timestamp.now("UTC")) < pd.Timedelta(minutes=5)
    assert "the setting(s) 'rounds' changed" in listed[0]["promotions"][0]["reason"]
    shutil.rmtree(first.location)
    command("runs", folder)
    assert f"rollback   {first.id}  by {getpass.getuser()}: Too many alarms" in capsys.readouterr().out


def test_no_run_goes_in_use_without_its_record(train, tmp_path):
    first, second = (train(FRAME, "churn", output=tmp_path / "model", rounds=rounds) for rounds in (2, 3))
    shutil.rmtree(tmp_path / "model/promotions")
    (tmp_path / "model/promotions").write_text("a file, so nothing can be written below it")

    with pytest.raises(StorageError):
        dku_ray_ml.use(tmp_path / "model", first)

    assert open_run(first.folder).id == second.id


def test_runs_marks_figures_of_other_rows_and_gives_those_of_the_same_rows(train, tmp_path, capsys):
    folder, data = tmp_path / "model", write(tmp_path / "a.parquet", FRAME)
    train(data, "churn", output=folder, rounds=2)
    in_use, new = train(data, "churn", output=folder), customers(1000, seed=2)
    worse = train(customers(seed=3), "churn", new, folder, features=["spend"], promote="unless_worse")

    listed = dku_ray_ml.runs(folder)

    same = listed[0]["same_rows"]
    assert [run["is_comparable"] for run in listed] == [False, True, True]
    assert (same["run"], same["own"]) == (in_use.id, worse.metrics["final"]["validation"][same["metric"]])
    evaluated = dku_ray_ml.evaluate(in_use, new, tmp_path / "evaluation")
    assert same["other"] == pytest.approx(evaluated["metrics"][same["metric"]])
    capsys.readouterr()
    command("runs", folder)
    lines = capsys.readouterr().out.splitlines()
    assert ["*" in line for line in lines[1:5]] == [True, False, False, True]
    assert f"{same['own']:.5g} against {same['other']:.5g} for {in_use.id}" in lines[1]
    assert lines[6].startswith(f"{worse.id}: It is held back")


def test_publishing_leaves_one_run_and_spares_other_files(train, tmp_path):
    folder, published = tmp_path / "model", tmp_path / "published"
    first = train(FRAME, "churn", output=folder)
    second = train(FRAME, "churn", output=folder, rounds=2)
    dku_ray_ml.publish(folder, published, run=first.id)
    (code,) = (published / "mlflow/code").iterdir()
    shutil.move(code, code.with_name("ray_ml_model_older"))

    assert command("publish", folder, published) == 0

    assert json.loads((published / "published.json").read_text())["run"] == second.id
    assert (published / "mlflow/data/model.ubj").read_bytes() == second.booster_bytes
    assert (published / "endpoint.py").read_text() in (ROOT / "docs/serving.md").read_text()
    assert list((published / "mlflow/code").iterdir()) == [code]
    with pytest.raises(SettingsError, match="files that publishing did not write"):
        dku_ray_ml.publish(folder, folder)
