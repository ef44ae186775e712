"""Every error that a user can act on, under one root."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class RayMlError(Exception):
    """A failure whose message names the cause and the remedy."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        """Give the remedy by itself where a page may show it apart."""
        super().__init__(f"{cause} {remedy}" if remedy else cause)
        self.cause, self.remedy = cause, remedy


class InputError(RayMlError):
    """The settings or the data are wrong: running again will not help."""


class SettingsError(InputError):
    """A setting is invalid or cannot be honoured."""


class DataError(InputError):
    """The data cannot be read or used."""


class StorageError(RayMlError):
    """S3 or the disk failed or refused."""


class NotFoundError(StorageError):
    """No such file."""


class ModelError(RayMlError):
    """A stored run is missing, damaged or rejected."""


class DamagedError(ModelError):
    """A file of a model folder is no longer what was written."""


class ClusterError(RayMlError):
    """The cluster refuses us, or lacks what the job needs."""


class UnreachableError(ClusterError):
    """The cluster's dashboard does not answer."""


class PackagesError(ClusterError):
    """A node lacks a package, has another version, or cannot install one."""


class LibraryError(RayMlError):
    """A table's format needs a library that this Python lacks."""

    requirement = ""


class DssError(RayMlError):
    """DSS failed or refused."""


class JobError(RayMlError):
    """A job failed, or was stopped or lost."""


class Problems:
    """Gathers errors, so that the user reads them all in one message."""

    def __init__(self) -> None:
        self.found: list[RayMlError] = []

    def add(self, error: RayMlError) -> None:
        if str(error) not in map(str, self.found):
            self.found.append(error)

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Record the error that the block raises, and go on."""
        try:
            yield
        except RayMlError as error:
            for part in getattr(error, "parts", [error]):
                self.add(part)

    def raise_any(self) -> None:
        if len(self.found) == 1:
            raise self.found[0]
        if self.found:
            kinds = {type(error) for error in self.found}
            shared = InputError if any(issubclass(k, InputError) for k in kinds) else RayMlError
            lines = "".join(f"\n- {error}" for error in self.found)
            joined = (kinds.pop() if len(kinds) == 1 else shared)(f"{len(self.found)} problems:{lines}")
            vars(joined)["parts"] = self.found
            raise joined


def error_named(name: str) -> type[RayMlError]:
    """The class that a job's failure event names."""
    kind = globals().get(name)
    return kind if isinstance(kind, type) and issubclass(kind, RayMlError) else JobError


def listed(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names."""
    quoted = [f"'{name}'" for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def rare_example(value: str) -> str:
    """The end of a clause, for the log. A stored warning goes without it, since the value may single out a row."""
    return f", such as {value!r} on few rows"


def without_rare_examples(text: str) -> str:
    return re.sub(r""", such as (['"])(\\.|(?!\1).)*\1 on few rows""", "", text)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence offering the near match of a misspelt name, or else the choices."""
    by_folded = {choice.casefold(): choice for choice in known}
    if "," in name and all(part.strip().casefold() in by_folded for part in name.split(",")):
        return "Give each name by itself, with no comma between them."
    near = get_close_matches(name.casefold(), by_folded, n=1)
    return f"Did you mean '{by_folded[near[0]]}'?" if near else f"Choose from {listed(by_folded.values())}."
