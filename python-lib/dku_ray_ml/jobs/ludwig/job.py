"""The Ludwig training job."""

from ...channel.events import Event
from ...checks.ludwig import plan_ludwig
from ...cluster.driver import Driver
from ...ludwig.config import needs_one_worker
from ...ludwig.plan import Plan
from ...spec.jobs import LudwigJob, TrainJob
from ...training.checkpoints import Checkpoints
from ...training.data.loading import TrainingData
from ...training.ludwig.pipeline import train
from ...training.stages import Stages
from ...workers.sizing import network_demand
from .publishing import publish


def run(job: LudwigJob, driver: Driver) -> Event:
    """The workers are released before the run is stored."""
    context, driver = driver.context, driver.with_ludwig()
    plan, _ = plan_ludwig(job, context.stores["train"])
    if needs_one_worker(plan.config):
        job = job.model_copy(update={"settings": job.settings.model_copy(update={"workers": 1})})
    as_training, settings = _as_train_job(job, plan), job.settings
    checkpoints = Checkpoints(as_training, context.stores["output"], [plan.targets, settings.config, settings.epochs])
    with checkpoints.saved_on_failure():
        with context.phase("starting"):
            pool = driver.start_workers(job, network_demand(job.inventories["train"].rows))
        with pool:
            with context.phase("starting"):
                pool.with_recovery(pool.check_connections)
            with context.phase("reading"):
                data = TrainingData(as_training, context, pool, plan.roles)
                pool.with_recovery(data.load)
            trained, workers = train(data, Stages(checkpoints), plan, settings), len(pool)
        return publish(job, driver, data, trained, workers)


def _as_train_job(job: LudwigJob, plan: Plan) -> TrainJob:
    """For the code that reads, splits and measures the rows of any training."""
    shared = {name: getattr(job, name) for name in LudwigJob.model_fields if name not in ("kind", "settings")}
    return TrainJob(**shared, settings=plan.train_settings(job.settings))
