"""A table as the pandas frames that Ludwig trains on, read as the train recipe reads it."""

import numpy as np
import pandas as pd

from ..spec.jobs import LudwigJob
from ..spec.settings import JobSettings
from ..storage.backends import open_store
from ..storage.credentials import Keyring
from ..table.roles import check_present
from ..table.schema import reconcile
from ..table.shares import Piece
from ..table.sources.base import TableSource, open_table
from ..table.sources.listing import data_files
from .config import Plan
from .values import DTYPES, filled, ludwig_values, strictly_typed

HELD_OUT = "ray_ml_held_out"  # 0 or 1, as Ludwig's fixed split takes it
_PIECE_ROWS, _FILE_ROWS = 250_000, 1 << 36


class Frames:
    """It pickles, so that Ray's tasks can each read a piece."""

    def __init__(self, job: LudwigJob, name: str, keyring: Keyring, plan: Plan) -> None:
        self._name, self._source, self._keyring = name, job.sources[name], keyring
        self._seed = job.settings.seed
        self._share = float(name == "validation") if "validation" in job.sources else job.settings.validation_fraction
        self._features = {feature["column"]: feature for feature in plan.features}
        self._targets = [feature["column"] for feature in plan.config["output_features"]]
        table = self._table()
        files = data_files(table.store, self._source)
        survey = table.survey(parts := table.parts(files), is_glance=True)
        self._schema = reconcile(survey, files, self._source, JobSettings())
        check_present(self._schema, self._features, [], f"The {name} dataset")
        # A text file can only be read from its start, and its rows are not counted.
        self.pieces = [
            Piece(part, start, start + step, (2 * number + (self._name == "validation")) * _FILE_ROWS)
            for step in [_PIECE_ROWS if self._schema.is_parquet else _FILE_ROWS]
            for number, (part, rows) in enumerate(zip(parts, survey.rows, strict=True))
            for start in range(0, rows, step)
        ]

    def empty(self) -> pd.DataFrame:
        return self._frame({name: [] for name in self._features}, 0)

    def read(self, number: int) -> pd.DataFrame:
        """That piece, less the rows that lack a target. By number, as Dask takes a named tuple apart."""
        table, piece = self._table(), self.pieces[number]
        values: dict[str, list[object]] = {name: [] for name in self._features}
        for batch in table.read(piece, self._schema, list(values)):
            typed = strictly_typed(table, batch, self._schema)
            for name, feature in self._features.items():
                values[name] += ludwig_values(typed[name], self._schema.columns[name].kind, feature)
        is_labelled = np.all([[value is not None for value in values[name]] for name in self._targets], axis=0)
        if unlabelled := int((~is_labelled).sum()):
            print(f"Left out {unlabelled:,} row(s) of {piece.part.file.path} that lack a target")
        return self._frame(values, piece.offset + piece.start).loc[is_labelled]

    def _frame(self, values: dict[str, list[object]], first: int) -> pd.DataFrame:
        rows = len(values[self._targets[0]])
        index = pd.RangeIndex(first, first + rows)  # Ludwig joins columns on it, so no two pieces may share a value
        columns = {
            name: pd.Series(filled(values[name], feature), index, DTYPES.get(feature["type"], object))
            for name, feature in self._features.items()
        }
        is_held_out = np.random.default_rng([self._seed, first]).random(rows) < self._share
        return pd.DataFrame(columns | {HELD_OUT: pd.Series(is_held_out, index, "int8")})

    def _table(self) -> TableSource:
        return open_table(open_store(self._name, self._source.location, self._keyring), self._source, JobSettings())
