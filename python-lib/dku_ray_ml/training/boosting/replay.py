"""The history of a booster that the workers did not grow together."""

from ...workers.worker import Worker
from ..data.binning import build
from ..data.loading import TrainingData
from ..data.matrix_plan import MatrixPlan
from .booster import begin, round_metrics
from .engine import BoostingPlan, History


def replay(data: TrainingData, matrices: MatrixPlan, plan: BoostingPlan, booster: bytes) -> History:
    """The metrics of each of its rounds, until the `plan` is over."""

    def attempt() -> History:
        build(data, matrices)
        data.pool.connect()
        return next(data.pool.collective(_replay, plan, booster))

    return data.pool.with_recovery(attempt)


def _replay(worker: Worker, plan: BoostingPlan, booster: bytes) -> History:
    begin(worker, plan.parameters, booster)
    history: History = []
    while not plan.is_over(history):
        history.append(round_metrics(worker, plan.metrics, len(history) + 1))
        worker.heartbeat()
    return history
