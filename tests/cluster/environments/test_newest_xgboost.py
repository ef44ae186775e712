"""The newest XGBoost that the requirements allow, which needs Python 3.12. It runs the tests that lean on internals."""

import os
import re
import subprocess

import pytest

from tests.support.parts import ROOT, environment_with, need, python_of

PROJECT = (ROOT / "pyproject.toml").read_text()
XGBOOST = re.search(r'"xgboost(>=[^"]+)"', PROJECT)[1]
CLOSE_TO_XGBOOST = [
    "tests/unit/training/test_resuming.py::test_a_run_cut_short_at_any_round_ends_with_the_undisturbed_model",
    "tests/unit/training/test_training.py",
    "--deselect=tests/unit/training/test_training.py::test_fifty_thousand_shuffled_integer_codes_are_learned",
    "tests/unit/workers/test_recovery.py::test_a_worker_lost_at_any_kind_of_call_changes_nothing",
    "tests/unit/test_released.py::test_a_run_of_each_format_still_opens_and_predicts_the_same",
]


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    python = need(python_of("3.12"), "needs Python 3.12: see docs/testing.md")
    needed = re.findall(r'^    "([^"]+)"', PROJECT.partition("dependencies = [")[2].partition("\n]")[0], re.MULTILINE)
    packages = [name.removesuffix("[default]>=2.35") for name in needed if not name.startswith("xgboost")]
    packages += [f"xgboost-cpu{XGBOOST}", "pytest", "pytest-timeout", "hypothesis", "scikit-learn", "psutil"]
    return environment_with(packages, tmp_path_factory.mktemp("newest"), python)


@pytest.mark.timeout(1200)
def test_it_trains_recovers_and_resumes_to_the_byte(python):
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python-lib")}

    version = subprocess.check_output([python, "-c", "import xgboost; print(xgboost.__version__)"], text=True)
    done = subprocess.run(
        [python, "-m", "pytest", "-q", *CLOSE_TO_XGBOOST], cwd=ROOT, env=environment, capture_output=True, text=True
    )

    major, minor = map(int, version.split(".")[:2])
    assert XGBOOST.endswith(f",<{major}.{minor + 1}"), "the upper bound is not just above the version that is tested"
    assert done.returncode == 0, done.stdout[-5000:]
