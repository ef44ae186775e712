"""Tables in memory, and the staging place."""

import json
import os
import subprocess
import time
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dku_ray_ml
from dku_ray_ml.errors import RayMlError
from dku_ray_ml.launch.staging import place as staging
from dku_ray_ml.storage.lease import _machine
from dku_ray_ml.storage.local import LocalStore
from tests.support.tables import customers

FRAME = customers(300).assign(
    city=lambda rows: rows["city"].astype("category").mask(rows.index % 9 == 0),
    age=lambda rows: rows["age"].astype("Int64").mask(rows.index % 7 == 0),
    member=lambda rows: (rows["spend"] > 50).astype("boolean").mask(rows.index % 5 == 0),
    at=pd.date_range("2024-01-01", periods=300, freq="7h", tz="Europe/Paris"),
)
FEW = {"target": "churn", "effort": "manual", "rounds": 3}


@pytest.mark.parametrize(
    ("table", "save"),
    [
        (FRAME.set_index("spend"), pd.DataFrame.to_parquet),
        (FRAME.rename_axis("number"), pd.DataFrame.to_parquet),
        (pl.from_pandas(FRAME).with_columns(seen=pl.concat_list("city")), pl.DataFrame.write_parquet),
        (pa.table(FRAME), pq.write_table),
    ],
    ids=["an index", "a range index", "polars", "arrow"],
)
def test_a_table_in_memory_means_what_its_parquet_file_does(table, save, faults, tmp_path):
    table, other = table[:200], table[200:]
    save(table, file := tmp_path / "a.parquet")
    save(other, other_file := tmp_path / "b.parquet")
    found = []

    for name, data, validation in (("memory", table, other), ("file", file, other_file)):
        run = dku_ray_ml.train(data, tmp_path / name, validation=validation, **FEW)
        dku_ray_ml.score(run, data, tmp_path / f"{name}-scored")
        evaluation = dku_ray_ml.evaluate(tmp_path / name, data, tmp_path / f"{name}-evaluation", reference=data)
        scored = pd.read_parquet(tmp_path / f"{name}-scored").astype(str).to_dict()
        found.append((run.booster_bytes, run.features, scored, evaluation["metrics"], evaluation["drift"]))

    assert found[0] == found[1]
    assert sorted(os.listdir(tmp_path / "memory")) == ["latest.json", "promotions", "runs"]


def test_rows_are_staged_within_the_folder_that_was_given(faults, tmp_path):
    staged = []

    dku_ray_ml.train(FRAME, tmp_path / "runs/a", listen=lambda _: staged.extend(tmp_path.rglob("*.parquet")), **FEW)

    assert [path.relative_to(tmp_path).parts[:4] for path in staged] == [("runs", "a", "checkpoints", "staging")]


def test_a_failed_run_leaves_no_rows_and_the_next_resumes(faults, tmp_path, capsys):
    (tmp_path / "runs").write_text("in the way")
    with pytest.raises(RayMlError, match="Cannot write"):
        dku_ray_ml.train(FRAME, tmp_path, **FEW)
    assert not list(tmp_path.rglob("*.parquet"))
    (tmp_path / "runs").unlink()

    dku_ray_ml.train(FRAME.copy(), tmp_path, **FEW)

    assert "Resuming after the refit" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FRAME.assign(age=[1, "a"] * 150), "cannot become an Arrow table .*age"),
        (FRAME[:0], "has no rows"),
        (FRAME.drop(columns="churn"), "no such column"),
        (FRAME.to_numpy(), "numpy ndarray is no table"),
    ],
)
def test_a_bad_one_is_refused_before_it_is_staged(table, message, faults, tmp_path):
    with pytest.raises(RayMlError, match=message):
        dku_ray_ml.train(table, tmp_path, **FEW)

    assert (os.listdir(tmp_path), faults.calls) == ([], [])


def test_only_what_belongs_to_no_living_submitter_is_swept(tmp_path):
    (ended := subprocess.Popen(["true"])).wait()
    here, now, store = _machine(), time.time(), LocalStore(tmp_path)
    leases = [
        (here, os.getpid(), now),
        ("there", ended.pid, now),
        (here, ended.pid, now),
        ("there", 1, now - 1000),
        None,
    ]
    folders = [f"checkpoints/staging/20240101-00000{number}-000abcdef" for number in range(5)]
    for folder, lease in zip([*folders, "checkpoints/staging/mine"], [*leases, None], strict=True):
        store.write(f"{folder}/data/part.parquet", b"rows")
        if lease:
            store.write(
                f"{folder}/.lease", json.dumps(dict(zip(("machine", "process", "time"), lease, strict=True))).encode()
            )

    staging.sweep(store)

    assert sorted(os.listdir(tmp_path / "checkpoints/staging")) == [*(Path(one).name for one in folders[:2]), "mine"]
