"""What `run.json` says of every run."""

import platform
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import cast

import ray

from .. import __version__
from ..model.documents import RunRecord, StoredTable
from ..model.runs import id_in_use
from ..spec.jobs import Inventory, TrainingJob
from ..spec.locations import Source
from ..storage.store import Folder


def provenance(job: TrainingJob, folder: Folder, versions: Mapping[str, str]) -> RunRecord:
    record = {
        "created": datetime.now(timezone.utc).isoformat(timespec="seconds"),
        "job": job.name,
        **job.owner.model_dump(),
        "replaces": id_in_use(folder),
        "settings": job.settings.model_dump(),
        "given_settings": sorted(job.settings.model_fields_set),
        "versions": {"ray-ml": __version__, "python": platform.python_version(), "ray": ray.__version__, **versions},
        "inputs": {name: _table(source, job.inventories[name]) for name, source in job.sources.items()},
    }
    return cast(RunRecord, record)


def _table(source: Source, inventory: Inventory) -> StoredTable:
    table: StoredTable = {"location": source.name, "files": [entry._asdict() for entry in inventory.files]}
    if source.version:
        table["format"], table["version"] = source.version.format.lower(), int(source.version.id)
    return table
