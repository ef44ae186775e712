"""The lists from which a form's columns, metrics and runs are picked. None needs a cluster."""

import re
from collections.abc import Mapping
from typing import Any

import dataiku

from ..errors import RayMlError
from ..metrics.plan import METRICS, label_of
from ..model.history import PREVIOUS
from ..model.runs import id_in_use, run_ids
from .calls import ask
from .datasets import kinds_of, read_schema
from .folders import ManagedFolder, named_folder

Labels = dict[str, str]  # by value


def choices(name: str, config: Mapping[str, Any], inputs: Mapping[str, str]) -> list[dict[str, str]]:
    """For the setting `name`. `inputs` has the recipe's datasets and folders, by role."""
    try:
        labels = _offered(name, config, inputs)
        first = [] if name in ("metrics", "partition_columns") else [{"value": "", "label": "(not set)"}]
    except RayMlError as error:
        labels, first = {}, [{"value": "", "label": f"(not set) {error}"}]
    # What is saved stays in the list, and first: DSS would drop it otherwise, and the order of metrics matters.
    saved = config.get(name) or []
    values = dict.fromkeys([*([saved] if isinstance(saved, str) else saved), *labels])
    return first + [{"value": value, "label": labels.get(value, value)} for value in values if value]


def _offered(name: str, config: Mapping[str, Any], inputs: Mapping[str, str]) -> Labels:
    if name in ("metric", "metrics"):
        return {
            metric: label_of(metric)
            for metric in [*METRICS, *(f"ndcg@{k}" for k in (1, 2, 3, 5, 10, 15, 20, 25, 30, 50, 100))]
        }
    if name == "run" and (reference := inputs.get("model")):
        return _runs(ManagedFolder(reference))
    if name == "run" and (reference := config.get("folder")):
        runs = _runs(named_folder(reference, str(config.get("partition") or "").strip()))
        return ({PREVIOUS: "The run that was in use before"} if len(runs) > 1 else {}) | runs
    if not (table := inputs.get("train")):
        return {}
    dataset = ask(f"open dataset '{table}'", lambda: dataiku.Dataset(table))
    partitioning = ask(f"describe dataset '{table}'", dataset.get_config).get("partitioning") or {}
    dimensions = {found["name"]: f"{found['name']} (partition)" for found in partitioning.get("dimensions") or []}
    if name == "partition_columns":
        return dimensions
    # For the time column. Text is offered too, since it may hold dates.
    kinds = kinds_of(read_schema(dataset, table))
    return dimensions | {column: column for column, kind in kinds.items() if kind not in ("list", "map", "struct")}


def _runs(folder: ManagedFolder) -> Labels:
    """The newest first. A folder with a model for each partition has its runs further down."""
    in_use = id_in_use(folder, may_be_damaged=True)
    if ids := run_ids(folder):
        return {id: f"{id} (in use)" if id == in_use else id for id in reversed(ids)}
    found = (re.fullmatch(r"(.+)/runs/([^/]+)/run\.json", path) for path in folder.paths(""))
    return dict(sorted(((run[2], f"{run[2]} ({run[1]})") for run in found if run), reverse=True))
