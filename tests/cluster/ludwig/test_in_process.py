"""Runs `tests/with_ludwig` in the Python that has Ludwig."""

import os
import subprocess

import pytest

from tests.support.networks import ludwig_python
from tests.support.parts import ROOT


@pytest.mark.timeout(1500)
def test_the_tests_that_need_ludwig_pass():
    environment = {"PYTHONPATH": str(ROOT / "python-lib"), "OMP_NUM_THREADS": "1"}
    command = [
        ludwig_python(),
        "-m",
        "pytest",
        "tests/with_ludwig",
        "--confcutdir=tests/with_ludwig",
        "--show-capture=no",
    ]

    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    assert "skipped" not in done.stdout.splitlines()[-1]
