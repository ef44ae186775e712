"""From settings to XGBoost's parameters. One that would be ignored or misread is an error."""

import ast
import json
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..errors import Problems, SettingsError, suggest
from ..features.interactions import with_calendar_apart
from ..metrics.records import Parameters
from ..predict.encoding import Encoding
from ..predict.transforms.number import Number
from ..spec.settings import TrainSettings
from ..workers.calls import plain_message
from .target_scale import in_boosters_unit

_OBJECTIVES = {
    "binary": ["binary:logistic"],
    "multiclass": ["multi:softprob", "multi:softmax"],
    "regression": [
        "reg:squarederror",
        "count:poisson",
        "reg:tweedie",
        "reg:quantileerror",
        "reg:absoluteerror",
        "reg:pseudohubererror",
        "reg:squaredlogerror",
        "reg:gamma",
        "reg:logistic",
    ],
    "ranking": ["rank:ndcg", "rank:map", "rank:pairwise"],
}
_TASKS = {objective: task for task, objectives in _OBJECTIVES.items() for objective in objectives}
_LOSSES = {"poisson": "count:poisson", "tweedie": "reg:tweedie", "quantile": "reg:quantileerror"}
_ALIASES = {
    "eta": "learning_rate",
    "random_state": "seed",
    "reg_lambda": "lambda",
    "reg_alpha": "alpha",
    "min_split_loss": "gamma",
    "quantile_alpha": "quantile",
}
_SETTINGS_TOO = ("learning_rate", "max_depth", "seed", "quantile")
_ONLY_FOR = {
    "scale_pos_weight": "binary:",
    "tweedie_variance_power": "reg:tweedie",
    "huber_slope": "reg:pseudohubererror",
    "ndcg_exp_gain": "rank:ndcg",
    **{
        f"lambdarank_{name}": "rank:"
        for name in ("pair_method", "num_pair_per_sample", "normalization", "score_normalization")
    },
}
_KNOWN = (
    *"objective base_score boost_from_average booster tree_method device verbosity gamma lambda alpha max_bin".split(),
    *"min_child_weight max_delta_step grow_policy max_leaves num_parallel_tree max_cached_hist_node".split(),
    *"subsample sampling_method colsample_bytree colsample_bylevel colsample_bynode sparse_threshold".split(),
    *"monotone_constraints interaction_constraints max_cat_to_onehot max_cat_threshold".split(),
    *_ONLY_FOR,
)
_REPLACED = {
    "n_estimators": "rounds",
    "num_boost_round": "rounds",
    "num_round": "rounds",
    "nthread": "cpus_per_worker",
    "n_jobs": "cpus_per_worker",
    "eval_metric": "metrics",
    "early_stopping_rounds": "early_stopping_rounds",
    "num_class": "task",
    "enable_categorical": "categorical",
}
_BY_COLUMN = ("monotone_constraints", "interaction_constraints")


def user_parameters(settings: TrainSettings) -> dict[str, Any]:
    """`xgboost_params` and the settings that XGBoost takes, under one name each."""
    problems, title = Problems(), settings.title("xgboost_params")
    chosen: dict[str, Any] = {}
    for given, raw in settings.xgboost_params.items():
        name, value = _ALIASES.get(given.strip(), given.strip()), _decoded(raw)
        if name in _REPLACED:
            problems.add(SettingsError(f"{title} cannot set '{name}'. Use {settings.title(_REPLACED[name])}."))
        elif name not in (*_KNOWN, *_SETTINGS_TOO):
            problems.add(
                SettingsError(
                    f"{title} has '{given}', which is not a parameter that can be set. "
                    f"{suggest(name, [*_KNOWN, *_SETTINGS_TOO, *_ALIASES])}"
                )
            )
        elif name in chosen or (
            name in _SETTINGS_TOO and name in settings.model_fields_set and getattr(settings, name) != value
        ):
            problems.add(SettingsError(f"'{name}' is given twice, once as '{given}' in {title}. Keep one."))
        elif name not in _BY_COLUMN and not isinstance(value, (str, int, float)):
            problems.add(SettingsError(f"'{given}' in {title} takes a single value. Give one."))
        else:
            chosen[name] = value
    allowed = {
        "booster": ["gbtree"],
        "tree_method": ["hist", "auto"],
        "device": ["cuda", "gpu", "cuda:0"] if settings.gpus else ["cpu"],
        "objective": list(_TASKS),
    }
    for name, values in allowed.items():
        if chosen.get(name, values[0]) not in values:
            problems.add(
                SettingsError(
                    f"{name}={chosen.pop(name)} in {title} cannot be trained here. Use {' or '.join(values)}."
                )
            )
    if not isinstance(chosen.get("max_bin", 256), int) or not 4 <= chosen.get("max_bin", 256) <= 65_536:
        problems.add(SettingsError(f"max_bin in {title} is out of range. Give a whole number from 4 to 65536."))
    if settings.loss in _LOSSES and chosen.setdefault("objective", _LOSSES[settings.loss]) != _LOSSES[settings.loss]:
        problems.add(SettingsError(f"{settings.title('loss')} and the objective in {title} disagree. Keep one."))
    if "objective" in chosen and settings.task not in ("auto", _TASKS[chosen["objective"]]):
        problems.add(
            SettingsError(
                f"The loss {chosen['objective']} is not for {settings.task}. Change it, or {settings.title('task')}."
            )
        )
    elif _TASKS.get(chosen.get("objective", "")) == "ranking" and not settings.group:
        problems.add(
            SettingsError(
                f"{chosen['objective']} needs {settings.title('task')} set to ranking, and {settings.title('group')}."
            )
        )
    if "quantile" in chosen and chosen.get("objective") != "reg:quantileerror":
        problems.add(SettingsError(f"quantile_alpha in {title} needs {settings.title('loss')} set to quantile."))
    problems.raise_any()
    chosen.pop("device", None)
    return {name: getattr(settings, name) for name in _SETTINGS_TOO} | chosen


def fixed_by_user(settings: TrainSettings) -> set[str]:
    """The settings and parameters that nothing automatic may change."""
    return {_ALIASES.get(name.strip(), name.strip()) for name in settings.xgboost_params} | settings.model_fields_set


def requested_objective(settings: TrainSettings) -> str:
    """For a regression."""
    return str(user_parameters(settings).get("objective", _OBJECTIVES["regression"][0]))


def requested_task(settings: TrainSettings) -> str:
    """The task that the settings name or imply, or "auto"."""
    return _TASKS.get(user_parameters(settings).get("objective", ""), settings.task)


def constrained_columns(settings: TrainSettings) -> list[str]:
    """The columns that constraints name."""
    chosen, title = user_parameters(settings), settings.title("xgboost_params")
    signs, groups = chosen.get("monotone_constraints", {}), chosen.get("interaction_constraints", [])
    if not isinstance(signs, dict) or any(sign not in (-1, 0, 1) for sign in signs.values()):
        raise SettingsError(
            f'monotone_constraints in {title} must give 1 or -1 by column name. Write it as {{"age": 1}}.'
        )
    if not isinstance(groups, (list, tuple)) or not all(
        isinstance(g, (list, tuple)) and all(isinstance(n, str) for n in g) for g in groups
    ):
        raise SettingsError(
            f'interaction_constraints in {title} must group column names. Write it as [["age", "city"], ["price"]].'
        )
    return [*signs, *(name for group in groups for name in group)]


def monotone_columns(settings: TrainSettings) -> list[str]:
    return [name for name, sign in user_parameters(settings).get("monotone_constraints", {}).items() if sign]


def check_constraints(settings: TrainSettings, features: Collection[str]) -> None:
    for name in constrained_columns(settings):
        if name not in features:
            raise SettingsError(f"A constraint names '{name}', which is not a feature. {suggest(name, features)}")


def booster_parameters(settings: TrainSettings, encoding: Encoding) -> Parameters:
    """What every worker's booster is given. A constraint on a column that a fold has no values of is passed over."""
    task, owners = encoding.target.task, encoding.owners
    chosen = _for_task(user_parameters(settings), task, len(encoding.target.classes))
    _check_effect(chosen)
    chosen = in_boosters_unit(chosen, encoding.target)
    if settings.gpus:
        chosen["device"] = "cuda"
    # A split sends at most 64 categories one way by default, which barely starts on tens of thousands.
    if (per_split := encoding.most_codes // 50) > 64:
        chosen.setdefault("max_cat_threshold", per_split)
    if signs := chosen.pop("monotone_constraints", None):
        for column in encoding.inputs:
            if signs.get(column.name) and (not isinstance(column, Number) or task == "multiclass"):
                raise SettingsError(
                    f"'{column.name}' cannot be monotone: that needs a numeric column, and a target with an order. "
                    "Remove the constraint."
                )
        chosen["monotone_constraints"] = f"({','.join(str(int(signs.get(name, 0))) for name in owners)})"
    named = chosen.pop("interaction_constraints", None) or []
    groups = [[i for i, name in enumerate(owners) if name in group] for group in named]
    groups = [group for group in groups if group]
    if groups := with_calendar_apart(encoding, groups):
        chosen["interaction_constraints"] = json.dumps(groups)
    return chosen


def parameters_with(settings: TrainSettings, encoding: Encoding, chosen: Parameters) -> Parameters:
    """`booster_parameters`, with those that an effort has `chosen` wherever the user has set none."""
    fixed = fixed_by_user(settings)
    return booster_parameters(settings, encoding) | {name: chosen[name] for name in chosen if name not in fixed}


def check_values(settings: TrainSettings) -> None:
    """Have XGBoost check the values now, in one round on a toy matrix."""
    task = requested_task(settings)
    constrained_columns(settings)
    if not settings.xgboost_params and settings.max_depth:
        return
    import xgboost

    chosen = {name: value for name, value in user_parameters(settings).items() if name not in _BY_COLUMN}
    parameters = _for_task(chosen, "regression" if task == "auto" else task, 2)
    if task != "auto":
        _check_effect(parameters)
    labels = [1, 2, 1, 2] if parameters["objective"] == "reg:gamma" else [0, 1, 0, 1]
    try:
        with xgboost.config_context(verbosity=0):
            toy = xgboost.DMatrix(np.zeros((4, 1)), labels, nthread=1)
            xgboost.Booster({**parameters, "nthread": 1}, [toy]).update(toy, 0)
    except xgboost.core.XGBoostError as error:
        raise SettingsError(
            f"XGBoost refuses a parameter: {plain_message(error)}. Correct it in {settings.title('xgboost_params')}."
        ) from error


def _check_effect(parameters: Mapping[str, Any]) -> None:
    for name in parameters:
        if not parameters["objective"].startswith(_ONLY_FOR.get(name, "")):
            raise SettingsError(
                f"{name} would have no effect with {parameters['objective']}. Remove it from "
                f"{TrainSettings.title('xgboost_params')}."
            )


def _for_task(chosen: dict[str, Any], task: str, classes: int) -> dict[str, Any]:
    parameters = {
        "objective": _OBJECTIVES[task][0],
        "max_bin": 256,
        **chosen,
        "tree_method": "hist",
        "seed_per_iteration": True,
    }
    quantile = parameters.pop("quantile")
    if parameters["objective"] == "reg:quantileerror":
        parameters["quantile_alpha"] = quantile
    if task == "multiclass":
        parameters |= {"objective": "multi:softprob", "num_class": classes}
    if parameters["objective"] == "rank:ndcg":
        parameters.setdefault("ndcg_exp_gain", False)  # the gain of the NDCG that is reported
    return parameters


def _decoded(value: Any) -> Any:
    """Forms and flags give every value as text."""
    if isinstance(value, str):
        for read in (json.loads, ast.literal_eval):
            try:
                value = read(value.strip())
                break
            except (ValueError, SyntaxError):
                continue
    return int(value) if isinstance(value, float) and value.is_integer() else value
