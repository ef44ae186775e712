"""DSS's core packages can pin NumPy 1. Every other test runs on NumPy 2."""

import json
import subprocess
import sysconfig

import pytest

from tests.support.parts import ROOT, environment_with
from tests.support.rays import Ray
from tests.support.tables import customers, orders


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The code env, with the newest pyarrow that it allows. What does not depend on NumPy's version is borrowed."""
    folder = tmp_path_factory.mktemp("numpy-1")
    (pyarrow,) = [line for line in (ROOT / "code-env/python/spec/requirements.txt").open() if "pyarrow" in line]
    python = environment_with(["--only-binary=:all:", "numpy<2", "pandas<2.2", "scipy", pyarrow.strip()], folder)
    borrowed = [sysconfig.get_path("purelib"), ROOT / "python-lib"]
    (next((folder / "lib").glob("python*/site-packages")) / "borrowed.pth").write_text("\n".join(map(str, borrowed)))
    return python


def test_the_recipes_train_and_score(python, dss, bucket):
    dss.python = python
    dss.table("data", customers().assign(day=20240101, note=orders(2000)["note"]))
    dss.dataset("scored", [], is_output=True)
    roles = {"inputs": {"model": "model", "data": "data"}, "outputs": {"scored": "scored"}}

    with Ray(cpus=2, python=python) as ray:
        preset = {**ray.preset, "environment": "cluster"}
        dss.train(preset, target="churn", effort="standard", workers=2, rounds=5).succeeds()
        scoring = dss.start("custom-recipes/ray-ml-score/recipe", {"cluster": preset}, **roles).succeeds()

    assert json.loads(bucket.latest("run.json"))["versions"]["numpy"].startswith("1.")
    assert "Wrote 2,000 rows" in scoring.log


@pytest.mark.slow
def test_the_demo(python, tmp_path):
    demo = subprocess.run([python, "-m", "dku_ray_ml.cli", "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert demo.returncode == 0, demo.stderr
    assert demo.stdout.splitlines()[-1].startswith("Report: ")
