"""The forecasting job. It asks for its workers first, and imports the rest while they start."""

from ...channel.events import Event
from ...cluster.driver import Driver
from ...imports import gc_paused
from ...spec.jobs import ForecastJob
from ...workers.sizing import forecast_demand, one_cpu_each


def run(job: ForecastJob, driver: Driver) -> Event:
    history = job.inventories["history"]
    with driver.context.phase("starting"):
        pool = driver.start_workers(job, forecast_demand(history.rows, history.columns), one_cpu_each)
        with gc_paused():
            from .publishing import forecast_and_publish
    return forecast_and_publish(job, driver, pool)
