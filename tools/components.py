"""The descriptor of each DSS component."""

from dku_ray_ml.spec.cluster import Cluster
from dku_ray_ml.spec.settings import TrainSettings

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


DESCRIPTORS = {
    "parameter-sets/ray-cluster/parameter-set.json": {
        **_meta("Ray cluster", "How to reach a Ray cluster, and what one job may use there.", "icon-sitemap"),
        # The ceilings would mean nothing if any user could type a preset of their own.
        "defaultDefinableInline": False,
        "defaultDefinableAtProjectLevel": False,
        "pluginParams": [],
        "params": parameters(Cluster, mandatory=("address",)),
    },
    "custom-recipes/ray-ml-train/recipe.json": {
        **_meta(
            "Train XGBoost on Ray", "Train a model on a Parquet or CSV dataset in S3, on a Ray cluster.", "icon-cogs"
        ),
        "kind": "PYTHON",
        "selectableFromDataset": "train",
        "inputRoles": [
            _role("train", "Training data", "A Parquet or CSV dataset on S3."),
            _role(
                "validation", "Validation data", "Rows to measure the model on. Without it, some are held out.", False
            ),
        ],
        "outputRoles": [
            _role("model", "Model folder", "A folder on S3. Each run adds a model and its report.", is_folder=True),
            _role("metrics", "Metrics by round", "A dataset with a row for each round.", False),
        ],
        "params": [CLUSTER, *parameters(TrainSettings, "train", ("target",))],
    },
}
