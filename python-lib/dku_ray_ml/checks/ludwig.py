"""What can be known to be wrong with a Ludwig training before it starts."""

from collections.abc import Mapping
from dataclasses import replace

from ..errors import Problems
from ..features.hints import training_hints
from ..ludwig.plan import Plan, make_plan
from ..spec.jobs import Inventory, LudwigJob
from ..storage.store import Store
from ..table.inference import Hints
from ..table.roles import check_names, check_present
from ..table.sources.base import open_table
from .glance import Glance, glance_at, spread


def plan_ludwig(job: LudwigJob, store: Store) -> tuple[Plan, Glance]:
    source = job.sources["train"]
    glance = glance_at(job.settings, store, source, Hints())
    sample = spread(glance.inventory.files, 4)
    return make_plan(job.settings, open_table(store, source, job.settings), sample, glance.schema), glance


def check_ludwig(job: LudwigJob, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    inventories, hints, needed = {}, Hints(), []
    if "train" in stores:
        with problems.gather():
            plan, glance = plan_ludwig(job, stores["train"])
            inventories["train"], settings = glance.inventory, plan.train_settings(job.settings)
            needed = [*plan.targets, *plan.features]
            hints = replace(training_hints(settings), expected=needed)
            if glance.has_all_kinds:
                plan.roles(glance.schema, settings)
            elif glance.has_all_names:
                check_names(glance.schema.columns, settings, problems)
    if "validation" in stores:
        with problems.gather():
            glance = glance_at(job.settings, stores["validation"], job.sources["validation"], hints)
            inventories["validation"] = glance.inventory
            check_present(glance.schema, needed if glance.has_all_names else [], needed, "The validation dataset")
    return inventories
