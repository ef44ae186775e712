"""The lists that the forms offer. DSS calls `do` when a form opens."""

from typing import Any

from dku_ray_ml.dss.choices import choices


def do(payload: dict[str, Any], config: dict[str, Any], plugin_config: object, inputs: Any) -> dict[str, Any]:
    datasets = {item["role"]: item["fullName"] for item in inputs or []}
    return {"choices": choices(payload["parameterName"], config, datasets)}
