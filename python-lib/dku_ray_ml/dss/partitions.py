"""Where a partitioned output is written."""

import re
from collections.abc import Mapping
from typing import Any

import dataiku

from ..errors import SettingsError
from ..spec.locations import Location
from .calls import ask

_TIME_FIELDS = ("%Y", "%M", "%D", "%H")


def partition_to_write(name: str, asked: object, config: Mapping[str, Any], root: Location) -> Location:
    """The folder of the partition that DSS asks for."""
    partitioning = config.get("partitioning") or {}
    if not (dimensions := partitioning.get("dimensions")):
        return root
    pattern, values = (
        partitioning.get("filePathPattern", ""),
        _partition_values(asked, dimensions),
    )
    if len(values) != len(dimensions) or not all(values):
        raise SettingsError(f"DSS named no partition of '{name}' to write. Choose one in the recipe's run options.")
    fields: dict[str, str] = {}
    for dimension, value in zip(dimensions, values, strict=True):
        fields |= (
            dict(zip(_TIME_FIELDS, value.split("-"), strict=False))
            if dimension.get("type") == "time"
            else {f"%{{{dimension['name']}}}": value}
        )
    field = re.compile("|".join(map(re.escape, fields)))
    is_plain = re.fullmatch(r"[\w =/-]*/\.\*", field.sub("", pattern)) and all(key in pattern for key in fields)
    if not is_plain or any("/" in value or value in (".", "..") for value in values):
        raise SettingsError(
            f"The partition pattern of '{name}', {pattern}, does not give each partition a folder. Use one such as "
            f"%Y/%M/%D/%{{country}}/.*"
        )
    folder = field.sub(lambda found: fields[found[0]], pattern).removesuffix(".*").strip("/")
    return root.model_copy(update={"url": f"{root.url}/{folder}"})


def _partition_values(asked: object, dimensions: list[Mapping[str, Any]]) -> list[str]:
    if asked:
        return str(asked).split("|")
    variables = ask("name the partition to write", lambda: dataiku.get_flow_variables() or {})
    return [str(variables.get(f"DKU_DST_{dimension['name']}", "")) for dimension in dimensions]
