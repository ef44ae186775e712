"""How a setting is declared, once, for the form, the flags, the docs and Python."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ..errors import Problems, SettingsError, suggest

Self = TypeVar("Self", bound="Settings")


@dataclass(frozen=True)
class Form:
    """How a setting is shown."""

    section: str
    label: str
    help: str
    widget: str = ""  # a DSS parameter type, where the Python type does not decide it
    choices: tuple[str, ...] = ()  # labels of a Literal's values, in order
    when: tuple[str, tuple[object, ...]] | None = None  # shown only while that setting has such a value
    is_picked: bool = False  # from a list that `dss/choices.py` makes when the form opens
    switch: str = ""  # the name of the box that unfolds its section; empty: always shown
    open_for: tuple[str, str] | None = None  # its section needs no switch while that setting has that value
    comes_last: bool = False  # its section comes after the others
    in_dss: bool = True
    is_flag: bool = True
    affects_model: bool = True  # if it changes, no checkpoint is resumed, and `promote: auto` compares nothing


def section(name: str, **shared: Any) -> Callable[..., Any]:
    """Declares the settings under one heading. Their options are those of `Form`, and pydantic's limits."""

    def setting(label: str, help: str, default: object, **options: Any) -> Any:
        shown = {key: options.pop(key) for key in list(options) if key in Form.__annotations__}
        field: Any = Field(default, **options)
        field.metadata.append(Form(name, label, help, **shared | shown))
        return field

    return setting


class Record(BaseModel):
    """Immutable JSON with no unknown key."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True, defer_build=True)


class Settings(Record):
    """Values that a user gives, each declared in a `section`."""

    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)
    leading_sections: ClassVar[tuple[str, ...]] = ()

    @classmethod
    @cache
    def forms(cls) -> dict[str, Form]:
        return {
            name: next(item for item in field.metadata if isinstance(item, Form))
            for name, field in cls.model_fields.items()
        }

    @classmethod
    def ordered_names(cls) -> list[str]:
        """Section by section."""
        forms = cls.forms()
        sections = list(dict.fromkeys([*cls.leading_sections, *(form.section for form in forms.values())]))
        last = {form.section for form in forms.values() if form.comes_last}
        sections.sort(key=lambda section: (bool(section), section in last))
        return [name for section in sections for name, form in forms.items() if form.section == section]

    @classmethod
    def choices(cls, name: str) -> tuple[str, ...]:
        annotation = cls.model_fields[name].annotation
        return get_args(annotation) if get_origin(annotation) is Literal else ()

    @classmethod
    def read(cls: type[Self], values: Mapping[str, Any], problems: Problems) -> Self:
        """Validate `values`. A bad one goes to `problems` and takes its default, so other checks can run."""
        given = {name: value for name, value in values.items() if value is not None}
        for name, field in cls.model_fields.items():
            if get_origin(field.annotation) is list and isinstance(given.get(name), str):
                given[name] = [given[name]]
        try:
            settings = cls.model_validate(given)
        except ValidationError as invalid:
            for name, fault in {str(fault["loc"][0]): fault for fault in invalid.errors()}.items():
                problems.add(SettingsError(cls._explain(name, fault["type"], fault["msg"])))
                given.pop(name, None)
            settings = cls.model_validate(given)
        for conflict in settings.conflicts():
            problems.add(SettingsError(conflict))
        return settings

    @classmethod
    def title(cls, name: str) -> str:
        """A setting as both the form and the command know it."""
        return f"'{cls.forms()[name].label}' ({name})"

    @classmethod
    def no_such_column(cls, setting: str, name: str, known: Iterable[str]) -> SettingsError:
        return SettingsError(
            f"{cls.title(setting)} names '{name}', but there is no such column. {suggest(name, known)}"
        )

    @classmethod
    def _explain(cls, name: str, fault: str, message: str) -> str:
        if fault == "extra_forbidden":
            return f"There is no setting '{name}'. {suggest(name, cls.model_fields)}"
        message = message.removeprefix("Value error, ").replace("Input should", "it should")
        return f"{cls.title(name)} is invalid: {message}."

    def conflicts(self) -> list[str]:
        """What is wrong with these values taken together."""
        return []
