"""From the body and the query of a request to its predictions. Bad input raises `InputError`."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..errors import DataError, InputError, Problems, RayMlError
from ..predict.frames import from_frame
from ..spec.operations import PredictSettings
from .model_in_use import Served

Answer = dict[str, Any]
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
        found, warnings = served.model.predict_row_with_warnings(given, options.threshold, options.explain)
        return _completed(found, served, warnings)
    if not isinstance(given, list) or not all(isinstance(row, dict) for row in given):
        raise DataError("The request holds something other than rows.", _SHAPE)
    if len(given) > max_rows:
        raise TooLargeError(f"The request has {len(given):,} rows, and the limit is {max_rows:,}.", "Send it in parts.")
    return _of_many(served, given, options) if given else []


def _of_many(served: Served, rows: list[dict[str, Any]], options: PredictSettings) -> list[Answer]:
    model, complete = served.model, []
    for number, row in enumerate(rows, 1):
        try:  # a frame would take an absent key for a missing value
            complete.append(own := model.needed_values(row))
            if any(isinstance(value, (list, dict)) for value in own.values()):
                model.encoding.read_one(own)  # raises unless its column takes arrays; a frame would make it text
        except InputError as error:
            raise DataError(f"Row {number}: {error}") from error
    table = from_frame(pd.DataFrame(complete, columns=model.columns, dtype=object), model.columns, ())
    found, warnings = model.predict_table_with_warnings(table, options.threshold, options.explain)
    return [_completed(row, served, warnings) for row in found.to_pylist()]


def _completed(found: Answer, served: Served, warnings: list[str]) -> Answer:
    nested = {name: json.loads(found[name]) for name in ("explanations", "reasons") if name in found}
    return found | nested | {"run": served.run} | ({"warnings": warnings} if warnings else {})
