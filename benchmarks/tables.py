"""The tables. Each is a folder of Parquet files to train on, and a file to measure on."""

import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from .environments import WORK

Maker = Callable[[np.random.Generator, int], pa.Table]
_FILES, _TEST_ROWS = 10, 500_000


def numeric(random: np.random.Generator, rows: int, columns: int = 40) -> pa.Table:
    x = random.standard_normal((columns, rows), np.float32)
    return _labelled({f"x{n}": values for n, values in enumerate(x)}, _signal(x), random)


def mixed(random: np.random.Generator, rows: int) -> pa.Table:
    """150 floats and 50 string columns of 5 to 250 categories, each missing in a fifth of the rows."""
    x = random.standard_normal((150, rows), np.float32)
    columns, signal = (
        {f"x{n}": pa.array(values, mask=random.random(rows) < 0.2) for n, values in enumerate(x)},
        _signal(x),
    )
    for n in range(50):
        codes = random.integers(0, 5 + 5 * n, rows, np.int16)
        signal += np.sin(codes * 12.9898) * (n % 10 == 0) * 0.6
        # One dictionary for all files, which spares the peers from having to agree on one.
        names = pa.array([f"v{code:03d}" for code in range(5 + 5 * n)])
        columns[f"c{n}"] = pa.DictionaryArray.from_arrays(pa.array(codes, mask=random.random(rows) < 0.2), names)
    return _labelled(columns, signal, random)


def flights() -> Path:
    """Three million US flights of 2001, from the Bureau of Transportation Statistics by way of vega-datasets."""
    folder = WORK / "flights"
    if not (folder / "test.parquet").exists():
        (folder / "train").mkdir(parents=True, exist_ok=True)
        subprocess.run(["npm", "pack", "--silent", "vega-datasets@3.2.1"], cwd=folder, check=True, capture_output=True)
        with tarfile.open(folder / "vega-datasets-3.2.1.tgz") as archive:
            frame = pq.read_table(archive.extractfile("package/data/flights-3m.parquet")).to_pandas()
        dates = frame.pop("date").dt
        frame = frame.assign(**{part: getattr(dates, part) for part in ("month", "day", "day_of_week", "hour")})
        frame = frame.assign(day_of_year=dates.day_of_year, y=(frame.pop("delay") > 15).astype(np.int8))
        frame = frame.astype({"origin": "category", "destination": "category"})
        is_test = np.random.default_rng(0).random(len(frame)) < 0.1
        for number, rows in enumerate(np.array_split(np.flatnonzero(~is_test), _FILES)):
            frame.iloc[rows].to_parquet(folder / f"train/{number}.parquet", index=False, row_group_size=100_000)
        frame[is_test].to_parquet(folder / "test.parquet", index=False)
    return folder


def as_one_csv(source: Path) -> Path:
    folder = source.with_name(f"{source.name}-csv")
    (folder / "train").mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(pq.read_table(source / "train"), folder / "train/all.csv")
    return folder


def as_delta(source: Path) -> Path:
    from deltalake import write_deltalake

    if not (folder := source / "delta").exists():
        write_deltalake(folder, pq.read_table(source / "train"))
    return folder


def as_iceberg(source: Path) -> Path:
    """The table's current metadata file."""
    from pyiceberg.catalog.sql import SqlCatalog

    if not (folder := source / "iceberg").exists():
        catalog, rows = SqlCatalog("benchmark", uri="sqlite:///:memory:"), pq.read_table(source / "train")
        catalog.create_namespace("tables")
        catalog.create_table("tables.train", rows.schema, f"file://{folder}").append(rows)
    return max(folder.glob("metadata/*.metadata.json"))


def table(name: str, make: Maker, rows: int, test_rows: int = _TEST_ROWS) -> Path:
    folder = WORK / f"{name}-{rows}"
    if not (folder / "test.parquet").exists():
        (folder / "train").mkdir(parents=True, exist_ok=True)
        for number in range(_FILES):
            pq.write_table(
                make(np.random.default_rng(number), rows // _FILES),
                folder / f"train/{number}.parquet",
                row_group_size=100_000,
            )
        pq.write_table(make(np.random.default_rng(_FILES), test_rows), folder / "test.parquet")
    return folder


def _signal(x: np.ndarray) -> np.ndarray:
    signal: np.ndarray = (
        x[0] - x[1] * x[2] + np.sin(2 * x[3]) + np.abs(x[4]) * (x[5] > 0) + 0.2 * x[6:20].sum(axis=0) - 0.4
    )
    return signal


def _labelled(columns: dict[str, pa.Array], signal: np.ndarray, random: np.random.Generator) -> pa.Table:
    return pa.table({**columns, "y": (signal + random.logistic(size=len(signal)) > 0).astype(np.int8)})
