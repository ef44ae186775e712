"""`engine: xgboost_ray`. Our workers read, encode and measure; xgboost_ray boosts, in an environment of its own."""

import sys
import time
from typing import Any

import numpy as np
import ray

from ....channel.events import emit, say
from ....cluster.packages import INSTALL_SECONDS, Packages, install_failure
from ....errors import JobError, SettingsError
from ....training.boosting.booster import begin, booster_of
from ....training.boosting.engine import BoostingPlan, OnProgress, Progress
from ....training.boosting.replay import replay
from ....training.data.binning import Matrices, build
from ....training.data.loading import HeldRows, TrainingData
from ....training.data.matrix_plan import MatrixPlan
from ....workers.worker import Worker
from .actor import XgboostRayActor

# xgboost_ray fails on XGBoost 2.1 and later, and that XGBoost on NumPy 2.
PINS = ["xgboost_ray==0.1.19", "xgboost==2.0.3", "numpy==1.26.4", "pandas==2.2.3", "pyarrow==25.0.1", "fsspec"]


def check_python() -> None:
    if sys.version_info >= (3, 13):
        raise SettingsError(
            "The xgboost_ray engine needs Python 3.10 to 3.12 on the cluster, which has a later one. Use the native "
            "engine."
        )


class XgboostRayEngine:
    def __init__(self, data: TrainingData, packages: Packages) -> None:
        self._data, self._pool, self._packages = data, data.pool, packages

    def fit(self, matrices: MatrixPlan, plan: BoostingPlan, start: Progress, on_progress: OnProgress) -> Progress:
        """xgboost_ray's metrics are averages of its actors', so it boosts every round and we then measure each."""
        model, margins = self._pool.with_recovery(lambda: self._boost(matrices, plan))

        def check() -> None:
            build(self._data, matrices)
            self._pool.connect()
            self._pool.collective(begin, plan.parameters, model)
            if not all(self._pool.collective(_agrees, margins)):
                raise JobError(
                    "This XGBoost reads xgboost_ray's model otherwise than the library did, so it was not stored. "
                    "Use the native engine."
                )

        self._pool.with_recovery(check)
        return Progress(model, replay(self._data, matrices, plan, model))

    def _boost(self, matrices: MatrixPlan, plan: BoostingPlan) -> tuple[bytes, list[Any]]:
        pool, settings = self._pool, self._data.settings
        build(self._data, matrices)
        shards = list(pool.all(_export))  # one for each actor, so xgboost_ray never has too few
        say("Training with xgboost_ray, in its pinned environment")
        # Without a placement group of its own, it has none to leave behind.
        environment = self._packages.environment(PINS) | {"env_vars": {"RXGB_USE_SPREAD_STRATEGY": "0"}}
        trainer: Any = (
            ray.remote(XgboostRayActor).options(num_cpus=0, max_concurrency=2, runtime_env=environment).remote()
        )
        try:
            options = {
                "num_actors": len(shards),
                "cpus_per_actor": pool.shape.cpus,
                "gpus_per_actor": 0,
                "max_actor_restarts": max(settings.max_restarts - pool.restarts, 0),
            }
            call = trainer.fit.remote(
                shards,
                matrices.encoding.feature_types,
                plan.parameters,
                plan.rounds,
                options,
                matrices.probe_rows().tolist(),
            )
            news, asked = {"round": 0}, trainer.news.remote()
            deadline = time.monotonic() + 2 * INSTALL_SECONDS + settings.wait_seconds
            while not ray.wait([call], timeout=1)[0]:
                pool.watch()
                if ray.wait([asked], timeout=0)[0]:
                    before, news, asked = news["round"], ray.get(asked), trainer.news.remote()
                    if news["round"] != before:
                        deadline = time.monotonic() + settings.stall_seconds + settings.wait_seconds
                        emit({"event": "round", "round": news["round"], "rounds": plan.rounds, "metrics": {}})
                if time.monotonic() > deadline:
                    raise JobError(
                        f"xgboost_ray stalled after round {news['round']}. Check that the cluster has room for its "
                        "actors, or use the native engine."
                    )
            model, margins, restarts = ray.get(call)
        except ray.exceptions.RuntimeEnvSetupError as error:
            raise install_failure(error) from error
        except ray.exceptions.RayError as error:
            cause = str(getattr(error, "cause", error)).strip().partition("\n")[0]
            raise JobError(
                f"xgboost_ray failed: {cause[:400]} Raise {settings.title('max_restarts')} if workers were lost, or "
                "use the native engine."
            ) from error
        finally:
            ray.kill(trainer)
        pool.restarts += restarts
        return model, margins


def _export(worker: Worker) -> tuple[bytes, list[str]]:
    """The training rows as pickled references into Ray's object store, and the columns that are no features."""
    plan, actual, blocks, at = worker.get(Matrices).plan, worker.get(Matrices).blocks[0].actual, [], 0
    extras = {"label": plan.encoding.target.to_booster(actual.values)}
    extras |= {} if actual.weights is None else {"weight": actual.weights}
    if len(actual.query_starts):
        extras["qid"] = np.searchsorted(actual.query_starts, np.arange(len(actual.values)), "right")
    for batch in worker.get(HeldRows).side(plan.split, False):
        columns = {f"f{index}": values for index, values in enumerate(plan.encoding.matrix(batch).T)}
        columns |= {name: values[at : at + len(batch)] for name, values in extras.items()}
        # As bytes, since xgboost_ray's NumPy 1 cannot unpickle NumPy 2's arrays.
        blocks.append(ray.put({name: (values.tobytes(), values.dtype.str) for name, values in columns.items()}))
        at += len(batch)
    return ray.cloudpickle.dumps(blocks), list(extras)


def _agrees(worker: Worker, margins: list[Any]) -> bool:
    """Whether the booster gives these margins for the probe rows."""
    ours = booster_of(worker).inplace_predict(worker.get(Matrices).plan.probe_rows(), predict_type="margin")
    return bool(np.allclose(ours, margins, rtol=1e-4, atol=1e-4 * np.abs(margins).max()))
