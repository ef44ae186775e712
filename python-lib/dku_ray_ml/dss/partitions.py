"""Which partition a recipe reads or writes, and where that lies."""

import re
from collections.abc import Mapping
from typing import Any

import dataiku

from ..errors import SettingsError
from ..spec.locations import Location
from .calls import ask

Partitioning = Mapping[str, Any]
_TIME_FIELDS = ("%Y", "%M", "%D", "%H")


def partition_to_write(name: str, asked: object, config: Mapping[str, Any], root: Location) -> Location:
    """The folder of the partition that DSS asks for."""
    if not (partitioning := config.get("partitioning") or {}).get("dimensions"):
        return root
    if not (partition := str(asked or built_partition(partitioning))):
        raise SettingsError(f"DSS named no partition of '{name}' to write. Choose one in the recipe's run options.")
    return below(root, partition_folder(name, partition, partitioning))


def below(root: Location, folder: str) -> Location:
    return root.model_copy(update={"url": f"{root.url}/{folder}".rstrip("/")})


def built_partition(partitioning: Partitioning, prefix: str = "DKU_DST") -> str:
    """The id of the one that is being built, in these dimensions; empty if it lacks one of them."""
    variables = ask("name the partition", lambda: dataiku.get_flow_variables() or {})
    values = [str(variables.get(f"{prefix}_{dimension['name']}", "")) for dimension in partitioning["dimensions"]]
    return "|".join(values) if all(values) else ""


def partition_folder(name: str, partition: str, partitioning: Partitioning) -> str:
    """From the root. With no pattern, each value is a folder, and so is each part of a date."""
    dimensions, values, fields = partitioning["dimensions"], partition.split("|"), dict[str, str]()
    if len(values) != len(dimensions) or not all(values):
        names = "|".join(dimension["name"] for dimension in dimensions)
        raise SettingsError(f"'{partition}' is no partition of '{name}'. Give one in the form {names}.")
    for dimension, value in zip(dimensions, values, strict=True):
        fields |= (
            dict(zip(_TIME_FIELDS, value.split("-"), strict=False))
            if dimension.get("type") == "time"
            else {f"%{{{dimension['name']}}}": value}
        )
    pattern = partitioning.get("filePathPattern") or "/".join([*fields, ".*"])
    field = re.compile("|".join(map(re.escape, fields)))
    is_plain = re.fullmatch(r"[\w =/-]*/\.\*", field.sub("", pattern)) and all(key in pattern for key in fields)
    if not is_plain or any("/" in value or value in (".", "..") for value in values):
        raise SettingsError(
            f"The partition pattern of '{name}', {pattern}, does not give the partition {partition} a folder.",
            "Use one such as %Y/%M/%D/%{country}/.*, and values with no slash.",
        )
    return field.sub(lambda found: fields[found[0]], pattern).removesuffix(".*").strip("/")
