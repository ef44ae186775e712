"""Which column of a history does what."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..columns.values import DATED, NUMERIC, USABLE
from ..errors import DataError, Problems
from ..spec.forecast import ForecastSettings
from ..table.inference import Hints
from ..table.roles import ROW_INDEX, check_present, check_usable
from ..table.schema import Schema

PREDICTIONS = ("prediction", "prediction_low", "prediction_high")


@dataclass(frozen=True)
class Covariates:
    """The columns beside the target, the time and the series' names."""

    numbers: list[str]
    texts: list[str]
    known: list[str]  # those of both kinds that the future table has too
    left_out: dict[str, str]  # the other columns, each with the reason

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.texts]


def history_hints(settings: ForecastSettings) -> Hints:
    return Hints(names=settings.name_columns)


def future_hints(settings: ForecastSettings, history: Schema) -> Hints:
    """It is read as the history was."""
    names = [name for name in history.columns if name != settings.target]
    return Hints(history.styles(names), names=settings.name_columns, expected=names)


def check_names(names: Iterable[str], settings: ForecastSettings, problems: Problems) -> None:
    known = dict.fromkeys(names)
    named = {"target": [settings.target], "time_column": [settings.time_column]}
    for setting, columns in (named | {"series": settings.series, "exclude": settings.exclude}).items():
        for name in columns:
            if name and name not in known:
                problems.add(settings.no_such_column(setting, name, known))
    for name in set(PREDICTIONS).intersection([settings.time_column, *settings.series]):
        problems.add(DataError(f"The forecast has a column '{name}' of its own. Rename that of the history."))


def find_covariates(settings: ForecastSettings, history: Schema, future: Schema | None) -> Covariates:
    """Raises one error for all the settings that the columns cannot serve."""
    _check_picked_columns(settings, history)
    picked = [settings.target, settings.time_column, *settings.series]
    reasons = {name: _reason_to_leave_out(name, history, settings) for name in history.columns if name not in picked}
    used = [name for name, reason in reasons.items() if not reason]
    texts = [name for name in used if history.columns[name].kind == "text"]
    known = [name for name in used if future and name in future.columns]
    problems = Problems()
    check_usable(history, used, texts, problems)
    if future:
        with problems.gather():
            needed = [settings.time_column, *settings.series, *known]
            check_present(future, needed, [*settings.series, *texts], "The future table")
    problems.raise_any()
    left_out = {name: reason for name, reason in reasons.items() if reason}
    return Covariates([name for name in used if name not in texts], texts, known, left_out)


def _check_picked_columns(settings: ForecastSettings, history: Schema) -> None:
    problems = Problems()
    check_names(history.columns, settings, problems)
    problems.raise_any()
    check_usable(history, [settings.target, settings.time_column, *settings.series], settings.series, problems)
    allowed = [
        ("target", settings.target, (*NUMERIC, "text")),  # reading text names any word in it
        ("time_column", settings.time_column, ("integer", "float", *DATED, "text")),
        *(("series", name, USABLE) for name in settings.series),
    ]
    for setting, name, kinds in allowed:
        if (kind := history.columns[name].kind) not in kinds:
            holds = "no values" if kind == "empty" else f"{kind} values"
            problems.add(
                DataError(
                    f"{settings.title(setting)} names '{name}', which holds {holds}. Choose another column, or change "
                    "its type."
                )
            )
    problems.raise_any()


def _reason_to_leave_out(name: str, history: Schema, settings: ForecastSettings) -> str:
    column = history.columns[name]
    reasons = [
        (name in settings.exclude, "it was excluded"),
        (not column.is_listed or column.is_implied or ROW_INDEX.fullmatch(name), "it is a row index or a partition"),
        (column.kind == "empty", "it has no values"),
        (column.kind not in (*NUMERIC, "text"), f"it holds {column.kind} values"),
    ]
    return next((reason for applies, reason in reasons if applies), "")
