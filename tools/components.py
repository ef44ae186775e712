"""The descriptor of each DSS component."""

from dku_ray_ml.spec.cluster import Cluster
from dku_ray_ml.spec.forecast import ForecastSettings
from dku_ray_ml.spec.ludwig import LudwigSettings
from dku_ray_ml.spec.operations import (
    CheckSettings,
    PublishSettings,
    RunsSettings,
    StatusSettings,
    StopSettings,
    WaitSettings,
)
from dku_ray_ml.spec.scripts import ScriptSettings
from dku_ray_ml.spec.settings import EvaluateSettings, ScoreSettings, TrainSettings

from .forms import CLUSTER, Json, parameters


def _meta(label: str, description: str, icon: str) -> Json:
    return {"meta": {"label": label, "description": description, "icon": icon}}


def _role(name: str, label: str, description: str, is_required: bool = True, is_folder: bool = False) -> Json:
    return {
        "name": name,
        "label": label,
        "description": description,
        "arity": "UNARY",
        "required": is_required,
        "acceptsDataset": not is_folder,
        "acceptsManagedFolder": is_folder,
    }


def _macro(permission: str) -> Json:
    return {
        "impersonate": True,
        "permissions": [permission],
        "requiresGlobalAdmin": False,
        "resultType": "HTML",
        "macroRoles": [{"type": "PROJECT_MACROS"}],
    }


_TRAINING_DATA = [
    _role("train", "Training data", "Any dataset. Parquet, CSV or Delta on S3 is the fastest."),
    _role("validation", "Validation data", "Rows to measure the model on. Without it, some are held out.", False),
]
_LISTS = {"paramsPythonSetup": "choices.py"}
_ANY = {"arity": "NARY", "acceptsDataset": True, "acceptsManagedFolder": True}
DESCRIPTORS = {
    "parameter-sets/ray-cluster/parameter-set.json": {
        **_meta("Ray cluster", "How to reach a Ray cluster, and what one job may use there.", "icon-sitemap"),
        # The ceilings would mean nothing if any user could type a preset of their own.
        "defaultDefinableInline": False,
        "defaultDefinableAtProjectLevel": False,
        "pluginParams": [],
        "params": parameters(Cluster),
    },
    "custom-recipes/ray-ml-train/recipe.json": {
        **_meta("Train XGBoost on Ray", "Train a model on a dataset, on a Ray cluster.", "icon-cogs"),
        "kind": "PYTHON",
        "selectableFromDataset": "train",
        "inputRoles": _TRAINING_DATA,
        "outputRoles": [
            _role("model", "Model folder", "Best on S3. Each run adds a model and its report.", is_folder=True),
            _role("metrics", "Metrics by round", "A dataset with a row for each round.", False),
        ],
        **_LISTS,
        "params": [CLUSTER, *parameters(TrainSettings, "train", ("target",))],
    },
    "custom-recipes/ray-ml-score/recipe.json": {
        **_meta("Score on Ray", "Apply a model trained on Ray to a dataset, on the cluster.", "icon-bullseye"),
        "kind": "PYTHON",
        "selectableFromDataset": "data",
        "selectableFromFolder": "model",
        "inputRoles": [
            _role("model", "Model folder", "The train recipe's output.", is_folder=True),
            _role("data", "Data to score", "Any dataset. Parquet, CSV or Delta on S3 is the fastest."),
        ],
        "outputRoles": [_role("scored", "Scored data", "Any dataset. Its rows are replaced, unless it appends.")],
        **_LISTS,
        "params": [CLUSTER, *parameters(ScoreSettings, "data")],
    },
    "custom-recipes/ray-ml-evaluate/recipe.json": {
        **_meta("Evaluate on Ray", "Measure a model on new rows, and see which columns have drifted.", "icon-signal"),
        "kind": "PYTHON",
        "selectableFromDataset": "data",
        "selectableFromFolder": "model",
        "inputRoles": [
            _role("model", "Model folder", "The train recipe's output.", is_folder=True),
            _role("data", "New data", "With the target or without it."),
            _role("reference", "Reference data", "Rows to compare with, in place of the training rows.", False),
        ],
        "outputRoles": [
            _role("evaluation", "Evaluation", "A dataset that gets one row. In append mode, it is a history."),
            _role("report", "Report folder", "It gets the newest report.", False, is_folder=True),
        ],
        **_LISTS,
        "params": [CLUSTER, *parameters(EvaluateSettings, "data")],
    },
    "custom-recipes/ray-ml-forecast/recipe.json": {
        **_meta("Forecast on Ray", "Forecast many time series with one model, on a Ray cluster.", "icon-calendar"),
        "kind": "PYTHON",
        "selectableFromDataset": "history",
        "inputRoles": [
            _role("history", "History", "Any dataset with a row for each series and period."),
            _role("future", "Future", "Series, time, and the columns that are known in advance, such as price.", False),
        ],
        "outputRoles": [
            _role("forecast", "Forecast", "Any dataset. Its rows are replaced, unless it appends."),
            _role("report", "Report folder", "It gets the newest report.", False, is_folder=True),
        ],
        "params": [CLUSTER, *parameters(ForecastSettings, "history", ("target", "time_column"))],
    },
    "custom-recipes/ray-ml-publish/recipe.json": {
        **_meta("Publish a model", "Copy the model in use to a folder of its own, for an API node.", "icon-share"),
        "kind": "PYTHON",
        "selectableFromFolder": "model",
        "inputRoles": [_role("model", "Model folder", "The train recipe's output.", is_folder=True)],
        "outputRoles": [_role("published", "Published folder", "It holds only that model.", is_folder=True)],
        **_LISTS,
        "params": parameters(PublishSettings),
    },
    "custom-recipes/ray-ml-script/recipe.json": {
        **_meta("Run a script on Ray", "Run Python from the project library on a Ray cluster.", "icon-code"),
        "kind": "PYTHON",
        "selectableFromDataset": "inputs",
        "selectableFromFolder": "inputs",
        "inputRoles": [_role("inputs", "Inputs", "Datasets and folders on S3 that the script reads.", False) | _ANY],
        "outputRoles": [
            _role("outputs", "Outputs", "Folders and Parquet datasets on S3. A dataset's rows are replaced.") | _ANY
        ],
        "params": [CLUSTER, *parameters(ScriptSettings, mandatory=("script",))],
    },
    "custom-recipes/ray-ml-ludwig/recipe.json": {
        **_meta(
            "Train Ludwig on Ray",
            "Train a neural network on text, lists or several targets, on a Ray cluster.",
            "icon-random",
        ),
        "kind": "PYTHON",
        "selectableFromDataset": "train",
        "inputRoles": _TRAINING_DATA,
        "outputRoles": [
            _role("model", "Model folder", "Best on S3. Each run adds a model and its metrics.", is_folder=True)
        ],
        **_LISTS,
        "params": [CLUSTER, *parameters(LudwigSettings, "train")],
    },
    "python-runnables/ray-ml-status/runnable.json": {
        **_meta(
            "Ray cluster status",
            "Whether the cluster can take a job, and what became of the jobs on it.",
            "icon-dashboard",
        ),
        **_macro("READ_CONF"),
        "params": [CLUSTER, *parameters(StatusSettings)],
    },
    "python-runnables/ray-ml-stop-job/runnable.json": {
        **_meta("Stop a Ray job", "Stop one of this project's jobs. Training keeps a checkpoint.", "icon-stop"),
        **_macro("WRITE_CONF"),
        "params": [CLUSTER, *parameters(StopSettings, mandatory=("job",))],
    },
    "python-runnables/ray-ml-runs/runnable.json": {
        **_meta("Runs of a model", "Compare a model folder's runs, and put one in use.", "icon-list"),
        **_macro("WRITE_CONF"),
        "macroRoles": [{"type": "PROJECT_MACROS"}, {"type": "MANAGED_FOLDER", "targetParamsKey": "folder"}],
        **_LISTS,
        "params": parameters(RunsSettings, mandatory=("folder",)),
    },
    "python-steps/ray-ml-wait-for-cluster/step.json": {
        **_meta(
            "Wait for Ray cluster", "Wait until the cluster answers and has grown to the size asked for.", "icon-time"
        ),
        "params": [CLUSTER, *parameters(WaitSettings)],
    },
    "python-steps/ray-ml-check-model/step.json": {
        **_meta("Check model", "Fail if the newest run is not good enough; else put it in use.", "icon-check"),
        **_LISTS,
        "params": parameters(CheckSettings, mandatory=("folder",)),
    },
}
