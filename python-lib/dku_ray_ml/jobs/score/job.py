"""The scoring job. Output files are uploads that stay unseen until every row is scored."""

import math
from collections import Counter
from dataclasses import dataclass, field
from itertools import starmap

from ...channel.events import Event, emit, say
from ...checks.changed_columns import change_warnings, check_no_file_lacks, check_none_broken
from ...checks.output_files import part_name
from ...checks.scored import scored_schema
from ...cluster.driver import Driver
from ...errors import JobError
from ...features.hints import as_trained, scoring_hints
from ...model.runs import open_run
from ...predict.input_check import InputCheck, merged
from ...spec.jobs import ScoreJob
from ...spec.locations import Dialect
from ...table.dss_types import dss_column
from ...table.schema import unparsed_warning
from ...table.shares import Piece
from ...workers.pool import WorkerPool
from ...workers.sizing import SCORING_COST, Demand, network_demand, one_cpu_each
from ...workers.survey import survey
from ..output_files import OutputFiles
from .one_file import join_and_publish
from .worker import Assignment, Scored, prepare, score

_ROWS_PER_FILE = 5_000_000  # what a lost worker costs at most
_COST_TO_EXPLAIN = 40 * SCORING_COST


@dataclass
class _File:
    pieces: list[Piece]
    path: str
    dialect: Dialect | None
    scored: Scored = field(default_factory=Scored)


def run(job: ScoreJob, driver: Driver) -> Event:
    context, inventory = driver.context, job.inventories["data"]
    model = open_run(context.stores["model"], job.settings.run)
    job, encoding = as_trained(job, model.features), model.encoding
    cost = _COST_TO_EXPLAIN if job.settings.explain else SCORING_COST
    demand = Demand(inventory.rows, cost * len(encoding.owners), 0)
    if model.is_ludwig:
        driver, demand = driver.with_ludwig(), network_demand(inventory.rows, is_training=False)
    check = InputCheck(encoding, model.checked_features)
    with OutputFiles(job, context.stores["output"]) as output:
        with driver.start_workers(job, demand, one_cpu_each) as pool:
            table = survey(pool, job, "data", context.stores["data"], scoring_hints(model.features))
            schema = table.schema
            written, rows = scored_schema(job, schema, model.features), sum(table.rows)
            check_no_file_lacks(job.settings, check, schema)
            context.warn(*schema.warnings, *(schema.columns[name].warning for name in encoding.needed))
            say(f"Scoring {rows:,} rows with run {model.id}")
            # A text file can only be read from its start, so more files would parse it more often.
            waves = math.ceil(rows / len(pool) / _ROWS_PER_FILE) if schema.is_parquet else 1
            shares = table.shares(min(waves * len(pool), rows))
            files = [_file(job, number, pieces) for number, pieces in enumerate(shares)]
            lean = job.model_copy(update={"data": job.data.without_files(), "inventories": {}})

            def attempt() -> None:
                # This also waits for what the survivors of a loss were still writing.
                pool.all(prepare, lean, model.checked_features, model.model_files, schema, written)
                _score_all(pool, output, files, rows)

            pool.with_recovery(attempt)
            if (scored := sum(file.scored.rows for file in files)) != rows:
                raise JobError(f"{scored:,} of {rows:,} rows were scored, so nothing was written. Run again.")
            seen = merged(file.scored.seen for file in files)
            check_none_broken(job.settings, check, seen)
            if job.output_file:
                join_and_publish(job, pool, context.stores["output"], output, driver.session)
        if not job.output_file:
            output.publish(driver.session)
    urls = [context.stores["output"].url(path) for path in ([job.output_file] if job.output_file else output.paths)]
    unparsed: Counter[str] = sum((file.scored.unparsed for file in files), Counter())
    context.warn(*starmap(unparsed_warning, unparsed.items()), *change_warnings(encoding, check, seen))
    return {
        "run": model.id,
        "rows": rows,
        "files": urls,
        "columns": [dss_column(field.name, field.type) for field in written],
        "text": f"Wrote {rows:,} rows in {len(urls):,} file(s) to {urls[0] if job.output_file else job.output.url}",
    }


def _file(job: ScoreJob, number: int, pieces: list[Piece]) -> _File:
    name, dialect = part_name(job, number), job.output_dialect
    if job.output_file and dialect and number:  # only the first part has the header and the byte order mark
        dialect = dialect.model_copy(update={"header": False, "encoding": "utf-8"})
    return _File(pieces, f"{job.parts_folder}/{name}" if job.output_file else name, dialect)


def _score_all(pool: WorkerPool, output: OutputFiles, files: list[_File], rows: int) -> None:
    while wave := [file for file in files if not file.scored.receipts][: len(pool)]:
        uploads = [output.upload(file.path) for file in wave]
        assignments = [
            Assignment(file.pieces, file.path, upload.id, file.dialect)
            for file, upload in zip(wave, uploads, strict=True)
        ]
        for file, upload, scored in zip(wave, uploads, pool.each(score, assignments), strict=True):
            file.scored, upload.receipts = scored, scored.receipts
        emit({"event": "progress", "text": f"Scored {sum(file.scored.rows for file in files):,} of {rows:,} rows"})
