"""What a job is shipped as. Anyone on the dashboard can read it, so it holds no secret."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

from ..errors import SettingsError
from ..spec.builds import xgboost_version
from ..spec.cluster import Cluster
from ..spec.jobs import Job, TableJob
from ..spec.project_library import ANCHOR, shipped_path
from ..spec.scripts import ScriptSettings

ENTRYPOINT = "exec python -m dku_ray_ml.jobs"
MAX_BYTES = 100 << 20  # of one upload to the dashboard
_PACKAGE = Path(__file__).parents[1]
_SUBMITTER_ONLY = {"launch", "dss", "cli", "api.py"}


def build_bundle(job: Job, cluster: Cluster, library: bytes) -> dict[str, bytes]:
    """Ray's `py_modules`, by name: the code, which nodes cache between jobs, the spec, and a script's library.

    Not a `working_dir`: Ray deletes and unpacks that again for each node, under the feet of those that share a disk.
    """
    code = _zipped(
        {
            path.relative_to(_PACKAGE.parent).as_posix(): path.read_bytes()
            for path in sorted(_PACKAGE.rglob("*"))
            if path.is_file() and path.suffix != ".pyc" and path.relative_to(_PACKAGE).parts[0] not in _SUBMITTER_ONLY
        }
    )
    is_ours = isinstance(job, TableJob)
    uses = {"xgboost": is_ours, "jinja2": is_ours, "chardet": _may_guess_encodings(job)}
    packages = {
        "may_install": cluster.environment == "plugin",
        "pip_lines": cluster.pip_lines,
        "newest_xgboost": xgboost_version(),
        "needs_cuda": job.settings.gpus > 0,
        "unneeded": [name for name, is_used in uses.items() if not is_used],
    }
    # Unset settings stay so: the job tells those that the user chose from defaults.
    document = job.model_dump(mode="json") | {"settings": job.settings.model_dump(mode="json", exclude_unset=True)}
    spec = {"__init__.py": "", "job.json": json.dumps(document), "packages.json": json.dumps(packages)}
    return {
        f"_ray_pkg_ray-ml-{hashlib.sha256(code).hexdigest()[:24]}.zip": code,
        f"_ray_pkg_{job.name}.zip": _zipped({f"ray_ml_job/{name}": text.encode() for name, text in spec.items()}),
        **({f"_ray_pkg_{job.name}-library.zip": library} if library else {}),
    }


def _may_guess_encodings(job: Job) -> bool:
    """Whether a table may be CSV whose encoding neither DSS nor a setting names."""
    parquet = {name for name, inventory in job.inventories.items() if inventory.is_parquet}
    tables = job.tables if isinstance(job, TableJob) else getattr(job, "sources", {})
    unknown = [name for name, source in tables.items() if source.schema_kinds is None and name not in parquet]
    return bool(unknown) and not getattr(job.settings, "csv_encoding", "")


def pack_library(files: Mapping[str, bytes]) -> bytes:
    """`files` are by their path in the project library."""
    packed = _zipped({f"{ANCHOR}/.keep": b""} | {shipped_path(path): file for path, file in files.items()})
    if len(packed) > MAX_BYTES:
        largest = sorted(files, key=lambda path: len(files[path]), reverse=True)[:5]
        raise SettingsError(
            f"The library is {len(packed) / 2**20:.0f} MB zipped, and Ray takes {MAX_BYTES >> 20}. Its largest files: "
            f"{', '.join(f'{path} ({len(files[path]) / 2**20:.1f} MB)' for path in largest)}. Move data to a managed "
            f"folder, or send less with {ScriptSettings.title('library_folders')}."
        )
    return packed


def _zipped(files: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, file in files.items():
            archive.writestr(zipfile.ZipInfo(name), file, zipfile.ZIP_DEFLATED, 1)
    return content.getvalue()
