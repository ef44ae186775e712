"""What a job is shipped as. Anyone on the dashboard can read it, so it holds no secret."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from ..spec.cluster import Cluster
from ..spec.jobs import Job

ENTRYPOINT = "exec python -m dku_ray_ml.jobs"
_PACKAGE = Path(__file__).parents[1]
_SUBMITTER_ONLY = {"launch", "dss", "cli", "api.py", "__pycache__"}


def build_bundle(job: Job, cluster: Cluster) -> dict[str, bytes]:
    """Two of Ray's `py_modules`, by name: the code, which nodes cache between jobs, and the spec.

    Not a `working_dir`: Ray deletes and unpacks that again for each node, under the feet of those that share a disk.
    """
    code = _zipped(
        {
            path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
            for path in sorted(_PACKAGE.rglob("*"))
            if path.is_file() and not _SUBMITTER_ONLY & set(path.relative_to(_PACKAGE).parts)
        }
    )
    packages = {
        "may_install": cluster.environment == "plugin",
        "pip_lines": cluster.pip_lines,
        "newest_xgboost": _our_xgboost(),
        "needs_cuda": job.settings.gpus > 0,
        "needs_optuna": job.settings.searches,
    }
    # Unset settings stay so: the job tells those that the user chose from defaults.
    document = job.model_dump(mode="json") | {"settings": job.settings.model_dump(mode="json", exclude_unset=True)}
    spec = {"__init__.py": "", "job.json": json.dumps(document), "packages.json": json.dumps(packages)}
    return {
        f"_ray_pkg_ray-ml-{hashlib.sha256(code).hexdigest()[:24]}.zip": code,
        f"_ray_pkg_{job.name}.zip": _zipped({f"ray_ml_job/{name}": text.encode() for name, text in spec.items()}),
    }


def _zipped(files: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, file in files.items():
            archive.writestr(zipfile.ZipInfo(name), file, zipfile.ZIP_DEFLATED, 1)
    return content.getvalue()


def _our_xgboost() -> str:
    for distribution in ("xgboost", "xgboost-cpu"):
        try:
            return metadata.version(distribution)
        except metadata.PackageNotFoundError:
            continue
    return ""
