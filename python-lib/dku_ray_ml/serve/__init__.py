"""A Ray Serve application: `serve run dku_ray_ml.serve:app model=s3://bucket/model`."""

from collections.abc import Mapping
from typing import Any

from ..errors import LibraryError, Problems
from ..spec.operations import ServeSettings
from .model_in_use import open_model


def app(arguments: Mapping[str, Any]) -> Any:
    """Serve calls this with the command's `name=value` arguments. A model that cannot be loaded fails here."""
    problems = Problems()
    settings = ServeSettings.read(arguments, problems)
    problems.raise_any()
    try:
        from .deployment import application
    except ImportError as error:
        raise LibraryError(f"Ray Serve is not installed ({error}).", "Install dku-ray-ml[serve].") from error
    run = open_model(settings)
    run.model  # noqa: B018 (it raises if the run is damaged)
    return application(settings.model_copy(update={"model": run.folder.url()}))
