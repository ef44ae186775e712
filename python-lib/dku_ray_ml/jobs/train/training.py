"""Training on a pool of workers: an engine, checkpoints and the stored run, put together."""

from ...channel.events import Event
from ...cluster.driver import Driver
from ...spec.jobs import TrainJob
from ...training.boosting.native import NativeEngine
from ...training.checkpoints import Checkpoints
from ...training.context import Training
from ...training.data.loading import TrainingData
from ...training.pipeline import train
from ...training.stages import Stages
from ...workers.pool import WorkerPool
from .publishing import publish
from .xgboost_ray_engine.engine import XgboostRayEngine


def train_and_publish(job: TrainJob, driver: Driver, pool: WorkerPool) -> Event:
    """The workers are released before the run is stored."""
    context = driver.context
    checkpoints = Checkpoints(job, context.stores["output"])
    with checkpoints.saved_on_failure():
        with pool:
            with context.phase("starting"):
                pool.with_recovery(pool.check_connections)
            with context.phase("reading"):
                data = TrainingData(job, context, pool)
                pool.with_recovery(data.load)
            engine = XgboostRayEngine(data, driver.packages) if job.settings.uses_xgboost_ray else NativeEngine(data)
            trained, workers = train(Training(data, engine, Stages(checkpoints))), len(pool)
        return publish(job, driver, trained, data.schemas["train"], workers, pool.restarts)
