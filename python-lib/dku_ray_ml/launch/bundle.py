"""The working directory that a job runs in. Anyone on the dashboard can read it, so it holds no secret."""

import io
import json
import zipfile
from importlib import metadata
from pathlib import Path

from ..spec.cluster import Cluster
from ..spec.jobs import Job

ENTRYPOINT = "exec python -m dku_ray_ml.jobs"
_PACKAGE = Path(__file__).parents[1]
_SUBMITTER_ONLY = {"launch", "dss", "cli", "api.py", "__pycache__"}


def build_bundle(job: Job, cluster: Cluster) -> bytes:
    packages = {
        "may_install": cluster.environment == "plugin",
        "pip_lines": cluster.pip_lines,
        "newest_xgboost": _our_xgboost(),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as bundle:
        for path in sorted(_PACKAGE.rglob("*")):
            if path.is_file() and not _SUBMITTER_ONLY & set(path.relative_to(_PACKAGE).parts):
                bundle.write(path, path.relative_to(_PACKAGE.parent))
        bundle.writestr("packages.json", json.dumps(packages))
        # Unset settings stay so: the job tells those that the user chose from defaults.
        document = job.model_dump(mode="json") | {"settings": job.settings.model_dump(mode="json", exclude_unset=True)}
        bundle.writestr("job.json", json.dumps(document))
    return content.getvalue()


def _our_xgboost() -> str:
    for distribution in ("xgboost", "xgboost-cpu"):
        try:
            return metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
    return ""
