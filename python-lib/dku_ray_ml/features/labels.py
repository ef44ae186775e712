"""Deciding the task and the classes from the labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ..columns.matching import value_key
from ..columns.spelling import BOUND, matches
from ..columns.values import Label
from ..errors import DataError, SettingsError, listed
from ..predict.encoding import Target
from ..spec.settings import TrainSettings
from .profile import MAX_CLASSES, Profile

_MIN_READINGS = 6  # distinct numbers beside a word. Fewer may be classes such as 1, 2, 3 and 4+
_MAX_NUMBERED_CLASSES = 20
_AMOUNT = r"[-+]?\d+([.,]\d+)?( ?[^\d\s]{1,8})?"
_INSIDE_A_LABEL = r"(?<=[^\W\d])[ '\u2019`\u00b4\u2010-\u2015-]+(?=\w)"  # after a letter, so that A- and -1 keep theirs
_POSITIVE_WORDS = {"yes", "y", "true", "t", "1", "1.0", "pos", "positive", "oui", "ja"}
_NEGATIVE_WORDS = {"no", "n", "false", "f", "0", "-1", "neg", "negative", "non", "nein", "none"}


def decide_target(kind: str, profile: Profile, settings: TrainSettings, task: str, earlier: Target | None) -> Target:
    """`task` is the one that the settings ask for or imply, or "auto". `earlier` is that of the model in use."""
    name, counts, set_task = settings.target, profile.train.counts, settings.title("task")
    if len(counts) < 2:
        raise DataError(
            f"The target '{name}' has only one value in the training rows, {listed(counts)}, so there is nothing to "
            "learn. Check the column and any filter before this step."
        )
    if kind == "text" and task not in ("regression", "ranking") and name not in settings.categorical:
        _check_typed_alike(counts + profile.validation.counts, settings)
    if task == "auto":
        is_classes = kind == "text" or name in settings.categorical
        task = "binary" if len(counts) == 2 else "multiclass" if is_classes else "regression"
        if task == "multiclass" and name not in settings.categorical:
            _check_no_amounts(counts, settings)
    if not profile.train.weight or (profile.validation.rows and not profile.validation.weight):
        raise DataError(
            f"The weights in '{settings.weight}' are all 0 in the training or the validation rows. Give some rows a "
            "weight."
        )
    if task in ("regression", "ranking"):
        if kind == "text":
            raise DataError(
                f"The target '{name}' holds text, such as {listed(_words(counts) or counts, 3)}, but {task} "
                f"needs numbers. Change {set_task}, or correct those values."
            )
        return Target(name, task, kind, exposure=settings.exposure)
    many = f"more than {MAX_CLASSES:,}" if len(counts) > MAX_CLASSES else f"{len(counts):,}"
    if task == "binary" and len(counts) > 2:
        raise DataError(
            f"The target '{name}' has {many} distinct values ({listed(list(counts)[:5])}), but two-class prediction "
            f"needs exactly 2. Set {set_task} to multiclass, or merge the values."
        )
    if len(counts) > MAX_CLASSES:
        raise DataError(
            f"The target '{name}' has {many} classes, which is the limit. Merge the rare ones or, if it holds "
            "numbers, give it a numeric type."
        )
    if unseen := sorted(profile.validation.counts.keys() - counts.keys(), key=str):
        raise DataError(
            f"The validation rows have the class(es) {listed(unseen)} of '{name}', which no training row has. Add "
            "such rows to the training data, or filter them out."
        )
    target = Target(name, task, kind, [int(label) if kind == "integer" else label for label in sorted(counts)])
    if task == "multiclass":
        return target
    positive = _named_class(target, settings) if settings.positive_class else _usual_class(target, profile, earlier)
    return replace(target, classes=[target.classes[1 - positive], target.classes[positive]])


def _usual_class(target: Target, profile: Profile, earlier: Target | None) -> int:
    """The number of the positive class, if no setting names it."""
    names = target.class_names
    if earlier and (earlier.name, earlier.task, sorted(earlier.class_names)) == (target.name, "binary", sorted(names)):
        return names.index(earlier.class_names[1])
    if len(affirmative := [number for number, name in enumerate(names) if _is_affirmative(name)]) == 1:
        return affirmative[0]
    # The rarer class over all rows, so that the hold-out cannot tip a tie. A tie goes to the later one.
    totals = profile.train.counts + profile.validation.counts
    return int(totals[target.classes[1]] <= totals[target.classes[0]])


def _is_affirmative(name: str) -> bool:
    return name.strip().lower() in _POSITIVE_WORDS


def check_positive_class(target: Target, settings: TrainSettings, parameters: Mapping[str, object]) -> str:
    """A warning if a setting acts on a positive class that the user may not expect. A constraint on one is refused."""
    if target.task != "binary" or settings.positive_class:
        return ""
    (negative, positive), ask = target.class_names, f"Set {settings.title('positive_class')}"
    if target.kind == "text":
        is_unexpected = positive.strip().lower() in _NEGATIVE_WORDS
        is_evident = negative.strip().lower() in _NEGATIVE_WORDS or _is_affirmative(positive)
    else:
        is_unexpected = float(target.classes[1]) < float(target.classes[0])
        is_evident = not is_unexpected
    signs = parameters.get("monotone_constraints")
    is_constrained = isinstance(signs, dict) and any(signs.values())
    if is_constrained and is_unexpected:
        raise SettingsError(
            f"The positive class of '{target.name}' is '{positive}', so monotone_constraints would act on its "
            f"probability and not on that of '{negative}'. {ask} to the class that you mean."
        )
    one_sided = ("precision", "recall", "f1", "average_precision", "aucpr")
    dependent = [
        *(["monotone_constraints"] if is_constrained else []),
        *(name for name in ("scale_pos_weight", "base_score") if name in parameters),
        *(["the threshold"] if settings.moves_threshold else []),
        *(name for name in settings.metrics if name.lower() in one_sided),
    ]
    if is_evident or not dependent:
        return ""
    return (
        f"The positive class is '{positive}', which no setting names. That matters for {', '.join(dependent)}. "
        f"{ask} to '{negative}' if you mean that one, or to '{positive}' to confirm it."
    )


def _words(counts: Counter[Label]) -> list[str]:
    """The labels that are no numbers, the commonest first."""
    labels = pa.array([str(label) for label, _ in counts.most_common()])
    return list(labels.filter(pc.invert(matches(labels, "point"))).to_pylist())


def _check_no_amounts(counts: Counter[Label], settings: TrainSettings) -> None:
    """Raises for labels of text that look more like readings than like classes."""
    labels = [str(label) for label, _ in counts.most_common()]
    words, as_classes = _words(counts), f"If they are classes, set {settings.title('task')} to multiclass."
    bounds = [word for word in words if re.match(BOUND, word)]
    # Such as 3,5 or 57 kg. A few of those, such as 1st and 2nd, are classes.
    amounts = [word for word in words if re.fullmatch(_AMOUNT, word)] if len(labels) > _MAX_NUMBERED_CLASSES else []
    numbers, others = len(labels) - len(words) + len(amounts), len(words) - len(bounds) - len(amounts)
    if words and numbers >= max(_MIN_READINGS - len(bounds), 3 * others):
        raise DataError(
            f"The target '{settings.target}' is mostly numbers, but also holds text, such as "
            f"{listed((bounds or words)[:3])}. For a regression, replace those values with plain numbers, or filter "
            f"their rows out. {as_classes}"
        )
    if not words and numbers > _MAX_NUMBERED_CLASSES:
        raise DataError(
            f"The target '{settings.target}' is text, but its values are numbers. For a regression, give it a numeric "
            f"type. {as_classes}"
        )


def _check_typed_alike(counts: Counter[Label], settings: TrainSettings) -> None:
    """Only the user knows whether a and A are one class."""
    first_by_key: dict[str, Label] = {}
    for label, _ in counts.most_common():
        key = re.sub(_INSIDE_A_LABEL, "", value_key(str(label)))
        if settings.task == "auto" and re.fullmatch(r"[+-]?\d{1,15}(\.\d+)?", key):  # with a task, 01 and 1 are codes
            key = str(float(key))
        if (first := first_by_key.setdefault(key, label)) != label:
            raise DataError(
                f"The target '{settings.target}' has the labels {first!r} and {label!r}, which differ only in how they "
                f"were typed. Spell them alike. If they are two classes, name it in {settings.title('categorical')}."
            )


def _named_class(target: Target, settings: TrainSettings) -> int:
    wanted = unicodedata.normalize("NFC", settings.positive_class).strip()
    for index, (name, value) in enumerate(zip(target.class_names, target.classes, strict=True)):
        spellings = (
            {name}
            if isinstance(value, str)
            else {name, str(value), str(float(value)), name.upper(), f"{float(value):g}"}
        )
        if wanted in spellings:
            return index
    raise SettingsError(
        f"{settings.title('positive_class')} is '{wanted}', but the classes of '{target.name}' are "
        f"{listed(target.class_names)}. Name one of them."
    )
