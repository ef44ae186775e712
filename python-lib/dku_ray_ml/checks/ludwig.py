"""What can be known to be wrong with a Ludwig training before it starts."""

from collections.abc import Mapping

from ..errors import Problems
from ..ludwig.config import Plan, make_plan
from ..spec.jobs import Inventory, LudwigJob
from ..spec.settings import JobSettings
from ..storage.store import Store
from ..table.inference import Hints
from ..table.roles import check_present
from ..table.sources.base import open_table
from .glance import glance_at, spread


def plan_ludwig(job: LudwigJob, store: Store) -> tuple[Plan, Inventory]:
    source = job.sources["train"]
    glance = glance_at(JobSettings(), store, source, Hints())
    sample = spread(glance.inventory.files, 4)
    return make_plan(job.settings, open_table(store, source, JobSettings()), sample, glance.schema), glance.inventory


def check_ludwig(job: LudwigJob, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    inventories, needed = {}, []
    if "train" in stores:
        with problems.gather():
            plan, inventories["train"] = plan_ludwig(job, stores["train"])
            needed = [feature["column"] for feature in plan.features]
    if "validation" in stores:
        with problems.gather():
            glance = glance_at(JobSettings(), stores["validation"], job.sources["validation"], Hints())
            inventories["validation"] = glance.inventory
            check_present(glance.schema, needed, [], "The validation dataset")
    return inventories
