"""`engine: xgboost_ray`. Our workers read, encode and measure; the library boosts, in an environment of its own."""

import sys
import time
from collections.abc import Callable
from typing import Any

import ray

from ....channel.events import emit, say
from ....cluster.packages import INSTALL_SECONDS, install_failure
from ....errors import JobError, SettingsError
from ....spec.settings import TrainSettings
from ....training.boosting.engine import Fit
from ....training.checkpoints import Progress
from ....training.data.loading import Preparation
from ....training.data.matrix_plan import Layout
from ....workers.context import Context
from ....workers.pool import Crew

# The library fails on XGBoost 2.1 and later, and that XGBoost on NumPy 2.
PINS = ["xgboost_ray==0.1.19", "xgboost==2.0.3", "numpy==1.26.4", "pandas==2.2.3", "pyarrow==25.0.1", "fsspec"]


def check_python() -> None:
    if sys.version_info >= (3, 13):
        raise SettingsError(
            "The xgboost_ray engine needs Python 3.10 to 3.12 on the cluster, which has a later one. Use the native "
            "engine."
        )


class _Trainer:
    """An actor in the pinned environment."""

    def __init__(self) -> None:
        from . import fit as library_fit

        self._library = library_fit

    def fit(self, *arguments: Any) -> Any:
        return self._library.fit(*arguments)

    def news(self) -> dict[str, int]:
        return dict(self._library.NEWS)


class LibraryEngine:
    def __init__(self, settings: TrainSettings, context: Context, crew: Crew, preparation: Preparation) -> None:
        self._settings, self._context, self._crew, self._preparation = settings, context, crew, preparation

    def fit(self, layout: Layout, fit: Fit, start: Progress, on_progress: Callable[[Progress], None]) -> Progress:
        """The library's metrics are averages of its actors', so it boosts every round and we then judge each."""
        model, margins = self._crew.persist(lambda: self._boost(layout, fit))

        def replay() -> Progress:
            self._preparation.gather(layout)
            self._crew.all("begin", fit.parameters, fit.goal, model, is_collective=True)
            if not all(self._crew.all("agrees", margins, is_collective=True)):
                raise JobError(
                    "This XGBoost reads xgboost_ray's model otherwise than the library did, so it was not stored. "
                    "Use the native engine."
                )
            history: list[dict[str, Any]] = []
            while not fit.is_over(history):
                history.append(next(self._crew.all("figures", len(history) + 1, is_collective=True)))
            return Progress(model, history)

        return self._crew.persist(replay)

    def _boost(self, layout: Layout, fit: Fit) -> tuple[bytes, list[Any]]:
        crew, settings = self._crew, self._settings
        self._preparation.build(layout)
        shards = list(crew.all("export"))  # one for each actor, so the library never has too few
        say("Training with xgboost_ray, in its pinned environment")
        # Without a placement group of its own, the library has none to leave behind.
        environment = self._context.packages.environment(PINS) | {"env_vars": {"RXGB_USE_SPREAD_STRATEGY": "0"}}
        trainer: Any = ray.remote(_Trainer).options(num_cpus=0, max_concurrency=2, runtime_env=environment).remote()
        try:
            options = {
                "num_actors": len(shards),
                "cpus_per_actor": crew.shape.cpus,
                "gpus_per_actor": 0,
                "max_actor_restarts": settings.max_restarts - crew.restarts,
            }
            call = trainer.fit.remote(
                shards, layout.encoding.feature_types, fit.parameters, fit.rounds, options, layout.probe_rows().tolist()
            )
            news, asked, deadline = (
                {"round": 0},
                trainer.news.remote(),
                time.monotonic() + 2 * INSTALL_SECONDS + settings.wait_seconds,
            )
            while not ray.wait([call], timeout=1)[0]:
                crew.watch()
                if ray.wait([asked], timeout=0)[0]:
                    before, news, asked = news["round"], ray.get(asked), trainer.news.remote()
                    if news["round"] != before:
                        deadline = time.monotonic() + settings.stall_seconds + settings.wait_seconds
                        emit("round", round=news["round"], rounds=fit.rounds, metrics={})
                if time.monotonic() > deadline:
                    raise JobError(
                        f"xgboost_ray stalled after round {news['round']}. Check that the cluster has room for its "
                        "actors, or use the native engine."
                    )
            model, margins, restarts = ray.get(call)
        except ray.exceptions.RuntimeEnvSetupError as error:
            raise install_failure(error) from None
        except ray.exceptions.RayError as error:
            cause = str(getattr(error, "cause", error)).strip().partition("\n")[0]
            raise JobError(
                f"xgboost_ray failed: {cause[:400]} Raise {settings.title('max_restarts')} if workers were lost, or "
                "use the native engine."
            ) from None
        finally:
            ray.kill(trainer)
        crew.restarts += restarts
        return model, margins
