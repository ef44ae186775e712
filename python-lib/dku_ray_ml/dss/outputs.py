"""What a recipe may do to the files and the schema of an output dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import dataiku

from ..errors import DssError, SettingsError, listed
from ..table.dss_types import DssColumn
from .calls import ask, logger
from .datasets import read_schema

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class WriteMode:
    is_managed: bool = True  # DSS owns the files; an external dataset's are somebody's
    appends: bool = False
    kept_schema: tuple[DssColumn, ...] = ()  # of the rows that are appended to

    @property
    def kept_types(self) -> dict[str, str]:
        return {column["name"]: column["type"] for column in self.kept_schema}


def appends(dataset: Any) -> bool:
    return bool((getattr(dataset, "spec_item", None) or {}).get("appendMode"))


def write_rows(name: str, rows: "pd.DataFrame", consolation: str) -> None:
    """A few rows, through DSS. In append mode the dataset keeps its columns."""
    dataset = dataiku.Dataset(name)
    kept = [column["name"] for column in read_schema(dataset, name)] if appends(dataset) else []
    if kept and (dropped := [column for column in rows if column not in kept]):
        logger.warning("'%s' is appended to, and has no column for %s, so they are left out.", name, listed(dropped))

    def write() -> None:
        if not kept:
            dataset.write_with_schema(rows)
            return
        with dataset.get_writer() as writer:  # by position, under the schema that the earlier rows need
            writer.write_dataframe(rows.reindex(columns=kept))

    ask(f"write dataset '{name}' ({consolation})", write, 600)


def log_metrics(metrics: Mapping[str, float]) -> None:
    logger.info("%s", ", ".join(f"{name} {value:.5g}" for name, value in metrics.items()))


def save_metrics(name: str, metrics: Mapping[str, float], consolation: str) -> None:
    """As the dataset's metrics in DSS. A failure only warns, since the dataset is written."""

    def save() -> None:
        dataset = dataiku.Dataset(name)
        dataset.save_external_metric_values(metrics, getattr(dataset, "writePartition", None) or "")

    try:
        ask("record the metrics on the dataset", save)
    except DssError as error:
        logger.warning("%s %s", error, consolation)


def write_mode(dataset: Any, name: str, config: Mapping[str, Any]) -> WriteMode:
    is_managed = config.get("managed") is not False
    selection = ((config.get("params") or {}).get("filesSelectionRules") or {}).get("mode") or "ALL"
    if not is_managed and selection != "ALL":
        raise SettingsError(
            f"Dataset '{name}' is external, and reads only the files that its rules select, which may not be the new "
            "ones. Write to a managed dataset."
        )
    if not appends(dataset):
        return WriteMode(is_managed)
    schema = read_schema(dataset, name)
    files = ask(f"list the files of '{name}'", dataset.get_files_info, 600).get("globalPaths") if schema else []
    has_rows = any(file.get("size", 1) for file in files or [])
    return WriteMode(is_managed, True, tuple(schema) if has_rows else ())
