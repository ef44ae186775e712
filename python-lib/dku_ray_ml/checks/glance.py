"""A table's listing, and its schema as a sample of its files has it."""

from dataclasses import dataclass

from ..spec.jobs import Inventory
from ..spec.locations import Entry, Source
from ..spec.settings import JobSettings
from ..storage.store import Store
from ..table.inference import Hints
from ..table.schema import Schema, reconcile
from ..table.sources.base import open_table
from ..table.sources.listing import data_files, no_rows

_SAMPLED_FILES = 64


@dataclass(frozen=True)
class Glance:
    inventory: Inventory
    schema: Schema
    has_all_names: bool
    has_all_kinds: bool


def glance_at(settings: JobSettings, store: Store, source: Source, hints: Hints) -> Glance:
    files = data_files(store, source)
    table = open_table(store, source, settings)
    sample = spread(files, _SAMPLED_FILES)
    survey = table.survey(table.parts(sample[:1]), is_glance=True)
    if "text" in survey.formats:
        sample = spread(files, 4)
    survey.merge(table.survey(table.parts(sample[1:]), is_glance=True))
    is_whole = len(sample) == len(files)
    if is_whole and not any(survey.rows):
        raise no_rows(store)
    schema = reconcile(survey, files, source, settings, hints)
    rows = sum(survey.rows) * sum(entry.size for entry in files) // sum(entry.size for entry in sample)
    is_declared = source.schema_kinds is not None
    return Glance(
        Inventory(files=files, rows=rows, columns=len(schema.columns), is_parquet=schema.is_parquet),
        schema,
        has_all_names=is_whole or is_declared,
        has_all_kinds=source.dialect is not None or (is_whole and survey.is_complete),
    )


def spread(files: list[Entry], count: int) -> list[Entry]:
    """The first, the last, and others evenly between."""
    return [files[index] for index in sorted({(len(files) - 1) * step // (count - 1) for step in range(count)})]
