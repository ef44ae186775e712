"""Choosing the unit in which XGBoost sees a numeric target, and the limits of its predictions."""

import math
from dataclasses import replace
from typing import Any

from ..errors import DataError
from ..features.profile import LabelProfile
from ..predict.encoding import LOG_LINK_OBJECTIVES, Target

# XGBoost makes no split that gains under 1e-6, and its labels and squares are float32. Between these sizes neither
# matters, so the target stays as it is, and the booster by itself gives the predictions.
_USUAL_SIZES = 0.05, 1e9
_MAX_MEAN = 1000  # in standard deviations
_ADDITIVE = ("reg:squarederror", "reg:absoluteerror", "reg:quantileerror", "reg:pseudohubererror")


def with_scale(target: Target, labels: LabelProfile, objective: str) -> Target:
    """The offset and the scale are round numbers, so that they do not depend on the order of the sums."""
    if target.task != "regression" or target.exposure:
        return target
    mean, deviation = labels.mean, math.sqrt(labels.variance)
    if objective == "reg:squaredlogerror" and labels.low > -1:  # XGBoost's own version makes no split on large values
        target, mean, deviation = replace(target, is_log1p=True), math.log1p(mean), deviation / (1 + mean)
    if (objective in _ADDITIVE or target.is_log1p) and deviation:
        centre = round(mean, 1 - math.floor(math.log10(deviation)))
        if objective == "reg:pseudohubererror":  # XGBoost starts near 0, and makes no split on errors far past 1
            return replace(target, offset=centre, scale=float(f"{deviation:.2g}"))
        return replace(target, offset=centre if abs(centre) > _MAX_MEAN * deviation else 0.0, scale=_scale(deviation))
    if objective in LOG_LINK_OBJECTIVES and labels.mean > 0:
        if labels.mean > _MAX_MEAN * deviation > 0:
            raise DataError(
                f"The target '{target.name}' varies by under 0.1% of its size, which {objective} cannot learn, as it "
                "works on ratios. Use the default loss, or subtract the target's offset."
            )
        return replace(target, scale=_scale(labels.mean + labels.variance / labels.mean))  # 1 or more for any counts
    return target


def with_limits(target: Target, labels: LabelProfile) -> Target:
    """Clip predictions at 0 if the target has one sign, and at 1 or 100 if it looks like a fraction or a percentage."""
    if target.task != "regression":
        return target
    lowest, highest = 0.0 if labels.low >= 0 else None, 0.0 if labels.high <= 0 else None
    if lowest == 0 and not target.exposure:
        highest = 1.0 if 0.9 <= labels.high <= 1 else 100.0 if labels.high == 100 else None
    return replace(target, lowest=lowest, highest=highest)


def in_boosters_unit(parameters: dict[str, Any], target: Target) -> dict[str, Any]:
    """Some parameters are amounts of the target, or of its square."""
    converted = dict(parameters)
    if "base_score" in parameters:
        converted["base_score"] = float(target.to_booster(float(parameters["base_score"])))
    if target.is_log1p:
        converted["objective"] = "reg:squarederror"
    if target.scale != 1 and converted["objective"] in _ADDITIVE:
        is_squared = converted["objective"] in ("reg:squarederror", "reg:pseudohubererror")
        powers = {"huber_slope": 1, "max_delta_step": 1} | ({"alpha": 1, "gamma": 2} if is_squared else {})
        converted |= {
            name: float(parameters[name]) / target.scale**n for name, n in powers.items() if name in parameters
        }
    return converted


def _scale(size: float) -> float:
    return 1.0 if _USUAL_SIZES[0] <= size <= _USUAL_SIZES[1] else 2.0 ** round(math.log2(size))
