"""The training job. It asks for its workers first, and imports the rest while they start."""

from ...channel.events import Event
from ...cluster.driver import Driver
from ...imports import gc_paused
from ...spec.jobs import TrainJob
from ...workers.sizing import training_demand


def run(job: TrainJob, driver: Driver) -> Event:
    rows, columns = sum(inventory.rows for inventory in job.inventories.values()), job.inventories["train"].columns
    demand = training_demand(rows, columns, job.settings)
    if job.settings.uses_xgboost_ray:
        from .xgboost_ray_engine.engine import check_python

        check_python()
    with driver.context.phase("starting"):
        pool = driver.start_workers(job, demand)
        pool.needed_bytes = demand.bytes
        with gc_paused():
            from .training import train_and_publish
    return train_and_publish(job, driver, pool)
