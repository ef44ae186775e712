"""The settings of every job, and those of training and scoring."""

import codecs
from contextlib import suppress
from typing import Any, Literal

from pydantic import field_validator, model_validator

from .efforts import EFFORTS, Effort
from .fields import Settings, section

MAIN, HOLD_OUT = section(""), section("Which rows measure the model?")
MANUAL = section("Must the rounds, depth or rate be changed?", switch="show_manual", open_for=("effort", "manual"))
PREDICTION = section("What kind of prediction is it?", switch="show_prediction")
COLUMNS = section("How are the columns used?", switch="show_columns")
FITTING = section("How is the model fitted?", switch="show_fitting")
METRICS = section("What else is measured?", switch="show_metrics")
PUBLISHING = section("What happens to the finished model?", switch="show_publishing")
RESOURCES = section("How much of the cluster is used?", switch="show_resources", comes_last=True)
RECOVERY = section("What if the job fails or stalls?", switch="show_recovery", comes_last=True)
TABLE = section("Which version of a Delta or Iceberg table?", switch="show_table", comes_last=True)
TEXT_FILES = section("How are CSV files read?", comes_last=True, in_dss=False)

Task = Literal["binary", "multiclass", "regression", "ranking"]
TWO_CLASSES = ("task", ("auto", "binary"))


class RunSettings(Settings):
    """What every job on the cluster has."""

    wait_seconds: float = RESOURCES(
        "Wait for resources (s)",
        "How long a busy or growing cluster may take to make room. A script waits for its own tasks without limit.",
        600,
        gt=0,
        affects_model=False,
    )
    timeout_minutes: float = RECOVERY(
        "Time limit (min)", "The job is stopped after this long. 0: no limit.", 0, ge=0, affects_model=False
    )
    orphan_seconds: float = RECOVERY(
        "Silence limit (s)",
        "The job stops itself after hearing nothing from its submitter for this long.",
        300,
        ge=2,
        affects_model=False,
    )
    renew_seconds: float = RECOVERY(
        "Renew credentials every (s)",
        "How often S3 credentials are renewed. If S3 refuses them, they are renewed at once.",
        300,
        ge=1,
        affects_model=False,
    )

    @property
    def gpus(self) -> int:
        """For each worker."""
        return 0

    @property
    def uses_xgboost_ray(self) -> bool:
        return False


class JobSettings(RunSettings):
    """What the jobs that read a table with our own workers have."""

    workers: int = RESOURCES(
        "Workers", "Processes that share the rows. 0: as many as the data needs.", 0, ge=0, le=2000, affects_model=False
    )
    cpus_per_worker: int = RESOURCES(
        "CPUs per worker", "Threads of each worker. 0: as many as the data needs.", 0, ge=0, affects_model=False
    )
    max_restarts: int = RECOVERY(
        "Restarts",
        "How many times in a row lost workers are replaced, with no round gained, before the job fails.",
        3,
        ge=0,
        affects_model=False,
    )
    stall_seconds: float = RECOVERY(
        "Stall limit (s)",
        "A worker that makes no progress for this long is replaced. In training, keep it above a round's time.",
        600,
        ge=3,
        affects_model=False,
    )
    table_version: str = TABLE(
        "Table version",
        "A Delta table's version, or an Iceberg snapshot's id. Empty: the current one, as other inputs have.",
        "",
        pattern=r"^(-?\d{1,19})?$",
    )
    csv_separator: str = TEXT_FILES(
        "Separator", "One character, or 'tab'. Empty: detect it.", "", pattern=r"^(|tab|\\t|[\t -~])$"
    )
    csv_encoding: str = TEXT_FILES("Encoding", "Such as cp1251. Empty: detect it, and warn if it is no Unicode.", "")
    csv_missing: list[str] = TEXT_FILES(
        "Missing values",
        "What stands for no value, besides nothing. Empty: as in training, else NA, NULL and the like.",
        [],
    )
    csv_decimal: Literal["auto", "point", "comma"] = TEXT_FILES(
        "Decimal mark", "Decides whether 1,234 is about one or about a thousand.", "auto"
    )
    csv_date_order: Literal["auto", "dmy", "mdy"] = TEXT_FILES(
        "Date order", "Decides whether 01/02/2024 is in February or January.", "auto"
    )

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
    target: str = MAIN("Target", "The column to predict.", "", widget="COLUMN")
    effort: Literal["quick", "standard", "best", "manual"] = MAIN(
        "Effort",
        "All but Manual choose the rounds, depth and rate. Standard and Best also search for features.",
        "standard",
        choices=(
            "Quick: a fair model, soonest",
            "Standard: a very good model",
            "Best: the best model that the time allows",
            "Manual: your rounds, depth and rate",
        ),
    )
    exclude: list[str] = MAIN(
        "Leave out", "Columns to ignore, such as those not known at prediction time.", [], widget="COLUMNS"
    )

    rounds: int = MANUAL("Rounds", "Trees to add. More fit closer and take longer.", 100, ge=1, le=100_000)
    max_depth: int = MANUAL(
        "Tree depth", "Deeper trees find more interactions and overfit sooner. 0 needs max_leaves.", 6, ge=0, le=30
    )
    learning_rate: float = MANUAL("Learning rate", "Lower is more accurate and needs more rounds.", 0.1, gt=0)

    split: Literal["auto", "random"] = HOLD_OUT(
        "Hold-out",
        "Automatic finds an event date, and a column such as the customer. Copies of a row always stay together.",
        "auto",
        choices=("Automatic: the latest rows, or whole groups", "Random"),
    )
    time_column: str = HOLD_OUT(
        "Hold out the latest by",
        "A date or number column, or a partition dimension: validates on the future.",
        "",
        is_picked=True,
    )
    split_by: str = HOLD_OUT(
        "Keep together by", "A column such as the customer: each value stays on one side.", "", widget="COLUMN"
    )
    validation_fraction: float = HOLD_OUT(
        "Hold-out share",
        "Rows kept aside to measure the model when there is no validation dataset. 0: none.",
        0.1,
        ge=0,
        lt=1,
    )

    task: Literal["auto", Task] = PREDICTION(
        "Prediction type",
        "Automatic: two values are two classes; more are classes if text, a regression if numbers.",
        "auto",
        choices=("Automatic", "Two classes", "Multiclass", "Regression", "Ranking"),
    )
    group: str = PREDICTION(
        "Query column",
        "For ranking: rows with the same value are ranked against each other.",
        "",
        widget="COLUMN",
        when=("task", ("ranking",)),
    )
    positive_class: str = PREDICTION(
        "Positive class",
        "For two classes: the one to detect. Empty: that of the model in use; else 1, true or yes; else the rarer.",
        "",
        when=TWO_CLASSES,
    )
    threshold: float | Literal["auto", "cost"] | None = PREDICTION(
        "Threshold",
        "The positive class is predicted above this probability. 'auto': the best F1. 'cost': the least cost. "
        "Empty: 0.5, or the best F1 if 0.5 would miss over 80% of that class.",
        None,
        widget="STRING",
        when=TWO_CLASSES,
    )
    cost_false_positive: float = PREDICTION(
        "Cost of a false alarm", "For the threshold 'cost': of flagging a negative row.", 0, when=TWO_CLASSES, ge=0
    )
    cost_false_negative: float = PREDICTION(
        "Cost of a miss", "For the threshold 'cost': of not flagging a positive row.", 0, when=TWO_CLASSES, ge=0
    )
    calibrate: bool = PREDICTION(
        "Calibrate",
        "For classes: makes a probability of 0.8 come true 80% of the time. Takes up to five more fits.",
        False,
        when=("task", ("auto", "binary", "multiclass")),
    )
    loss: Literal["squared_error", "poisson", "tweedie", "quantile"] = PREDICTION(
        "Loss",
        "For a regression: what kind of number the target is.",
        "squared_error",
        choices=("Squared error: any number", "Poisson: counts", "Tweedie: amounts with many zeros", "Quantile"),
        when=("task", ("auto", "regression")),
    )
    quantile: float = PREDICTION(
        "Quantile", "0.9 predicts a value that 90% of rows stay under.", 0.5, when=("loss", ("quantile",)), gt=0, lt=1
    )
    exposure: str = PREDICTION(
        "Exposure",
        "For the Poisson and Tweedie losses: a column, such as years insured, that multiplies the prediction.",
        "",
        widget="COLUMN",
    )
    coverage: float = PREDICTION(
        "Coverage",
        "For a regression: 0.9 adds a low and a high prediction that hold 90% of new rows. Takes up to five more fits.",
        0,
        when=("task", ("auto", "regression")),
        ge=0,
        lt=1,
    )

    features: list[str] = COLUMNS(
        "Features", "Columns to learn from. Empty: all that are usable.", [], widget="COLUMNS"
    )
    categorical: list[str] = COLUMNS(
        "Treat as categories", "Columns such as store numbers, whose order means nothing.", [], widget="COLUMNS"
    )
    text: list[str] = COLUMNS(
        "Free text",
        "Columns of sentences, read by their words. Standard and Best also find them.",
        [],
        widget="COLUMNS",
    )
    weight: str = COLUMNS(
        "Row weight", "How much each row counts, in training and in the metrics.", "", widget="COLUMN"
    )
    partition_columns: list[str] = COLUMNS(
        "Partition dimensions as features",
        "Those to learn from. They are not in the dataset's schema.",
        [],
        is_picked=True,
        is_flag=False,
    )
    max_categories: int = COLUMNS(
        "Categories per column",
        "Rarer ones past this many are pooled. More cost time and memory.",
        60_000,
        ge=2,
        le=1_000_000,
    )

    budget_minutes: float = FITTING(
        "Time budget (min)",
        "When it nears, the search ends and the best model so far is stored. 0: none, or 10 for Best.",
        0,
        ge=0,
        affects_model=False,
    )
    refit: bool | None = FITTING(
        "Refit on all rows",
        "Fits the model again with the validation rows too. Unset: after a hold-out by time, or on a small table.",
        None,
        choices=("Automatic", "Yes", "No"),
    )
    early_stopping_rounds: int = FITTING(
        "Early stopping", "Stop after this many rounds with no gain, and keep the best. 0: off.", 0, ge=0
    )
    trials: int = FITTING(
        "Trials",
        "Above 1, tries that many sets of the parameters that you left at their defaults, on a sample.",
        1,
        ge=1,
        le=1000,
    )
    xgboost_params: dict[str, Any] = FITTING(
        "XGBoost parameters", 'Such as subsample: 0.8, or monotone_constraints: {"age": 1}.', {}
    )
    seed: int = FITTING("Seed", "Decides the random hold-out and XGBoost's sampling.", 0, ge=0, lt=2**31)
    engine: Literal["native", "xgboost_ray"] = FITTING(
        "Engine",
        "xgboost_ray needs several times the memory, and has no trials, GPUs or checkpoints.",
        "native",
        choices=("Native", "xgboost_ray"),
    )

    metrics: list[str] = METRICS(
        "Metrics to follow",
        "Such as auc, f1, mae or ndcg@10, at each round; the last in the list decides. Empty: by prediction type.",
        [],
        is_picked=True,
    )
    segments: list[str] = METRICS(
        "Segments",
        "Columns to break the metrics down by. They need not be features.",
        [],
        widget="COLUMNS",
        max_length=20,
    )
    folds: int = METRICS(
        "Folds",
        "Cross-validates on the training rows; with a time column, backtests. Each is one more training. 0: off.",
        0,
        ge=0,
        le=50,
    )

    promote: Literal["auto", "always", "unless_worse", "after_check"] = PUBLISHING(
        "Put the model in use",
        "Automatic: unless it is clearly worse than a model in use that has the same target and settings.",
        "auto",
        choices=("Automatic", "Always", "Unless it is clearly worse", "After it passes the check"),
        affects_model=False,
    )
    keep_runs: int = PUBLISHING(
        "Runs to keep",
        "Deletes all but so many of the newest, the one in use and the one in use before it. 0: keep all.",
        0,
        ge=0,
        affects_model=False,
    )
    export_mlflow: bool = PUBLISHING(
        "Export for MLflow", "Also store the run as an MLflow model that takes raw columns.", False, affects_model=False
    )
    insight: bool = PUBLISHING(
        "Report as an insight",
        "Also publish the report for dashboards. Each run replaces the last one's.",
        False,
        is_flag=False,
        affects_model=False,
    )
    saved_model: str = PUBLISHING(
        "Saved model",
        "The name of a DSS saved model that gets each run as a version. Empty: none.",
        "",
        is_flag=False,
        affects_model=False,
    )
    saved_model_code_env: str = PUBLISHING(
        "Saved model's code env",
        "Needs MLflow 2.18 or a later 2, XGBoost, pyarrow, scikit-learn and statsmodels.",
        "",
        widget="CODE_ENV",
        is_flag=False,
        affects_model=False,
    )

    gpus_per_worker: int = RESOURCES(
        "GPUs per worker", "1 trains on GPUs, with a worker for each.", 0, ge=0, le=1, affects_model=False
    )

    checkpoint_seconds: float = RECOVERY(
        "Checkpoint every (s)",
        "How often progress is saved to the folder. 0: only when the job is stopped.",
        60,
        ge=0,
        affects_model=False,
    )
    resume: bool = RECOVERY(
        "Resume",
        "Go on from the checkpoint of an unfinished run with the same settings and files.",
        True,
        affects_model=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _with_effort(cls, given: Any) -> Any:
        """The xgboost_ray engine can only do `manual`."""
        is_xgboost_ray = isinstance(given, dict) and given.get("engine") == "xgboost_ray"
        return {"effort": "manual", **given} if is_xgboost_ray else given

    @field_validator("positive_class", mode="before")
    @classmethod
    def _class_as_text(cls, value: object) -> object:
        return str(value).lower() if isinstance(value, bool) else value

    @field_validator("refit", mode="before")
    @classmethod
    def _auto_is_unset(cls, value: object) -> object:
        return None if value == "auto" else value

    @field_validator("metrics")
    @classmethod
    def _one_name_each(cls, names: list[str]) -> list[str]:
        return [name for text in names for name in text.replace(",", " ").split()]

    @field_validator("threshold", mode="before")
    @classmethod
    def _probability(cls, value: Any) -> object:
        if value is None:
            return None
        if (word := str(value).strip().lower()) in ("auto", "cost"):
            return word
        try:
            if 0 < float(value) < 1:
                return float(value)
        except (TypeError, ValueError):
            pass
        raise ValueError("give a probability between 0 and 1, 'auto' or 'cost'")

    @property
    def name_columns(self) -> set[str]:
        objective = str(self.xgboost_params.get("objective", "")).strip()
        has_classes = self.task in ("binary", "multiclass") or objective.startswith(("binary", "multi"))
        return {*self.read_as_text, self.group, self.split_by, self.target if has_classes else ""} - {""}

    @property
    def read_as_text(self) -> list[str]:
        return [*self.categorical, *self.text]

    @property
    def effort_needs(self) -> Effort:
        return EFFORTS[self.effort]

    @property
    def has_given_rounds(self) -> bool:
        return "rounds" in self.model_fields_set or not self.effort_needs.chooses_rounds

    @property
    def gpus(self) -> int:
        """XGBoost's own way of asking for a GPU counts too."""
        device = str(self.xgboost_params.get("device", "")).strip()
        return self.gpus_per_worker or int(device.startswith(("gpu", "cuda")))

    @property
    def uses_xgboost_ray(self) -> bool:
        return self.engine == "xgboost_ray"

    @property
    def moves_threshold(self) -> bool:
        """A threshold other than 0.5 is asked for."""
        return self.threshold not in (None, 0.5)

    @property
    def needs_inner_folds(self) -> bool:
        """Something is learned from how the model errs on rows that it did not train on."""
        return bool(self.calibrate or self.coverage or self.threshold == "cost")

    @property
    def variance_power(self) -> float:
        """Of the Poisson or the Tweedie loss; 0 for any other."""
        given = {name.strip(): str(value).strip() for name, value in self.xgboost_params.items()}
        if self.loss == "tweedie" or given.get("objective") == "reg:tweedie":
            with suppress(ValueError):  # which the check of the parameters names
                return float(given.get("tweedie_variance_power", 1.5))
            return 1.5
        return float(self.loss == "poisson" or given.get("objective") == "count:poisson")

    def conflicts(self) -> list[str]:
        name = self.title
        roles = (self.weight, self.group, self.time_column, self.split_by, self.exposure)
        costs = f"{name('cost_false_positive')} and {name('cost_false_negative')}"
        unserved = {
            "effort": self.effort != "manual",
            "text": self.text,
            "trials": self.trials > 1,
            "threshold": self.threshold == "cost",
            **{setting: getattr(self, setting) for setting in ("folds", "calibrate", "coverage", "exposure")},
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
                self.target and self.target in roles,
                f"The target '{self.target}' cannot also be the weight, exposure, query, time or split column. Choose "
                "another.",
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
                set(self.text) & {*self.categorical, self.target, self.time_column},
                f"A column in {name('text')} is also the target, the time or in {name('categorical')}. Remove it from "
                "one.",
            ),
            (
                self.quantile != 0.5 and self.loss != "quantile",
                f"{name('quantile')} has no effect unless {name('loss')} is quantile. Set that, or clear it.",
            ),
            (self.folds == 1, f"{name('folds')} is 1, which leaves no rows to train on. Give 2 or more, or 0."),
            (
                self.threshold == "cost" and not (self.cost_false_positive and self.cost_false_negative),
                f"{name('threshold')} is cost, which needs both {costs}. Give each a value above 0.",
            ),
            (
                self.threshold != "cost" and (self.cost_false_positive or self.cost_false_negative),
                f"{costs} have no effect unless {name('threshold')} is cost. Set that, or clear them.",
            ),
            (
                self.coverage and (self.calibrate or self.moves_threshold),
                f"{name('coverage')} is for a regression, and {name('calibrate' if self.calibrate else 'threshold')} "
                "for classes. Clear one.",
            ),
            (
                self.exposure and not self.variance_power,
                f"{name('exposure')} needs {name('loss')} set to poisson or tweedie. Set that, or clear it.",
            ),
            (
                self.exposure and self.exposure in (*self.features, *self.read_as_text),
                f"{name('exposure')} names '{self.exposure}', which multiplies the prediction and cannot be a feature "
                "too. Remove it from the features, or copy the column.",
            ),
        ]
        return [message for broken, message in rules if broken]

    def validation_conflicts(self, has_validation_set: bool) -> list[str]:
        """The settings that need validation rows, if there will be none."""
        if has_validation_set or self.validation_fraction:
            return []
        return [
            f"{self.title(name)} needs validation rows. Give a validation dataset, or raise "
            f"{self.title('validation_fraction')}."
            for name in self.needing_validation()
        ]

    def needing_validation(self) -> list[str]:
        """The settings in use that need a hold-out. Folds can stand in for one, except to refit on."""
        used = {
            "promote": self.promote in ("unless_worse", "after_check") and not self.folds,
            "segments": self.segments and not self.folds,
            "refit": self.refit,
        }
        return [name for name, is_used in used.items() if is_used]


class ScoreSettings(JobSettings):
    run: str = MAIN("Run", "The id of the run to apply. Empty: the model in use.", "", is_picked=True)
    columns: list[str] = MAIN(
        "Columns to keep", "Input columns to copy beside the predictions. Empty: all.", [], widget="COLUMNS"
    )
    threshold: float = MAIN(
        "Threshold",
        "For two classes: the positive one is predicted above this probability. 0: the run's own.",
        0,
        ge=0,
        lt=1,
    )
    allow_changed: list[str] = MAIN(
        "Columns that may have changed",
        "Scored even if they look broken against training, as with another unit, no values or new codes.",
        [],
        widget="COLUMNS",
    )
    explain: int = MAIN(
        "Explanations per row",
        "For XGBoost: how many reasons each prediction gets. Much slower. 0: none.",
        0,
        ge=0,
        le=1000,
    )


class EvaluateSettings(JobSettings):
    run: str = MAIN("Run", "The id of the run to evaluate. Empty: the model in use.", "", is_picked=True)
    segments: list[str] = MAIN(
        "Segments", "Columns to break the metrics down by. Empty: the run's own.", [], widget="COLUMNS", max_length=20
    )
    fail_on: Literal["never", "drift", "degraded", "either"] = MAIN(
        "Fail on",
        "For a scenario: fail, after writing the results, if a column or the prediction has drifted, or a metric is "
        "clearly worse than at training.",
        "never",
        choices=("Never", "Drift", "A degraded metric", "Either"),
    )
    evaluation_store: str = MAIN(
        "Model Evaluation Store", "The id of a store that gets the metrics too. Empty: none.", "", is_flag=False
    )
