"""Our Ludwig training on tables with text, beside Ludwig by hand and beside `standard`."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq

from dku_ray_ml.ludwig.network_config import COMBINER, TEXT_ENCODER

from .clusters import Running, cluster_for
from .environments import python_for
from .public_tables import Table, indexed

_BY_HAND = {
    "Ludwig by hand, with our layers": {"combiner": COMBINER, "defaults": {"text": {"encoder": TEXT_ENCODER}}},
    "Ludwig by hand, at its defaults": {},
}
_OURS = {
    "`standard`": ["train", "--target={}"],
    "our Ludwig, 1 worker of 1 CPU": ["train-ludwig", "--targets={}", "--workers=1", "--cpus-per-worker=1"],
    "our Ludwig, 2 workers of 1 CPU": ["train-ludwig", "--targets={}", "--workers=2", "--cpus-per-worker=1"],
}


def ludwig(_: int, folder: Path | None) -> Iterator[str]:
    """For each table of the folder that has free text and a target of 0 and 1."""
    if not folder:
        yield "Give a folder with --tables."
        return
    for table in (one for one in indexed(folder) if one.text and one.task == "binary"):
        yield f"| {table.name} | log loss | time (s) | each worker's CPU time (s) |\n|---|---|---|---|"
        with cluster_for("ludwig") as cluster:
            for label, flags in _OURS.items():
                error, elapsed, workers = _of_ours(cluster, table, [flag.format(table.target) for flag in flags])
                cpu_times = ", ".join(f"{one:.0f}" for one in workers) or "it used no worker"
                yield f"| {label} | {error:.4f} | {elapsed:.0f} | {cpu_times} |"
        for label, sections in _BY_HAND.items():
            script = Path(__file__).parent / "contenders/with_ludwig.py"
            command = [python_for("ludwig"), script, json.dumps(asdict(table), default=str), json.dumps(sections)]
            found = json.loads(subprocess.check_output(command).splitlines()[-1])
            yield f"| {label} | {found['error']:.4f} | {found['elapsed']:.0f} | {found['seconds']:.0f} |"


def _of_ours(cluster: Running, table: Table, flags: list[str]) -> tuple[float, float, list[float]]:
    """The test log loss, the seconds that training took, and each worker's CPU seconds."""
    folder, by_worker = Path(tempfile.mkdtemp(dir=cluster.folder)), {}
    command, address = [python_for("ludwig"), "-m", "dku_ray_ml.cli"], f"--address={cluster.address}"
    environment = cluster.environment | {"PYTHONPATH": str(Path(__file__).parents[1] / "python-lib")}
    started = time.monotonic()
    training = [*command, *flags, f"{table.folder}/train.parquet", folder / "model", address]
    with subprocess.Popen(training, env=environment, stdout=sys.stderr) as client:
        while client.poll() is None:
            for process in psutil.Process(cluster.pids[0]).children(recursive=True):
                with suppress(psutil.Error):
                    if "ray::WorkerActor" in " ".join(process.cmdline()):
                        by_worker[process.pid] = sum(process.cpu_times()[:2])
            time.sleep(1)
    elapsed = time.monotonic() - started
    scoring = [*command, "score", folder / "model", f"{table.folder}/test.parquet", folder / "scored", address]
    subprocess.run(scoring, env=environment, stdout=sys.stderr, check=True)
    scored = pq.read_table(folder / "scored").to_pandas()
    chances = np.where(scored[table.target] == 1, scored["proba_1"], scored["proba_0"])
    return float(-np.log(chances.clip(1e-15)).mean()), elapsed, list(by_worker.values())
