"""The time of one request to the Serve application, beside a bare booster behind the same server."""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import requests

import dku_ray_ml
from dku_ray_ml.launch.processes import free_ports
from tests.support.serving import http_server

from .public_tables import indexed

_REQUESTS, _WARM_UP, _TABLES = 2000, 100, 2


def serving(_: int, folder: Path | None) -> Iterator[str]:
    """For default models of the folder's first tables. It also gives the share of training that explaining takes."""
    if not folder:
        yield "Give a folder with --tables."
        return
    yield "| table | median (ms) | bare | ratio | 99th percentile (ms) | bare | ratio | explaining, of the run |"
    yield "|---" * 8 + "|"
    for table in list(indexed(folder))[:_TABLES]:
        with tempfile.TemporaryDirectory() as model:
            run = dku_ray_ml.train(f"{table.folder}/train.parquet", model, target=table.target)
            rows = pq.read_table(f"{table.folder}/test.parquet", columns=run.model.columns)[:_REQUESTS]
            bodies = {
                "ours": [json.dumps(row, default=str) for row in rows.to_pylist()],
                "bare": list(map(json.dumps, run.model.encoding.matrix(rows).tolist())),
            }
            ours, bare = np.percentile(_milliseconds(model, bodies), [50, 99], axis=1).T
            cells = " | ".join(
                f"{own:.1f} | {other:.1f} | {own / other:.2f}" for own, other in zip(ours, bare, strict=True)
            )
            seconds = run.metrics["seconds"]
            yield f"| {table.name} | {cells} | {seconds['explaining'] / seconds['total']:.1%} |"


def _milliseconds(model: str, bodies: dict[str, list[str]]) -> list[list[float]]:
    """One request at a time, to the two in turns."""
    (port,) = free_ports(1)
    command = [sys.executable, Path(__file__).parent / "contenders/behind_serve.py", model, port]
    times: dict[str, list[float]] = {name: [] for name in bodies}
    with http_server(command, f"http://127.0.0.1:{port}/ours"), requests.Session() as session:
        for number in range(_WARM_UP + _REQUESTS):
            for name, own in bodies.items():
                started = time.perf_counter()
                session.post(f"http://127.0.0.1:{port}/{name}", data=own[number % len(own)]).raise_for_status()
                times[name].append(1000 * (time.perf_counter() - started))
    return [own[_WARM_UP:] for own in times.values()]
