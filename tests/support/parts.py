"""Parts that a fresh clone may lack."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def need(part, reason):
    if not part:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return part


def program(name):
    return shutil.which(name, path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")


def python_of(version):
    """A pyenv shim is there whether its Python is active or not, so each is tried."""
    found = [ROOT / f".tools/python{version}/bin/python", program(f"python{version}")]
    working = (path for path in found if path and Path(path).exists())
    return next((path for path in working if subprocess.run([path, "-V"], capture_output=True).returncode == 0), None)


def environment_with(packages, folder, python=sys.executable):
    """The Python of a new virtual environment. uv installs in seconds what takes pip a minute."""
    uv = [sys.executable, "-m", "uv", "--quiet", "--no-python-downloads"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", python, folder], check=True)
    installing = subprocess.run([*uv, "pip", "install", "--python", folder, *packages], capture_output=True, text=True)
    need(installing.returncode == 0, f"needs a package index: {installing.stderr[-300:]}")
    return folder / "bin/python"


def until(condition, seconds=90):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(0.05)
    return value


@pytest.fixture(scope="session")
def shared():
    need((ROOT.parent / "shared/data").is_dir(), "needs the public data sets in ../shared/data: see docs/testing.md")
    return ROOT.parent / "shared"
