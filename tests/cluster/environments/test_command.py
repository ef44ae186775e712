"""`dku-ray` as users install and run it."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import sysconfig
import termios
from pathlib import Path

import pandas as pd
import psutil
import pytest

import dku_ray_ml
from tests.support.parts import ROOT, need, until
from tests.support.tables import customers, write

COMMAND = Path(sys.executable).with_name("dku-ray")


def test_the_demo_trains_with_its_own_s3_and_ray_and_stops_them(tmp_path):
    demo = subprocess.Popen([COMMAND, "demo"], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    until(
        lambda: any(
            "ray::WorkerActor" in child.name()
            for child in psutil.Process(demo.pid).children(recursive=True)
            if child.is_running()
        ),
        120,
    )
    started = psutil.Process(demo.pid).children(recursive=True)
    output = demo.communicate(timeout=450)[0]

    assert demo.returncode == 0
    assert float(re.search(r"auc +([\d.]+)", output)[1]) > 0.6
    assert "Predicting late" in Path(output.splitlines()[-1].removeprefix("Report: ")).read_text()
    until(lambda: not any(process.is_running() and process.status() != "zombie" for process in started), 20)


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_it_runs_when_installed_outside_the_checkout(source, ray, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    # The dependencies are borrowed, which saves a gigabyte; the checkout itself is not on this path.
    (next((tmp_path / "venv/lib").glob("python*/site-packages")) / "borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True, capture_output=True
        )
    else:
        need((ROOT / ".git").exists(), "needs a git checkout")
    package = next(tmp_path.glob("*.whl")) if source == "wheel" else f"git+file://{ROOT}"
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "--ignore-installed", package], check=True)
    write(tmp_path / "data.parquet", customers())

    arguments = [
        "train",
        "data.parquet",
        "out",
        "--target",
        "churn",
        "--effort=manual",
        "--rounds",
        "5",
        "--param",
        "subsample=0.8",
        "--address",
        ray.preset["address"],
    ]
    done = subprocess.run(
        [tmp_path / "venv/bin/dku-ray", *arguments],
        cwd=tmp_path,
        env=os.environ | {"RAY_AUTH_TOKEN": ray.token},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert "Round 5 of 5" in done.stderr
    assert dku_ray_ml.load_model(tmp_path / "out").booster.num_boosted_rounds() == 5
    origin = subprocess.check_output(
        [python, "-c", "import dku_ray_ml; print(dku_ray_ml.__file__)"], cwd=tmp_path, text=True
    )
    assert origin.startswith(str(tmp_path))


def test_avocado_type_on_a_terminal_with_an_assumed_role(ray, bucket, shared):
    bucket.put("avocado.csv", (shared / "data/avocado/avocado.csv").read_bytes())
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
    arguments = [
        bucket.url("avocado.csv"),
        bucket.url("model"),
        "--target",
        "type",
        "--workers",
        "3",
        "--effort=manual",
        "--role-arn",
        "arn:aws:iam::123456789012:role/test",
    ]
    environment = os.environ | {"RAY_ADDRESS": ray.preset["address"], "RAY_AUTH_TOKEN": ray.token}
    command = subprocess.Popen([COMMAND, "train", *arguments], stderr=terminal, env=environment)
    shown = b""
    while b"Stored the run" not in shown and b"Error" not in shown:
        shown += os.read(screen, 4096)

    assert command.wait(60) == 0, shown
    assert re.search(rb"\r100%\|[^|]+\| \S+ Round 100 of 100", shown)
    avocados = pd.read_csv(shared / "data/avocado/avocado.csv")
    assert (
        dku_ray_ml.load_model(bucket.url("model")).predict(avocados)["prediction"] == avocados["type"]
    ).mean() > 0.99


def test_fewer_rows_than_workers_still_trains(ray, tmp_path):
    write(tmp_path / "data.parquet", {"x": [1.0, 2.0], "y": [10.0, 30.0]})

    run = dku_ray_ml.train(
        tmp_path / "data.parquet",
        tmp_path / "out",
        target="y",
        task="regression",
        workers=3,
        effort="manual",
        **ray.preset,
    )

    assert run.metrics["rows"]["train"] == 2
    assert list(run.model.predict(pd.DataFrame({"x": [1, 2]}))["prediction"]) == pytest.approx([10, 30], abs=0.2)
