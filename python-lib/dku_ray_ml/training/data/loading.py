"""The script's side of getting from files to matrices. It sees counts and summaries, never rows."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce
from typing import Any

from ...channel.events import say
from ...columns.arrays import Matrix
from ...columns.values import DATED, NUMERIC
from ...columns.zones import zone_warning
from ...errors import DataError, JobError, listed
from ...features.hints import training_hints, validation_hints
from ...features.profile import MAX_CLASSES, Profile
from ...features.sketch import Sketch, Summary, reference_matrix
from ...predict.encoding import Encoding
from ...rows.rows import Share, label_kind
from ...rows.splits import Split, time_cutoff
from ...spec.jobs import TrainJob
from ...table.inference import Hints
from ...table.roles import Roles, assign_roles, check_present
from ...table.schema import Column, Schema, reconcile
from ...table.shares import divide
from ...workers.context import Context
from ...workers.pool import Crew, Result
from ...workers.surveying import survey
from ..parameters import requested_task, user_parameters
from .matrix_plan import Layout

_STRIPES = 16
# XGBoost sets these objectives' leaves to the mean of each worker's quantile, which is only right for like shares.
_NEEDS_LIKE_SHARES = ("reg:quantileerror", "reg:absoluteerror")


class Preparation:
    def __init__(self, job: TrainJob, context: Context, crew: Crew) -> None:
        self._job, self._context, self._crew, self._settings = job, context, crew, job.settings
        self.schemas: dict[str, Schema] = {}
        self._rows: dict[str, list[int]] = {}
        self.roles = assign_roles(self._survey("train", training_hints(job.settings)), job.settings)
        self._absent: list[str] = []
        if "validation" in job.sources:
            schema = self._survey("validation", validation_hints(job.settings, self.schemas["train"], self.roles))
            self._absent = [
                name for name, form in self.roles.inputs.items() if form == "text" and name not in schema.columns
            ]
            self.schemas["validation"] = schema = replace(
                schema, columns=schema.columns | dict.fromkeys(self._absent, Column("empty"))
            )
            check_present(schema, self.roles.kinds, job.settings.categorical, "The validation dataset")
        self.label_kind = label_kind(self.roles, job.settings)
        if self.label_kind == "integer" and any(
            schema.columns[job.settings.target].kind == "float" for schema in self.schemas.values()
        ):
            self.roles.kinds[job.settings.target] = "float"
        for schema in self.schemas.values():
            for warning in (*schema.warnings, *self._column_warnings(schema)):
                context.warn(warning)
        self._is_dealt = (
            bool(job.settings.group) or user_parameters(job.settings).get("objective") in _NEEDS_LIKE_SHARES
        )
        self._stripes = 1
        self._loaded: object = None

    def load(self) -> None:
        """See that every worker holds its share. Call it within `Crew.persist`."""
        state = self._crew.generation, self._stripes
        if state != self._loaded:
            shares = {name: self._shares(name) for name in self.schemas}
            arguments = [({name: shares[name][rank] for name in shares}, self.roles) for rank in range(len(self._crew))]
            if not all(self._crew.each("load", arguments)):
                self._context.warn(
                    "A worker's disk has no room for its rows, so they are read from the source several times. That "
                    "is slower."
                )
            self._loaded = state

    def hold_out(self) -> tuple[Split, Profile]:
        """Choose the validation rows, and profile both sides."""
        settings = self._settings
        is_split = "validation" not in self.schemas
        split = Split(settings.validation_fraction * is_split, settings.seed)
        if settings.time_column:
            cutoff = time_cutoff(lambda time: self.ask(sum, "count_from", time), split.fraction)
            if cutoff is None:
                raise DataError(
                    f"'{settings.time_column}' has fewer than two distinct values, so there are no latest rows to "
                    "hold out. Choose another column."
                )
            split = Split(from_time=cutoff)
        profile = self.profile(split)
        if is_split and not settings.time_column and not settings.split_by and (spared := self._spared(split, profile)):
            split, profile = spared, self.profile(spared)
        if not profile.train.rows:
            raise DataError(
                f"Every value of '{settings.split_by or settings.group}' fell into the hold-out. Lower "
                f"{settings.title('validation_fraction')}."
                if is_split and profile.validation.rows
                else f"The target '{settings.target}' is empty in every training row. Choose another column, or fill "
                "it."
            )
        if not profile.validation.rows and (
            needing := settings.needing_validation() + ["split_by"] * bool(settings.split_by)
        ):
            raise DataError(
                f"{settings.title(needing[0])} needs validation rows with a label, and there are none. Raise "
                f"{settings.title('validation_fraction')}, or give a validation dataset."
            )
        if not profile.validation.rows and not is_split:
            raise DataError(
                f"The target '{settings.target}' is empty in every validation row. Fill it, or remove the validation "
                "dataset."
            )
        while not profile.fewest_rows:  # XGBoost's workers disagree on the trees when one has no rows
            if self._stripes == 1 and not self._is_dealt:
                self._stripes = _STRIPES
            else:
                self._crew.keep(max(min(len(self._crew) - 1, profile.train.rows), 1))
            profile = self.profile(split)
        return split, profile

    def profile(self, split: Split) -> Profile:
        def merged(profiles: Iterator[Profile]) -> Profile:
            return reduce(Profile.merge, profiles)

        return self.ask(merged, "profile", split)

    def reference(self, split: Split, encoding: Encoding, bins: int) -> Matrix:
        if absent := [column.name for column in encoding.inputs if column.name in self._absent]:
            raise DataError(f"The validation dataset lacks the column(s) {listed(absent)}. Add or rename them.")

        def merged(replies: Iterator[list[Summary]]) -> Matrix:
            sketch = Sketch(encoding, bins)
            for summaries in replies:
                sketch.add(summaries)
            return reference_matrix(encoding, sketch.summaries(), bins)

        return self.ask(merged, "sketch", split, encoding, bins)

    def build(self, layout: Layout) -> None:
        """See that every row is in exactly one worker's matrices. Call it within `Crew.persist`."""
        self.load()
        train, validation = zip(*self._crew.all("build", layout), strict=True)
        if (sum(train), sum(validation)) != (layout.train_rows, layout.validation_rows) or not all(train):
            raise JobError(
                f"The workers hold {train} training rows, which is not a sharing of all {layout.train_rows:,}. No "
                "model was stored; run again."
            )

    def gather(self, layout: Layout) -> None:
        """Bring the workers, with their matrices, into one collective. Call it within `Crew.persist`."""
        self.build(layout)
        self.join()

    def join(self) -> None:
        size = len(self._crew)
        tracker = next(self._crew.each("open_tracker", [(size,)])) if size > 1 else {}
        self._crew.each("join", [(tracker, rank, size) for rank in range(size)], is_collective=True)

    def describe(self, split: Split) -> dict[str, Any]:
        """The split, as the run records it."""
        settings = self._settings
        if "validation" in self.schemas:
            return {"kind": "dataset", "description": "the validation dataset"}
        if split.from_time is not None:
            start = self._time(split.from_time)
            return {
                "kind": "time",
                "column": settings.time_column,
                "from": start,
                "description": f"{settings.time_column} from {start} on",
            }
        if not split.fraction:
            return {"kind": "none", "description": "none held out"}
        drawn = {"fraction": split.fraction, "seed": split.seed}
        if column := settings.split_by or settings.group:
            return {
                "kind": "group",
                "column": column,
                **drawn,
                "description": f"a random {split.fraction:.0%} of the values of {column}",
            }
        return {"kind": "random", **drawn, "description": f"a random {split.fraction:.0%}"}

    def roles_for(self, encoding: Encoding) -> Roles:
        """How to read the validation rows for another run's encoding."""
        schema = self.schemas.get("validation", self.schemas["train"])
        names = [column.name for column in encoding.inputs]
        check_present(schema, names, names, "The data")
        forms = {"number": "number", "category": "text", "date": "timestamp"}
        inputs = {column.name: forms["number" if column.is_compact else column.encoding] for column in encoding.inputs}
        inputs |= {
            name: self.roles.inputs[name]
            for name, form in inputs.items()
            if form == "timestamp" and self.roles.inputs.get(name) in ("date", "text")
        }
        return Roles(
            inputs,
            {},
            self.roles.kinds | {name: schema.columns[name].kind for name in names if name not in self.roles.kinds},
            {column.name: column.zone for column in encoding.inputs if column.zone} | self.roles.zones,
        )

    def _column_warnings(self, schema: Schema) -> list[str]:
        found = [schema.columns[name].warning for name in self.roles.kinds]
        for name, form in self.roles.inputs.items():
            if form == "timestamp" and (column := schema.columns[name]).kind in DATED:
                has_local = "" in column.zones or not column.zone
                found.append(zone_warning(name, self.roles.zones.get(name, ""), bool(column.zone), has_local))
        return list(filter(None, found))

    def _time(self, value: float) -> str:
        if self.roles.kinds[self._settings.time_column] in NUMERIC or not -6e13 < value < 2.5e14:
            return f"{value:.15g}"
        return (datetime(1970, 1, 1) + timedelta(milliseconds=value)).isoformat(" ").removesuffix(" 00:00:00")

    def _spared(self, split: Split, profile: Profile) -> Split | None:
        """A random hold-out must not take all the rows, or all of a class."""
        settings, train, validation = self._settings, profile.train, profile.validation
        if validation.rows and not train.rows:
            return Split()
        labels = train.counts + validation.counts
        has_text = self.roles.kinds[settings.target] == "text" or settings.target in settings.categorical
        task = requested_task(settings)
        is_classes = task in ("binary", "multiclass") or (task == "auto" and (has_text or len(train.counts) <= 2))
        taken = tuple(label for label in validation.counts if label not in train.counts)
        if taken and len(labels) <= MAX_CLASSES and (is_classes or len(train.counts) < 2):
            self._context.warn(
                f"The value(s) {listed(taken)} of '{settings.target}' are too rare to hold out, so all their rows are "
                "trained on."
            )
            return replace(split, spared=taken)
        return None

    def ask(self, combine: Callable[[Iterator[Any]], Result], method: str, *arguments: Any) -> Result:
        """Call every loaded worker. `combine` takes one reply at a time, so that they are never all in memory."""

        def attempt() -> Result:
            self.load()
            return combine(self._crew.all(method, *arguments))

        return self._crew.persist(attempt)

    def _survey(self, name: str, hints: Hints) -> Schema:
        files = self._job.inventories[name].files
        found = survey(self._crew, name, files, self._context.stores[name])
        self._rows[name] = found.rows
        self.schemas[name] = reconcile(found, files, self._job.sources[name], self._settings, hints)
        say(f"Reading {sum(found.rows):,} rows in {len(files):,} file(s) from {self._job.sources[name].location.url}")
        return self.schemas[name]

    def _shares(self, name: str) -> list[Share]:
        files, rows, schema, count = (
            self._job.inventories[name].files,
            self._rows[name],
            self.schemas[name],
            len(self._crew),
        )
        if self._is_dealt:
            everything = divide(files, rows, 1)[0]
            return [Share(schema, everything, (rank, count)) for rank in range(count)]
        return [Share(schema, pieces) for pieces in divide(files, rows, count, self._stripes)]
