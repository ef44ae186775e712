"""The commands of docs/tutorial.md, as a reader would paste them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

import dku_ray_ml
from tests.support.parts import ROOT


def test_its_commands_do_what_it_says(ray, tmp_path):
    commands = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    (tmp_path / "resource").symlink_to(ROOT / "resource")
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_ADDRESS": ray.preset["address"],
        "RAY_AUTH_TOKEN": ray.token,
    }

    done = subprocess.run(["bash", "-ec", commands], cwd=tmp_path, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    folder = tmp_path / "tutorial"
    scored = pd.read_parquet(folder / "scored")
    assert list(scored) == ["customer_id", "prediction", "proba_no", "proba_yes", "explanations", "reasons"]
    assert len(scored) == 500
    assert json.loads((folder / "evaluation/evaluation.json").read_text())["drifted"] == ["monthly_bill"]
    second, first = dku_ray_ml.runs(folder / "model")
    assert (first["in_use"], second["in_use"], second["held_back"]) == (True, False, "")
    assert "customer_id" in json.loads((folder / "model/runs" / first["id"] / "features.json").read_text())["left_out"]
