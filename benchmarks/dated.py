"""Error on the period that follows the training rows, from two picks, over that of the best peer."""

import json
import os
import statistics
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .accuracy import of_ours, of_peer
from .clusters import cluster_for
from .environments import python_for
from .public_tables import Table


def dated(_repeats: int, folder: Path | None) -> Iterator[str]:
    """The folder's `index.json` gives each table's `target`, `task` and `date`."""
    if not folder:
        yield "Give a folder of tables with --dated-tables."
        return
    index, python = json.loads((folder / "index.json").read_text()), python_for("catboost")
    tables = [Table(name, folder / name, entry["target"], entry["task"], [], []) for name, entry in index.items()]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        peers = [
            {
                "CatBoost": pool.submit(of_peer, python, "catboost", table),
                "CatBoost without the date": pool.submit(of_peer, python, "catboost", table, index[table.name]["date"]),
                "LightGBM": pool.submit(of_peer, python, "lightgbm", table),
            }
            for table in tables
        ]
    with cluster_for("ours") as cluster:
        scores = [of_ours(cluster, "defaults", table) for table in tables]
    yield f"| | {' | '.join(peers[0])} | ray-ml | ray-ml, actual / reported |\n{'|---' * 6}|"
    rows = []
    for table, theirs, ours in zip(tables, peers, scores, strict=True):
        errors = [peer.result().error for peer in theirs.values()]
        rows.append([*(error / min(errors) for error in (*errors, ours.error)), ours.error / ours.reported])
        yield _row(table.name, rows[-1])
    yield _row("geometric mean", [statistics.geometric_mean(column) for column in zip(*rows, strict=True)])


def _row(name: str, ratios: list[float]) -> str:
    return f"| {name} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |"
