"""From the body and the query of a request to its predictions. Bad input raises `InputError`."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from ..errors import DataError, InputError, Problems, RayMlError
from ..predict.frames import from_frame
from ..spec.operations import PredictSettings
from .model_in_use import Served

Answer = dict[str, Any]
_FEW_ROWS = 100  # so many are answered one by one, each with its own warnings
_SHAPE = 'Send one row, such as {"age": 41, "city": "Oslo"}, or a list of rows.'


class TooLargeError(RayMlError):
    """A request is past a limit."""


def answer(served: Served, body: bytes, query: Mapping[str, str], max_rows: int) -> Answer | list[Answer]:
    """An object for one row, and a list of them for a list."""
    problems = Problems()
    options = PredictSettings.read(query, problems)
    problems.raise_any()
    try:
        given = json.loads(body)
        json.dumps(given, ensure_ascii=False).encode()  # JSON can spell characters that no text holds
    except (ValueError, RecursionError) as error:
        raise DataError(f"The request is not JSON: {error}.", _SHAPE) from error
    if isinstance(given, dict):
        return _of_one(served, given, options)
    if not isinstance(given, list) or not all(isinstance(row, dict) for row in given):
        raise DataError("The request holds something other than rows.", _SHAPE)
    if len(given) > max_rows:
        raise TooLargeError(f"The request has {len(given):,} rows, and the limit is {max_rows:,}.", "Send it in parts.")
    if len(given) > _FEW_ROWS:
        with suppress(InputError):  # one by one, the row that is at fault shows, if any is
            return _as_one_batch(served, given, options)
    answers = []
    for number, row in enumerate(given, 1):
        try:
            answers.append(_of_one(served, row, options))
        except DataError as error:
            raise DataError(f"Row {number}: {error}") from error
    return answers


def _of_one(served: Served, row: dict[str, Any], options: PredictSettings) -> Answer:
    found, warnings = served.model.predict_row_with_warnings(row, options.threshold, options.explain)
    return _completed(found, served, warnings)


def _as_one_batch(served: Served, rows: list[dict[str, Any]], options: PredictSettings) -> list[Answer]:
    model = served.model
    complete = list(map(model.needed_values, rows))  # a frame would take an absent key for a missing value
    for row in complete:
        if any(isinstance(value, (list, dict)) for value in row.values()):
            model.encoding.read_one(row)  # raises unless its column takes arrays; a frame would make it text
    table = from_frame(pd.DataFrame(complete, columns=model.columns, dtype=object), model.columns, ())
    found, warnings = model.predict_table_with_warnings(table, options.threshold, options.explain)
    return [_completed(row, served, warnings) for row in found.to_pylist()]


def _completed(found: Answer, served: Served, warnings: list[str]) -> Answer:
    nested = {name: json.loads(found[name]) for name in ("explanations", "reasons") if name in found}
    return found | nested | {"run": served.run} | ({"warnings": warnings} if warnings else {})
