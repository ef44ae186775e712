"""Forecasting on a pool of workers. Each writes a file, and none is seen until all are complete."""

from dataclasses import dataclass
from functools import reduce

import pyarrow as pa

from ...channel.events import Event, emit
from ...checks.forecast import METRICS, REPORT, forecast_schema
from ...checks.output_files import part_name, write_part
from ...cluster.driver import Driver
from ...errors import JobError
from ...forecasting.data import SeriesData
from ...forecasting.forecasts import ForecastPlan, ForecastSummary, forecast_batches
from ...forecasting.pipeline import prepare_forecast
from ...forecasting.report import document_of, plots_of
from ...model.documents import to_json
from ...pages.forecast import render_forecast
from ...spec.jobs import REPORT_FOLDER, ForecastJob
from ...storage.backends import open_store
from ...storage.streams import PartWriter
from ...table.dss_types import dss_column
from ...workers.pool import WorkerPool
from ...workers.worker import Worker
from ..output_files import OutputFiles


@dataclass(frozen=True)
class _Output:
    job: ForecastJob
    schema: pa.Schema
    uses_int96: bool


def forecast_and_publish(job: ForecastJob, driver: Driver, pool: WorkerPool) -> Event:
    context, report = driver.context, driver.context.stores.get(REPORT_FOLDER)
    with OutputFiles(job, context.stores["output"]) as files:
        with pool:
            with context.phase("reading"):
                data = SeriesData(job, context, pool)
            prepared, history = prepare_forecast(data), data.tables["history"].schema
            lean = job.model_copy(update={"sources": {}, "inventories": {}})
            schema = forecast_schema(job, history, prepared.plan.description.timeline)
            output = _Output(lean, schema, history.has_int96 or job.sources["history"].dialect is not None)
            with context.phase("forecasting"):
                summary = pool.with_recovery(lambda: _write_all(data, prepared.plan, output, files))
        if summary.series != prepared.selected.count:
            raise JobError(
                f"{summary.series:,} of {prepared.selected.count:,} series were forecast, so nothing was written. Run "
                "again."
            )
        document = document_of(data, prepared, summary)
        page = render_forecast(document, plots_of(prepared, summary, job.settings.coverage))

        def write_report() -> None:
            if report:
                report.write(METRICS, to_json(document))
                report.write(REPORT, page.encode())

        files.publish(driver.session, write_report)
    return {
        "forecast": document | {"by_step": []},  # which grows with the horizon
        "rows": summary.series * document["horizon"],
        "files": [context.stores["output"].url(path) for path in files.paths],
        "columns": [dss_column(field.name, field.type) for field in schema],
        "text": f"Wrote {document['horizon']:,} period(s) of {summary.series:,} series to {job.output.url}",
    }


def _write_all(data: SeriesData, plan: ForecastPlan, output: _Output, files: OutputFiles) -> ForecastSummary:
    """After a loss every file starts anew, since the workers may then share the series in another way."""
    data.load()
    emit({"event": "progress", "text": "Writing the forecast"})
    files.abort()
    uploads = [files.upload(part_name(output.job, rank)) for rank in range(len(data.pool))]
    replies = list(data.pool.each(_write, [(one.path, one.id) for one in uploads], plan, output))
    for upload, (receipts, summary) in zip(uploads, replies, strict=True):
        upload.receipts = receipts
        if not summary.series:
            files.abort(upload)
    return reduce(ForecastSummary.merge, (summary for _, summary in replies))


def _write(
    worker: Worker, upload: tuple[str, str], plan: ForecastPlan, output: _Output
) -> tuple[list[str], ForecastSummary]:
    summary, schema = ForecastSummary(), output.schema
    sink = PartWriter(open_store("output", output.job.output, worker.keyring), *upload)
    batches = (
        _typed(batch, schema, output.job)
        for batch in forecast_batches(worker, plan, schema.field(plan.time_column).type, summary)
    )
    write_part(output.job.output_dialect, sink, schema, filter(len, batches), output.uses_int96)
    return sink.finish(), summary


def _typed(batch: pa.Table, schema: pa.Schema, job: ForecastJob) -> pa.Table:
    """With the types of the history, and sorted. An output that is appended to may have further columns."""
    columns = {}
    for field in schema:
        column = batch[field.name] if field.name in batch.column_names else pa.nulls(len(batch))
        if pa.types.is_timestamp(field.type) and pa.types.is_string(column.type):
            column = column.cast(pa.timestamp("ms"))  # the text is in UTC, and does not say so
        columns[field.name] = column.cast(field.type)
    return pa.table(columns).sort_by([(name, "ascending") for name in (*job.settings.series, job.settings.time_column)])
