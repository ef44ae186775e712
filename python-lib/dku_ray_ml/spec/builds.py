"""XGBoost's distributions, and Ludwig's release. Only the standard library is used, as a node may have no more."""

from functools import cache
from importlib import metadata

XGBOOST_BUILDS = ("xgboost-cpu", "xgboost", "xgboost-cu12", "xgboost-cu13")  # of those installed, the last counts
LUDWIG_RELEASE = "0.17.10"  # only this one, since we rely on how its trainer and its preprocessing work inside


@cache
def version_of(distribution: str) -> str:
    """Empty if it is not installed."""
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return ""


def xgboost_version() -> str:
    return next(filter(None, map(version_of, reversed(XGBOOST_BUILDS))), "")
