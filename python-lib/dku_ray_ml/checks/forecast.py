"""What can be known to be wrong with a forecast before it starts, and the columns that it writes."""

import json
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa

from ..columns.values import DAY_MS
from ..columns.zones import VARIOUS
from ..errors import Problems, SettingsError
from ..series.columns import PREDICTIONS, check_names, find_covariates, future_hints, history_hints
from ..series.time_formats import DATE_FORMATS
from ..series.timeline import Timeline
from ..spec.jobs import REPORT_FOLDER, ForecastJob, Inventory
from ..storage.store import Folder, Store
from ..table.dss_types import LATER_TYPES, storable
from ..table.schema import Column, Schema
from .glance import glance_at
from .output_files import check_output, fitted_to_output

REPORT, METRICS = "report.html", "metrics.json"
_TYPES_OF_TEXT = {"integer": pa.int64(), "float": pa.float64(), "boolean": pa.bool_(), "date": pa.date32()}


def check_forecast(job: ForecastJob, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    inventories, settings = {}, job.settings
    if "output" in stores:
        with problems.gather():
            check_output(job, stores["output"])
    if REPORT_FOLDER in stores:
        with problems.gather():
            check_report_folder(stores[REPORT_FOLDER])
    if "history" in stores:
        with problems.gather():
            history = glance_at(settings, stores["history"], job.sources["history"], history_hints(settings))
            inventories["history"], future = history.inventory, None
            if "future" in stores:
                hints = future_hints(settings, history.schema)
                future = glance_at(settings, stores["future"], job.sources["future"], hints)
                inventories["future"] = future.inventory
            if history.has_all_kinds and not settings.conflicts():
                find_covariates(settings, history.schema, future.schema if future and future.has_all_kinds else None)
            elif history.has_all_names:
                check_names(history.schema.columns, settings, problems)
    return inventories


def check_report_folder(folder: Folder) -> None:
    """Only an earlier forecast's files may be replaced."""
    if present := {REPORT, METRICS}.intersection(folder.paths("")):
        with suppress(ValueError, TypeError):
            if METRICS in present and "seasonal_naive_series" in json.loads(folder.read(METRICS)):
                return
        raise SettingsError(
            f"{folder.url(max(present))} is not a forecast's, and would be replaced. Choose another folder."
        )


def forecast_schema(job: ForecastJob, history: Schema, timeline: Timeline) -> pa.Schema:
    """The series columns and the time column keep their types, so that the forecast can be joined to the history."""
    time_column = job.settings.time_column
    types = {name: _series_type(history.columns[name]) for name in job.settings.series}
    types[time_column] = _time_type(history.columns[time_column], timeline)
    if job.declared_types is not None:
        has_dateonly = any(later in job.declared_types.values() for later in LATER_TYPES)
        types = {name: storable(kind, history.columns[name].largest, has_dateonly) for name, kind in types.items()}
        if job.output_dialect and pa.types.is_timestamp(types[time_column]):  # CSV adds a Z to times with a zone
            is_local = job.declared_types.get(time_column) == "datetimenotz"
            types[time_column] = pa.timestamp("ms", None if is_local else "UTC")
    types |= dict.fromkeys(PREDICTIONS, pa.float64())
    return pa.schema(fitted_to_output(job, types, is_certain=True))


def _series_type(column: Column) -> pa.DataType:
    stored = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in column.types}
    if column.kind in (*_TYPES_OF_TEXT, "timestamp") and len(stored) == 1:
        return stored.pop()
    return _TYPES_OF_TEXT.get(column.kind, pa.string())


def _time_type(column: Column, timeline: Timeline) -> pa.DataType:
    """Dates that the history has as text become dates."""
    if timeline.format not in DATE_FORMATS:
        return pa.int64()
    if column.kind == "timestamp" and len(column.types) == 1 and pa.types.is_timestamp(column.types[0]):
        return column.types[0]
    if timeline.zone:
        return pa.timestamp("ms", column.zone if column.zone not in ("", VARIOUS) else "UTC")
    has_time_of_day = (timeline.times(np.arange(2)) % DAY_MS).any()
    return pa.timestamp("ms") if has_time_of_day or column.kind == "timestamp" else pa.date32()
