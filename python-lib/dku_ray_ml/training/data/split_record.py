"""The stored record and description of a hold-out, and which rows an earlier run's hold-out left unseen."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from ...columns.arrays import Vector, mix, to_numpy
from ...model.documents import SplitRecord
from ...rows.batches import LABEL, ROW
from ...rows.keys import SplitKeys, row_hashes
from ...rows.sampling import place_hashes
from ...rows.splits import VALIDATION, Division, Split
from ...spec.settings import TrainSettings
from ...workers.worker import Worker
from .loading import HeldRows, TrainingData


def split_record(data: TrainingData, split: Split) -> SplitRecord:
    keys, division = split.keys, split.divisions[0]
    group = keys.group_column or data.settings.group
    record: SplitRecord = {
        "kind": "dataset" if division.is_dataset else "none",
        "description": "the validation dataset" if division.is_dataset else "none held out",
        "reason": _reason(keys, data.settings),
        "time_column": keys.time_column,
        "time_format": keys.time_format,
        "group_column": group,
        "copied_columns": list(keys.copied_columns),
    }
    if division.edges:
        share = f"a random {division.edges[1]:.0%}"
        record |= {"fraction": division.edges[1], "seed": division.seed}
        if group:
            record |= {"kind": "group", "column": group, "description": f"{share} of the values of {group}"}
        else:
            record |= {"kind": "random", "description": share}
        if not (group or keys.copied_columns):
            record |= {"rows": data.table_rows, "checksum": _checksum(data, data.table_rows)}
    if division.period:
        start, of_groups = spelled_time(division.period[0], keys), f", for {record['description']}" * split.is_by_group
        record |= {"kind": "time", "column": keys.time_column, "start": division.period[0], "from": start}
        record["description"] = f"{keys.time_column} from {start} on{of_groups}"
    return record


def spelled_time(time: float, keys: SplitKeys) -> str:
    if keys.time_format == "number" or not -6e13 < time < 2.5e14:
        return f"{time:.15g}"
    return (datetime(1970, 1, 1) + timedelta(milliseconds=time)).isoformat(" ").removesuffix(" 00:00:00")


def _reason(keys: SplitKeys, settings: TrainSettings) -> str:
    """Empty if the settings left nothing to find."""
    found = []
    if keys.time_column and not settings.time_column:
        found.append(f"'{keys.time_column}' dates each row, so the rows are split by time")
    if keys.group_column and not settings.split_by:
        found.append(f"'{keys.group_column}' has a few related rows for each value, so each value stays on one side")
    if keys.copied_columns:
        return "Some rows are copies of others, so each stays on one side with its copies; to change that, remove them."
    if not found and (settings.split == "random" or settings.time_column or settings.split_by):
        return ""
    named = f"{settings.title('time_column')} or {settings.title('split_by')}"
    if not found:
        return f"No event date and no groups of related rows were found; if there are any, set {named}."
    return f"{', and '.join(found)}; to change that, set {named}, or set {settings.title('split')} to random."


@dataclass(frozen=True)
class Unseen:
    """The rows that an earlier run's measured model did not learn from."""

    division: Division  # its hold-out
    first_new_row: float = math.inf

    def mask(self, batch: pa.Table) -> Vector:
        if self.division.is_dataset:
            return np.ones(len(batch), bool)
        is_held_out: Vector = self.division.sides(batch, "train") == VALIDATION
        return is_held_out | (to_numpy(batch[ROW]) >= self.first_new_row)


def unseen_by(data: TrainingData, earlier: SplitRecord, ours: SplitRecord) -> Unseen | None:
    """Which of our validation rows an earlier run never saw. None if unknown, as after the table was reordered."""
    if ours["kind"] == "dataset":
        return Unseen(Division(is_dataset=True))
    keys = ("time_column", "group_column", "copied_columns")
    if earlier["kind"] in ("none", "dataset") or any(earlier.get(key) != ours.get(key) for key in keys):
        return None
    division = Division(
        period=(earlier["start"], math.inf) if "start" in earlier else None,
        seed=earlier.get("seed", 0),
        edges=(0, earlier["fraction"]) if "fraction" in earlier else (),
    )
    if "checksum" not in earlier:
        return Unseen(division)
    return Unseen(division, earlier["rows"]) if _checksum(data, earlier["rows"]) == earlier["checksum"] else None


def _checksum(data: TrainingData, rows: int) -> str:
    """Of the labels of the table's first rows. It stays the same if rows are only added at the end."""
    return f"{data.ask(sum, _label_sum, rows) % 2**64:016x}"


def _label_sum(worker: Worker, rows: int) -> int:
    total = 0
    for batch in worker.get(HeldRows).rows["train"].without_keys():
        hashes = mix(place_hashes(batch) + row_hashes(batch, (LABEL,)))
        total += int(hashes[to_numpy(batch[ROW]) < rows].sum())
    return total
