"""Stopping a scoring whose rows are plainly broken, before its output is replaced."""

from collections.abc import Iterator, Mapping

from ..columns.matching import name_key
from ..errors import DataError, Problems
from ..predict.broken_columns import MIN_ROWS_TO_STOP
from ..predict.encoding import Encoding
from ..predict.input_check import InputCheck, Observations
from ..predict.transforms.category import Category
from ..spec.settings import ScoreSettings
from ..table.schema import Schema

_FAR_MISSING, _FAR_UNSEEN = 0.1, 0.05  # shares of the rows, beyond those of training


def check_allowed_names(settings: ScoreSettings, encoding: Encoding, schema: Schema) -> None:
    known = set(map(name_key, [*encoding.needed, *schema.columns]))
    for name in settings.allow_changed:
        if name_key(name) not in known:
            raise settings.no_such_column("allow_changed", name, encoding.needed)


def check_no_file_lacks(settings: ScoreSettings, check: InputCheck, schema: Schema) -> None:
    """Raises if only some files have a column that the model relies on."""
    needed = [name for name, one in check.expected.items() if "missing" in one.harmful_faults and not one.may_be_absent]
    lacking = {name: files for name in needed if (files := schema.columns[name].lacking_files)}
    _raise_for({name: f"Column '{name}' is absent from {n:,} of the files." for name, n in lacking.items()}, settings)


def check_none_broken(settings: ScoreSettings, check: InputCheck, seen: Observations) -> None:
    """Raises if a column that the model relies on is broken. Under three rows, only a changed time zone counts."""
    found = check.faults(seen, only_harmful=True)
    can_stop_job = {name: one.rows >= MIN_ROWS_TO_STOP or one.zone_changes for name, one in seen.items()}
    _raise_for({name: text for name, text in found.items() if can_stop_job[name]}, settings)


def change_warnings(encoding: Encoding, check: InputCheck, seen: Observations) -> Iterator[str]:
    """On the changes that did not stop the job."""
    faults = check.faults(seen)
    for column in encoding.inputs:
        own = seen[column.name]
        missing, unseen = own.missing / own.rows, own.unseen / own.rows
        if column.name in faults:
            yield faults[column.name]
        elif abs(missing - column.missing_share) > _FAR_MISSING:
            yield (
                f"Column '{column.name}' is missing in {missing:.0%} of the rows, against {column.missing_share:.0%} "
                "in training."
            )
        elif isinstance(column, Category) and unseen - column.pooled_share > _FAR_UNSEEN:
            yield f"Column '{column.name}' has a category that training never saw in {unseen:.0%} of the rows."


def _raise_for(faults: Mapping[str, str], settings: ScoreSettings) -> None:
    problems, allowed = Problems(), set(map(name_key, settings.allow_changed))
    for name, text in faults.items():
        if name_key(name) not in allowed:
            problems.add(
                DataError(
                    f"{text} The model relies on it, so nothing was written.",
                    f"Correct the column or, if the change is real, name it in {settings.title('allow_changed')}.",
                )
            )
    problems.raise_any()
