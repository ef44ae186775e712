"""What can be known to be wrong with a scoring before it starts."""

from collections.abc import Mapping

from ..errors import Problems, SettingsError
from ..features.hints import as_trained, scoring_hints
from ..model.runs import Run, open_run
from ..predict.base_model import takes_threshold
from ..spec.jobs import Inventory, ScoreJob
from ..spec.settings import ScoreSettings
from ..storage.store import Store
from ..table.inference import Hints
from .glance import glance_at
from .output_files import check_output
from .scored import scored_schema


def check_scoring(job: ScoreJob, stores: Mapping[str, Store], problems: Problems) -> dict[str, Inventory]:
    inventories, features, hints = {}, None, Hints()
    if "output" in stores:
        with problems.gather():
            if not job.output_file:
                check_output(job, stores["output"])
            elif stores["output"].peek(0, job.output_file):
                raise SettingsError(
                    f"{stores['output'].url(job.output_file)} is a folder, and a name that ends in .csv stands for one "
                    "file. Remove the folder, or choose another name."
                )
    if "model" in stores:
        with problems.gather():
            features = (run := open_run(stores["model"], job.settings.run)).features
            job, hints = as_trained(job, features), scoring_hints(features)
            _check_settings(job.settings, run)
    if "data" in stores:
        with problems.gather():
            glance = glance_at(job.settings, stores["data"], job.data, hints)
            inventories["data"] = glance.inventory
            if features and glance.has_all_names:
                scored_schema(job, glance.schema, features, is_certain=glance.has_all_kinds)
    return inventories


def _check_settings(settings: ScoreSettings, run: Run) -> None:
    if settings.explain and run.is_ludwig:
        raise SettingsError(
            f"{settings.title('explain')} is only offered for XGBoost, and run {run.id} is a Ludwig model. Set it to 0."
        )
    if settings.threshold and not takes_threshold(run.features):
        tasks = " and ".join(one.encoding.target.task for one in run.by_target())
        raise SettingsError(
            f"{settings.title('threshold')} is for two classes, but the model is for {tasks}. Clear it."
        )
