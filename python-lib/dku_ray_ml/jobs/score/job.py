"""The score script. Output files are uploads that stay unseen until every row is scored."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...channel.events import emit, say
from ...checks.score_output import SUCCESS, check_output, part_name
from ...checks.scored import scored_schema
from ...cluster.placement import reserve
from ...errors import JobError, StorageError
from ...features.hints import as_trained, scoring_hints
from ...model.runs import open_run
from ...predict.encoding import Encoding
from ...spec.jobs import ScoreJob
from ...storage.claims import Claim
from ...storage.store import Store
from ...table.dss_types import dss_column
from ...table.schema import reconcile
from ...table.shares import Piece, divide
from ...workers.context import Context
from ...workers.pool import Crew
from ...workers.sizing import PROCESS_BYTES, Demand, Shape
from ...workers.surveying import survey

_ROWS_PER_FILE = 5_000_000  # what a lost worker costs at most
_COST, _COST_TO_EXPLAIN = 10, 400  # of a row, in the unit by which training is sized
_FAR_MISSING, _FAR_UNSEEN = 0.1, 0.05


@dataclass
class _Part:
    pieces: list[Piece]
    path: str
    upload: str = ""
    scored: Any = None


def run(job: ScoreJob, context: Context) -> dict[str, Any]:
    model, inventory = open_run(context.stores["model"], job.settings.run), job.inventories["data"]
    job, encoding, output = (
        as_trained(job, model.features),
        Encoding.from_json(model.features),
        context.stores["output"],
    )
    cost = _COST_TO_EXPLAIN if job.settings.explain else _COST
    demand = Demand(inventory.rows, cost * len(encoding.owners), 0)
    parts: list[_Part] = []
    try:
        with Crew(job, context, reserve(job, demand, _one_cpu_each), "score_worker.ScoreWorker") as crew:
            found = survey(crew, "data", inventory.files, context.stores["data"])
            schema, rows = (
                reconcile(found, inventory.files, job.data, job.settings, scoring_hints(model.features)),
                sum(found.rows),
            )
            written = scored_schema(job, schema, encoding)
            for warning in (*schema.warnings, *(schema.columns[name].warning for name in encoding.owners)):
                if warning:
                    context.warn(warning)
            say(f"Scoring {rows:,} rows with run {model.id}")
            # A text file can only be read from its start, so more parts would parse it more often.
            waves = math.ceil(rows / len(crew) / _ROWS_PER_FILE) if schema.is_parquet else 1
            shares = divide(inventory.files, found.rows, min(waves * len(crew), rows))
            parts = [_Part(pieces, part_name(job, number)) for number, pieces in enumerate(shares)]
            preparation = (model.features, model.booster_bytes, schema, written)
            crew.persist(partial(_score_all, crew, output, parts, preparation, rows))
        if (scored := sum(part.scored.rows for part in parts)) != rows:
            raise JobError(f"{scored:,} of {rows:,} rows were scored, so nothing was written. Run again.")
        with Claim(output, job.id).held(job.settings.wait_seconds) as claim:
            context.session.commit()
            _publish(job, output, parts, claim)
    except BaseException:
        with suppress(StorageError):
            for part in parts:
                _abort(output, part)
        raise
    _warn_of_drift(context, encoding, parts, rows)
    return {
        "run": model.id,
        "rows": rows,
        "files": [output.url(part.path) for part in parts],
        "columns": [dss_column(field.name, field.type) for field in written],
        "text": f"Wrote {rows:,} rows in {len(parts):,} file(s) to {output.url()}",
    }


def _one_cpu_each(shape: Shape) -> Shape:
    """Reading and writing use one thread, so only a process for each CPU keeps them all at work."""
    memory = min(PROCESS_BYTES, shape.memory_limit // shape.cpus)
    return replace(shape, workers=shape.workers * shape.cpus, cpus=1, memory=memory)


def _score_all(crew: Crew, output: Store, parts: list[_Part], preparation: tuple[Any, ...], rows: int) -> None:
    crew.all("prepare", *preparation)  # which also waits for what survivors of a loss were still writing
    while wave := [part for part in parts if not part.scored][: len(crew)]:
        for part in wave:
            part.upload = part.upload or output.begin_upload(part.path)
        results = crew.each("score", [(part.pieces, part.path, part.upload) for part in wave])
        for part, scored in zip(wave, results, strict=True):
            part.scored = scored
        emit("progress", text=f"Scored {sum(part.scored.rows for part in parts if part.scored):,} of {rows:,} rows")


def _publish(job: ScoreJob, output: Store, parts: list[_Part], claim: Claim) -> None:
    """S3 has no rename, so the marker goes first and comes back last; a failure takes the new files with it."""
    earlier, present = check_output(job, output), output.paths("")
    if job.appends and SUCCESS not in present:  # an append that was killed half way
        output.delete([path for path in present if any(f"-{writer}." in path for writer in claim.lapsed)])
    output.delete([SUCCESS])
    try:
        for part in parts:
            output.complete_upload(part.path, part.upload, part.scored.receipts)
            part.upload = ""
        claim.check()
    except (StorageError, JobError) as error:
        output.delete([part.path for part in parts])
        if SUCCESS in present and isinstance(error, StorageError):
            output.write(SUCCESS, b"")
        raise
    output.delete([path for path in earlier if path != SUCCESS])
    output.write(SUCCESS, b"")


def _abort(output: Store, part: _Part) -> None:
    if part.upload:
        output.abort_upload(part.path, part.upload)


def _warn_of_drift(context: Context, encoding: Encoding, parts: list[_Part], rows: int) -> None:
    missing: Counter[str] = sum((part.scored.missing for part in parts), Counter())
    unseen: Counter[str] = sum((part.scored.unseen for part in parts), Counter())
    for warning in sorted({warning for part in parts for warning in part.scored.warnings}):
        context.warn(warning)
    for name, count in sum((part.scored.unparsed for part in parts), Counter[str]()).items():
        context.warn(
            f"Column '{name}' has {count:,} value(s) that do not fit its type in the schema. They count as missing."
        )
    for column in encoding.inputs:
        if abs((share := missing[column.name] / rows) - column.missing_share) > _FAR_MISSING:
            context.warn(
                f"Column '{column.name}' is missing in {share:.0%} of the rows, against {column.missing_share:.0%} in "
                "training."
            )
        if (share := unseen[column.name] / rows) - column.pooled_share > _FAR_UNSEEN:
            context.warn(f"Column '{column.name}' has a category that training never saw in {share:.0%} of the rows.")
