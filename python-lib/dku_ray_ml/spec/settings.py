"""The settings of every job, and those of training and scoring."""

import codecs
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from .fields import Form, Settings

MAIN, COLUMNS, MODEL, VALIDATION, PUBLISHING = "", "Columns", "Model", "Validation", "Publishing"
RESOURCES, RECOVERY, TEXT_FILES = "Advanced: resources", "Advanced: recovery", "CSV files"
_Operating = partial(Form, affects_model=False)

Task = Literal["binary", "multiclass", "regression", "ranking"]
TWO_CLASSES = ("task", ("auto", "binary"))
Features = Annotated[
    list[str], Form(COLUMNS, "Features", "Columns to learn from. Empty: all that are usable.", "COLUMNS")
]
Excluded = Annotated[
    list[str], Form(COLUMNS, "Leave out", "Columns to ignore, such as those not known at prediction time.", "COLUMNS")
]


class RunSettings(Settings):
    """What every job on the cluster has."""

    wait_seconds: Annotated[
        float,
        Field(gt=0),
        _Operating(
            RESOURCES,
            "Wait for resources (s)",
            "How long a busy or growing cluster may take to make room. A script waits for its own tasks without limit.",
        ),
    ] = 600
    timeout_minutes: Annotated[
        float, Field(ge=0), _Operating(RECOVERY, "Time limit (min)", "The job is stopped after this long. 0: no limit.")
    ] = 0
    orphan_seconds: Annotated[
        float,
        Field(ge=2),
        _Operating(
            RECOVERY,
            "Silence limit (s)",
            "The job stops itself after hearing nothing from its submitter for this long.",
        ),
    ] = 300
    renew_seconds: Annotated[
        float,
        Field(ge=1),
        _Operating(RECOVERY, "Renew credentials every (s)", "They are also renewed at once when S3 refuses them."),
    ] = 300

    @property
    def gpus(self) -> int:
        """For each worker."""
        return 0

    @property
    def uses_xgboost_ray(self) -> bool:
        return False

    @property
    def searches(self) -> bool:
        return False


class JobSettings(RunSettings):
    """What the jobs that read a table with our own workers have."""

    workers: Annotated[
        int,
        Field(ge=0, le=2000),
        _Operating(RESOURCES, "Workers", "Processes that share the rows. 0: as many as the data needs."),
    ] = 0
    cpus_per_worker: Annotated[
        int,
        Field(ge=0),
        _Operating(RESOURCES, "CPUs per worker", "Threads of each worker. 0: as many as the data needs."),
    ] = 0
    max_restarts: Annotated[
        int,
        Field(ge=0),
        _Operating(RECOVERY, "Restarts", "How many times lost workers are replaced before the job fails."),
    ] = 3
    stall_seconds: Annotated[
        float,
        Field(ge=3),
        _Operating(
            RECOVERY,
            "Stall limit (s)",
            "A worker that makes no progress for this long is replaced. In training, keep it above a round's time.",
        ),
    ] = 600
    csv_separator: Annotated[
        str,
        Field(pattern=r"^(|tab|\\t|[\t -~])$"),
        Form(TEXT_FILES, "Separator", "One character, or 'tab'. Empty: detect it.", in_dss=False),
    ] = ""
    csv_encoding: Annotated[
        str,
        Form(
            TEXT_FILES,
            "Encoding",
            "Such as cp1251. Empty: detect it, and warn if it is no Unicode.",
            in_dss=False,
        ),
    ] = ""
    csv_missing: Annotated[
        list[str],
        Form(
            TEXT_FILES,
            "Missing values",
            "What stands for no value, besides nothing. Empty: as in training, else NA, NULL and the like.",
            in_dss=False,
        ),
    ] = []
    csv_decimal: Annotated[
        Literal["auto", "point", "comma"],
        Form(TEXT_FILES, "Decimal mark", "Decides whether 1,234 is about one or about a thousand.", in_dss=False),
    ] = "auto"
    csv_date_order: Annotated[
        Literal["auto", "dmy", "mdy"],
        Form(TEXT_FILES, "Date order", "Decides whether 01/02/2024 is in February or January.", in_dss=False),
    ] = "auto"

    @field_validator("csv_encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "a".encode(name or "utf-8")  # base64 and its kin are codecs, but not for text
            return name and codecs.lookup(name).name
        except (LookupError, ValueError) as error:
            raise ValueError("name an encoding such as utf-8, cp1252 or shift_jis") from error

    @property
    def name_columns(self) -> set[str]:
        """The columns whose role is to hold names and not amounts."""
        return set()


class TrainSettings(JobSettings):
    target: Annotated[str, Form(MAIN, "Target", "The column to predict.", "COLUMN")] = ""
    task: Annotated[
        Literal["auto", Task],
        Form(
            MAIN,
            "Prediction type",
            "Automatic: two values are two classes; more are classes if text, a regression if numbers.",
            choices=("Automatic", "Two classes", "Multiclass", "Regression", "Ranking"),
        ),
    ] = "auto"
    group: Annotated[
        str,
        Form(
            MAIN,
            "Query column",
            "For ranking: rows with the same value are ranked against each other.",
            "COLUMN",
            when=("task", ("ranking",)),
        ),
    ] = ""
    features: Features = []
    exclude: Excluded = []
    categorical: Annotated[
        list[str],
        Form(COLUMNS, "Treat as categories", "Columns such as store numbers, whose order means nothing.", "COLUMNS"),
    ] = []
    weight: Annotated[
        str, Form(COLUMNS, "Row weight", "How much each row counts, in training and in the metrics.", "COLUMN")
    ] = ""
    partition_columns: Annotated[
        list[str],
        Form(
            "Advanced: columns",
            "Partition dimensions as features",
            "Dimensions are not in the dataset's schema: type those to learn from.",
            is_flag=False,
        ),
    ] = []
    max_categories: Annotated[
        int,
        Field(ge=2, le=1_000_000),
        Form(
            "Advanced: columns",
            "Categories per column",
            "Rarer ones past this many are pooled. More cost time and memory.",
        ),
    ] = 60_000
    rounds: Annotated[
        int, Field(ge=1, le=100_000), Form(MODEL, "Rounds", "Trees to add. More fit closer and take longer.")
    ] = 100
    max_depth: Annotated[
        int,
        Field(ge=0, le=30),
        Form(MODEL, "Tree depth", "Deeper trees find more interactions and overfit sooner. 0 needs max_leaves."),
    ] = 6
    learning_rate: Annotated[
        float, Field(gt=0), Form(MODEL, "Learning rate", "Lower is more accurate and needs more rounds.")
    ] = 0.1
    loss: Annotated[
        Literal["squared_error", "poisson", "tweedie", "quantile"],
        Form(
            MODEL,
            "Loss",
            "For a regression: what kind of number the target is.",
            choices=("Squared error: any number", "Poisson: counts", "Tweedie: amounts with many zeros", "Quantile"),
            when=("task", ("auto", "regression")),
        ),
    ] = "squared_error"
    quantile: Annotated[
        float,
        Field(gt=0, lt=1),
        Form(MODEL, "Quantile", "0.9 predicts a value that 90% of rows stay under.", when=("loss", ("quantile",))),
    ] = 0.5
    positive_class: Annotated[
        str, Form(MODEL, "Positive class", "For two classes: the one to detect. Empty: the rarer.", when=TWO_CLASSES)
    ] = ""
    threshold: Annotated[
        float | Literal["auto"],
        Form(
            MODEL,
            "Threshold",
            "The positive class is predicted above this probability. 'auto': the best F1 on validation.",
            "STRING",
            when=TWO_CLASSES,
        ),
    ] = 0.5
    xgboost_params: Annotated[
        dict[str, Any],
        Form("Advanced: XGBoost", "XGBoost parameters", 'Such as subsample: 0.8, or monotone_constraints: {"age": 1}.'),
    ] = {}
    seed: Annotated[
        int,
        Field(ge=0, lt=2**31),
        Form("Advanced: XGBoost", "Seed", "Decides the random hold-out and XGBoost's sampling."),
    ] = 0
    validation_fraction: Annotated[
        float,
        Field(ge=0, lt=1),
        Form(
            VALIDATION,
            "Hold-out share",
            "Rows kept aside to measure the model when there is no validation dataset. 0: none.",
        ),
    ] = 0.1
    time_column: Annotated[
        str,
        Form(
            VALIDATION,
            "Hold out the latest by",
            "A date or number column, or a partition dimension: validates on the future.",
            "STRING",
        ),
    ] = ""
    split_by: Annotated[
        str,
        Form(VALIDATION, "Keep together by", "A column such as the customer: each value stays on one side.", "COLUMN"),
    ] = ""
    early_stopping_rounds: Annotated[
        int,
        Field(ge=0),
        Form(VALIDATION, "Early stopping", "Stop after this many rounds with no gain, and keep the best. 0: off."),
    ] = 0
    metrics: Annotated[
        list[str],
        Form(
            VALIDATION,
            "Metrics to follow",
            "Such as auc, f1, mae or ndcg@10, at each round; the last decides. Empty: by prediction type.",
        ),
    ] = []
    refit: Annotated[
        bool, Form(VALIDATION, "Refit on all rows", "Train again with the validation rows too. Takes twice as long.")
    ] = False
    trials: Annotated[
        int,
        Field(ge=1, le=1000),
        Form(
            MODEL,
            "Trials",
            "Above 1, searches the parameters that you left at their defaults. Each costs up to one fit.",
        ),
    ] = 1
    gpus_per_worker: Annotated[
        int, Field(ge=0, le=1), _Operating(RESOURCES, "GPUs per worker", "1 trains on GPUs, with a worker for each.")
    ] = 0
    engine: Annotated[
        Literal["native", "xgboost_ray"],
        Form(
            "Advanced: XGBoost",
            "Engine",
            "xgboost_ray needs several times the memory, and has no trials, GPUs or checkpoints.",
            choices=("Native", "xgboost_ray"),
        ),
    ] = "native"
    promote: Annotated[
        Literal["always", "after_check"],
        _Operating(
            PUBLISHING,
            "Put the model in use",
            "Whether a new model must first pass the scenario step 'Check model'.",
            choices=("Always", "After it passes the check"),
        ),
    ] = "always"
    export_mlflow: Annotated[
        bool,
        _Operating(PUBLISHING, "Export for MLflow", "Also store the run as an MLflow model that takes raw columns."),
    ] = False
    saved_model: Annotated[
        str,
        _Operating(
            PUBLISHING,
            "Saved model",
            "The name of a DSS saved model that gets each run as a version. Empty: none.",
            is_flag=False,
        ),
    ] = ""
    saved_model_code_env: Annotated[
        str,
        _Operating(
            PUBLISHING,
            "Saved model's code env",
            "Needs MLflow 2.18 or a later 2, XGBoost, pyarrow, scikit-learn and statsmodels.",
            "CODE_ENV",
            is_flag=False,
        ),
    ] = ""
    checkpoint_seconds: Annotated[
        float,
        Field(ge=0),
        _Operating(
            RECOVERY,
            "Checkpoint every (s)",
            "How often progress is saved to the folder. 0: only when the job is stopped.",
        ),
    ] = 60
    resume: Annotated[
        bool,
        _Operating(
            RECOVERY, "Resume", "Go on from the checkpoint of an unfinished run with the same settings and files."
        ),
    ] = True

    @field_validator("positive_class", mode="before")
    @classmethod
    def _class_as_text(cls, value: object) -> object:
        return str(value).lower() if isinstance(value, bool) else value

    @field_validator("metrics")
    @classmethod
    def _one_name_each(cls, names: list[str]) -> list[str]:
        return [name for text in names for name in text.replace(",", " ").split()]

    @field_validator("threshold", mode="before")
    @classmethod
    def _probability(cls, value: Any) -> object:
        if str(value).strip().lower() == "auto":
            return "auto"
        try:
            if 0 < float(value) < 1:
                return float(value)
        except (TypeError, ValueError):
            pass
        raise ValueError("give a probability between 0 and 1, or 'auto'")

    @property
    def name_columns(self) -> set[str]:
        objective = str(self.xgboost_params.get("objective", "")).strip()
        has_classes = self.task in ("binary", "multiclass") or objective.startswith(("binary", "multi"))
        return {*self.categorical, self.group, self.split_by, self.target if has_classes else ""} - {""}

    @property
    def gpus(self) -> int:
        """XGBoost's own ways of asking for a GPU, old and new, count too."""
        spelled = (str(self.xgboost_params.get(name, "")).strip() for name in ("tree_method", "device"))
        return self.gpus_per_worker or int(any(value.startswith(("gpu", "cuda")) for value in spelled))

    @property
    def uses_xgboost_ray(self) -> bool:
        return self.engine == "xgboost_ray"

    @property
    def searches(self) -> bool:
        return self.trials > 1

    def conflicts(self) -> list[str]:
        name = self.title
        roles = (self.weight, self.group, self.time_column, self.split_by)
        unserved = {
            "trials": self.trials > 1,
            "gpus_per_worker": self.gpus,
            "checkpoint_seconds": self.checkpoint_seconds not in (0, 60),
        }
        rules = [
            *(
                (
                    self.engine == "xgboost_ray" and is_set,
                    f"The xgboost_ray engine cannot honour {name(setting)}. Clear it, or use the native engine.",
                )
                for setting, is_set in unserved.items()
            ),
            (
                self.saved_model and not self.saved_model_code_env,
                f"A saved model needs {name('saved_model_code_env')}. Choose one that has MLflow 2.18 or a later 2.",
            ),
            (
                self.saved_model and self.task == "ranking",
                f"DSS has no saved model for ranking. Clear {name('saved_model')}.",
            ),
            (not self.target, f"{name('target')} is empty. Choose the column to predict."),
            (
                self.task == "ranking" and not self.group,
                f"Ranking needs {name('group')}. Choose the column that names the query.",
            ),
            (
                self.task != "ranking" and self.group,
                f"{name('group')} is for ranking. Set {name('task')} to ranking, or use {name('split_by')}.",
            ),
            (
                self.task == "ranking" and self.weight,
                f"XGBoost cannot weigh single rows in ranking. Clear {name('weight')}.",
            ),
            (
                self.time_column and self.split_by,
                f"{name('time_column')} and {name('split_by')} each decide the hold-out. Clear one.",
            ),
            (
                self.target and self.target in roles,
                f"The target '{self.target}' cannot also be the weight, query, time or split column. Choose another.",
            ),
            (
                self.target in self.features,
                f"The target '{self.target}' cannot be a feature. Remove it from {name('features')}.",
            ),
            (
                self.weight in self.features or self.group in self.features,
                f"The weight or query column cannot be a feature. Remove it from {name('features')}.",
            ),
            (
                self.quantile != 0.5 and self.loss != "quantile",
                f"{name('quantile')} has no effect unless {name('loss')} is quantile. Set that, or clear it.",
            ),
        ]
        return [message for broken, message in rules if broken]

    def validation_conflicts(self, has_validation_set: bool) -> list[str]:
        """The settings that cannot be honoured with, or without, validation rows."""
        splitting = [name for name in ("time_column", "split_by") if getattr(self, name)]
        if has_validation_set:
            return [
                f"{self.title(name)} chooses a hold-out, but there is a validation dataset. Remove one of them."
                for name in splitting
            ]
        if self.validation_fraction:
            return []
        return [
            f"{self.title(name)} needs validation rows. Give a validation dataset, or raise "
            f"{self.title('validation_fraction')}."
            for name in splitting + self.needing_validation()
        ]

    def needing_validation(self) -> list[str]:
        """The settings in use whose result is decided on validation rows."""
        used = {
            "early_stopping_rounds": self.early_stopping_rounds > 0,
            "threshold": self.threshold == "auto",
            "promote": self.promote == "after_check",
            "refit": self.refit,
            "trials": self.trials > 1,
        }
        return [name for name, is_used in used.items() if is_used]


class ScoreSettings(JobSettings):
    run: Annotated[str, Form(MAIN, "Run", "The id of the run to apply. Empty: the model in use.")] = ""
    columns: Annotated[
        list[str], Form(MAIN, "Columns to keep", "Input columns to copy beside the predictions. Empty: all.", "COLUMNS")
    ] = []
    threshold: Annotated[
        float,
        Field(ge=0, lt=1),
        Form(
            MAIN,
            "Threshold",
            "For two classes: the positive one is predicted above this probability. 0: the run's own.",
        ),
    ] = 0
    explain: Annotated[
        int,
        Field(ge=0, le=1000),
        Form(MAIN, "Explanations per row", "Adds each row's largest SHAP contributions. Much slower. 0: none."),
    ] = 0
