"""Trains a Ludwig model on its Ray backend. It runs as a user's script would, in a Python that has Ludwig."""

import logging
import math
import os
from collections.abc import Mapping
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import ludwig.backend.ray
import ray
import yaml
from ludwig.api import LudwigModel
from ludwig.error import ConfigValidationError
from pyarrow.fs import PyFileSystem
from ray.train import RunConfig

from ...channel.relay import FOLDER_VARIABLE
from ...checks.ludwig import plan_ludwig
from ...errors import DataError, SettingsError
from ...ludwig.config import Plan
from ...ludwig.frames import HELD_OUT, Frames
from ...metrics.records import RoundMetrics
from ...model.documents import to_json
from ...script.keyring import keyring_of
from ...script.places import job_document
from ...spec.jobs import LudwigJob
from ...storage.backends import open_stores
from ...storage.s3.filesystem import S3Handler


def main() -> None:
    job, folder = LudwigJob.model_validate_json(job_document()), Path(os.environ[FOLDER_VARIABLE])
    os.chdir(folder)
    ray.init(logging_level=logging.ERROR)
    stores = open_stores(job.locations, keyring_of(job.name))
    plan, _ = plan_ludwig(job, stores["train"])
    for side in ("input", "output"):
        print(
            f"Ludwig's {side}s:", ", ".join(f"{one['name']} ({one['type']})" for one in plan.config[f"{side}_features"])
        )
    for name, reason in plan.left_out.items():
        print(f"Left out '{name}': {reason}")
    model = _model(job, plan)
    whole = _table(job, plan)
    held_out = int(whole[HELD_OUT].astype("int64").sum().compute())
    rows = {"train": len(whole) - held_out, "validation": held_out}
    for side in (side for side, count in rows.items() if not count):
        raise DataError(f"No {side} row has all its targets. Add rows, or change the hold-out share.")
    print(f"Training on {rows['train']:,} rows, and validating on {rows['validation']:,}")
    # Not as training_set and validation_set: Ludwig tells those apart by their index, which Dask does not renumber.
    trained = model.train(
        dataset=whole,
        output_directory=str(folder / "results"),
        random_seed=job.settings.seed,
        skip_save_processed_input=True,
        skip_save_log=True,
    )
    used = trained.preprocessed_data
    rows = {"train": len(used.training_set), "validation": len(used.validation_set)}  # a config may drop or repeat some
    final = model.evaluate(used.validation_set, output_directory=str(folder / "results"))[0]
    (run := folder / "run").mkdir()
    model.save(str(run / "model"))
    (run / "config.yaml").write_text(yaml.safe_dump(plan.config, sort_keys=False, allow_unicode=True), "utf-8")
    history = _history(trained.train_stats)
    metrics = {
        "task": "ludwig",
        "rounds": len(history),
        "rows": rows,
        "final": {"validation": _metrics(final)},
        "history": history,
        "left_out": plan.left_out,
        "versions": {name: metadata.version(name) for name in ("ludwig", "torch")},
    }
    (run / "metrics.json").write_bytes(to_json(metrics))


def _model(job: LudwigJob, plan: Plan) -> Any:
    # Ludwig has no option for this, and Ray Train's default is a local folder that the worker's node does not share.
    ludwig.backend.ray.RunConfig = partial(
        RunConfig,
        storage_path=f"{job.output.url.removeprefix('s3://')}/checkpoints/{job.id}",
        storage_filesystem=PyFileSystem(S3Handler(job.output, "output", keyring_of(job.name), is_file=False)),
    )
    trainer = {
        "num_workers": 1,  # its workers share no gradients: each of several would learn from its own rows alone
        "use_gpu": bool(job.settings.gpus),
        "resources_per_worker": {"CPU": job.settings.cpus_per_worker, "GPU": job.settings.gpus},
    }
    preprocessing = plan.config.get("preprocessing", {}) | {"split": {"type": "fixed", "column": HELD_OUT}}
    try:
        return LudwigModel(
            plan.config | {"preprocessing": preprocessing}, logging.INFO, backend={"type": "ray", "trainer": trainer}
        )
    except (ConfigValidationError, ValueError, TypeError) as error:
        raise SettingsError(
            f"Ludwig refuses the config: {' '.join(str(error).split())[:800]} Correct {job.settings.title('config')}."
        ) from error


def _table(job: LudwigJob, plan: Plan) -> Any:
    tables = [Frames(job, name, keyring_of(job.name), plan) for name in job.sources]
    parts = [
        dd.from_map(one.read, list(range(len(one.pieces))), meta=one.empty(), enforce_metadata=False) for one in tables
    ]
    return dd.concat(parts).persist()


def _metrics(by_target: Mapping[str, Mapping[str, Any]]) -> dict[str, float]:
    return {
        f"{target}.{metric}": float(value)
        for target, metrics in by_target.items()
        for metric, value in metrics.items()
        if not isinstance(value, (list, dict)) and math.isfinite(value)
    }


def _history(statistics: Any) -> list[RoundMetrics]:
    def at(series: Mapping[str, Mapping[str, list[float]]], step: int) -> dict[str, float]:
        return _metrics(
            {
                target: {metric: values[step] for metric, values in metrics.items() if step < len(values)}
                for target, metrics in series.items()
            }
        )

    return [
        {"round": step + 1, "train": at(statistics.training, step), "validation": at(statistics.validation, step)}
        for step in range(len(statistics.validation["combined"]["loss"]))
    ]


if __name__ == "__main__":
    main()
