"""What was released keeps working: names, parameters, flags and stored runs."""

import itertools
import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

import dku_ray_ml
from dku_ray_ml.cli.arguments import build_parser
from dku_ray_ml.model.runs import open_run
from dku_ray_ml.storage.local import LocalStore
from tests.support.dss import RELEASED
from tests.support.parts import ROOT

OFFERED = """
from dku_ray_ml import RayMlError, load_model, score, script, train
from dku_ray_ml.dss.folders import ManagedFolder
from dku_ray_ml.model.runs import open_run
from dku_ray.utils import (copy_project_lib_to_tmp, extract_packages_list_from_pyenv, s3_credentials_from_dataset,
    s3_credentials_from_managed_folder, s3_path_from_dataset, s3_path_from_managed_folder, wait_until_rayjob_completes)
assert all(map(callable, (load_model, score, train, script.Place.filesystem, script.Place.s3_client)))
assert {"inputs", "outputs"} < set(script.__all__)
"""


def test_every_name_that_the_docs_offer_can_be_imported(tmp_path):
    (tmp_path / "state.json").write_text("{}")
    paths = os.pathsep.join(str(ROOT / folder) for folder in ("python-lib", "tests/standin"))

    done = subprocess.run([sys.executable, "-c", OFFERED], cwd=tmp_path, env={"PYTHONPATH": paths}, capture_output=True)

    assert done.returncode == 0, done.stderr


def test_every_released_component_parameter_and_flag_is_still_there():
    commands = build_parser()._subparsers._group_actions[0].choices

    for component, config in RELEASED["configs"].items():
        params = json.loads((ROOT / f"{component}.json").read_text())["params"]
        defaults = {param.get("name"): param.get("defaultValue") for param in params}
        settings = {name for name in config if not name.startswith("show_")}  # those only fold the form
        assert settings <= defaults.keys()
        changed = {name for name in settings if config[name] != defaults[name]}
        new_defaults = {"ray-ml-train": {"threshold", "refit", "promote"}, "ray-ml-ludwig": {"cpus_per_worker"}}
        assert changed == new_defaults.get(component.split("/")[1], set())
    for command, flags in RELEASED["flags"].items():
        assert set(flags.split()) <= commands[command]._option_string_actions.keys()


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("format-1", 1),
        ("format-2", 2),
        ("format-2-blend", 2),
        ("format-2-calibrated", 2),
        ("format-2-exposure", 2),
        ("format-3", 3),
        ("format-3-scaled", 3),
    ],
)
def test_a_run_of_each_format_still_opens_and_predicts_the_same(name, format, train, tmp_path):
    fixture = shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / "model")
    rows = pd.read_csv(fixture / "expected.csv")
    inputs = rows.drop(columns=list(itertools.dropwhile(lambda name: name != "prediction", rows.columns)))
    inputs.to_csv(tmp_path / "a.csv", index=False)

    predicted = dku_ray_ml.load_model(fixture).predict(inputs)
    dku_ray_ml.score(fixture, tmp_path / "a.csv", tmp_path / "scored")

    for found in (predicted, pd.read_parquet(tmp_path / "scored")[predicted.columns]):
        pd.testing.assert_frame_equal(found, rows[predicted.columns], atol=1e-6)
    run = open_run(LocalStore(str(fixture)))
    assert (type(run.metrics), run.record["format"], run.report) == (
        dict,
        format,
        f"{fixture}/runs/{run.id}/report.html",
    )
