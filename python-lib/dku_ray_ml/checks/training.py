"""What can be known to be wrong with a training before it starts."""

from collections.abc import Mapping
from dataclasses import replace

from ..errors import Problems, SettingsError
from ..features.hints import training_hints
from ..metrics.plan import MetricPlan, metric_name
from ..spec.jobs import Inventory, TrainJob
from ..storage.store import Store
from ..table.roles import assign_roles, check_names, check_present
from ..training.parameters import check_constraints, check_values, requested_task, user_parameters
from .glance import glance_at


def check_train_settings(job: TrainJob, problems: Problems) -> None:
    for conflict in job.settings.validation_conflicts("validation" in job.sources):
        problems.add(SettingsError(conflict))
    for name in job.settings.metrics:
        with problems.gather():
            metric_name(name)
    with problems.gather():
        check_values(job.settings)
        if (task := requested_task(job.settings)) != "auto":
            MetricPlan.of(job.settings, task, user_parameters(job.settings))


def check_training(job: TrainJob, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    inventories, roles, settings = {}, None, job.settings
    if "train" in stores:
        with problems.gather():
            glance = glance_at(job.settings, stores["train"], job.sources["train"], training_hints(settings))
            inventories["train"] = glance.inventory
            if glance.has_all_names:
                check_names(glance.schema.columns, settings, problems)
            if glance.has_all_kinds:
                roles = assign_roles(glance.schema, settings)
                inventories["train"] = glance.inventory.model_copy(update={"columns": len(roles.inputs)})
                check_constraints(settings, roles.inputs)
    if "validation" in stores:
        hints = training_hints(settings)
        hints = replace(hints, expected=roles.kinds, others=roles.left_out) if roles else hints
        with problems.gather():
            glance = glance_at(job.settings, stores["validation"], job.sources["validation"], hints)
            inventories["validation"] = glance.inventory
            if roles and glance.has_all_names:
                # Text may yet turn out to be identifiers, which the model does without.
                needed = [name for name in roles.kinds if roles.inputs.get(name) != "text" or name in settings.segments]
                check_present(glance.schema, needed, needed, "The validation dataset")
    return inventories
