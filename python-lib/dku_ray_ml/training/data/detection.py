"""Having the workers look, in a sample that they pass among themselves, at how the rows are related."""

import math

import numpy as np

from ...rows.batches import concatenated
from ...rows.detection.structure import Structure, detect_structure, for_detection
from ...rows.detection.text_columns import TextColumns, find_text_columns
from ...rows.keys import SplitKeys
from ...rows.sampling import is_sampled, place_hashes
from ...workers.worker import Worker
from .loading import HeldRows, TrainingData

# With groups of k rows, a sample of 50√n rows holds about 1,250 (k - 1) pairs of related rows, whatever n is.
_ROWS_PER_ROOT = 50
_USUAL_ROWS, _MIN_ROWS, _MAX_VALUES = 20_000, 2000, 5_000_000


def find_structure(data: TrainingData) -> Structure:
    """Text that holds numbers or dates is read as such first, since it would otherwise look like an entity's name."""
    text_columns, structure = data.together(_detect, _given_keys(data), data.table_rows, True)
    data.context.warn(*text_columns.warnings)
    if structure:
        return structure
    data.parse_text(text_columns.parsed)
    _, structure = data.together(_detect, _given_keys(data), data.table_rows, False)
    assert structure
    return structure


def _given_keys(data: TrainingData) -> SplitKeys:
    settings, forms = data.settings, data.roles.inputs | data.roles.related
    is_number = forms.get(settings.time_column) == "number"
    return SplitKeys(settings.time_column, "number" if is_number else "date", settings.split_by)


def _detect(
    worker: Worker, given: SplitKeys, table_rows: int, looks_at_text: bool
) -> tuple[TextColumns, Structure | None]:
    """No structure if some text must be parsed first. Only the first worker's reply counts."""
    held = worker.get(HeldRows)
    rows, roles = held.rows["train"], held.roles
    labelled = max(table_rows - worker.peers.total(np.array([rows.unlabelled]))[0], 1)
    size = min(max(_ROWS_PER_ROOT * math.sqrt(labelled), _USUAL_ROWS), max(_MAX_VALUES / len(roles.inputs), _MIN_ROWS))
    rate = min(size / labelled, 1)
    drawn = (batch.filter(is_sampled(place_hashes(batch), rate, held.settings.seed)) for batch in rows.without_keys())
    own = [for_detection(batch, roles) for batch in drawn]
    parts = [part for theirs in worker.peers.gathered(own) for part in theirs if len(part)]
    if worker.peers.rank or sum(map(len, parts)) < 2:
        return TextColumns(), Structure(given, {})
    sample = concatenated(parts)
    sample = sample.take(np.argsort(place_hashes(sample)))
    found = find_text_columns(sample, roles, held.settings) if looks_at_text else TextColumns()
    return found, None if found.parsed else detect_structure(sample, rate, given, roles, held.settings)
