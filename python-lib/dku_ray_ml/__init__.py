"""Train and apply XGBoost and Ludwig models, and forecast series, on a Ray cluster, from S3 to S3."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import (
        check,
        evaluate,
        forecast,
        load_model,
        prune,
        publish,
        retrain,
        runs,
        score,
        train,
        train_ludwig,
        use,
    )
    from .errors import RayMlError

__version__ = "0.3.0"
__all__ = [
    "RayMlError",
    "check",
    "evaluate",
    "forecast",
    "load_model",
    "prune",
    "publish",
    "retrain",
    "runs",
    "score",
    "train",
    "train_ludwig",
    "use",
]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


def __getattr__(name: str) -> Any:
    # Lazy, so that a worker loads nothing of the submitter's and a macro no XGBoost.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".errors" if name == "RayMlError" else ".api", __name__), name)
