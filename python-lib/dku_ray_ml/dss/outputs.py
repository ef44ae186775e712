"""What a recipe may do to the files and the schema of an output dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import SettingsError
from ..table.dss_types import DssColumn
from .calls import ask
from .datasets import read_schema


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
