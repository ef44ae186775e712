"""The real scripts and workers, with threads in place of Ray's actors, so that a case takes a fraction of a second."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from importlib import import_module
from types import SimpleNamespace

from dku_ray_ml.launch.submission import checked
from dku_ray_ml.metrics.evaluation import Evaluation
from dku_ray_ml.storage.backends import open_stores
from dku_ray_ml.storage.credentials import FetchingKeyring
from dku_ray_ml.workers.context import Context
from dku_ray_ml.workers.sizing import Shape


class _LostError(Exception):
    pass


class ThreadCrew:
    """XGBoost's collective belongs to a thread, so these workers all-reduce for real."""

    lose_at = None  # a method: the first worker is replaced by a fresh one when that is first called

    def __init__(self, job, context, placed, worker):
        self.shape = placed[1]
        module, name = f"dku_ray_ml.jobs.{worker}".rsplit(".", 1)
        kind = getattr(import_module(module), name)
        self._fresh = lambda: (ThreadPoolExecutor(1), kind(job, 1, context.session.keyring, lambda: None))
        self._members = [self._fresh() for _ in range(self.shape.workers)]
        self.restarts = self.generation = 0

    def __len__(self):
        return len(self._members)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.all("rest")

    def persist(self, action):
        try:
            return action()
        except _LostError:
            self.all("rest")
            self._members[0], self.restarts, self.generation = self._fresh(), self.restarts + 1, self.generation + 1
            return action()

    def keep(self, count):
        self._members, self.generation = self._members[:count], self.generation + 1

    def all(self, method, *arguments, is_collective=False):
        return self.each(method, [arguments] * len(self))

    def each(self, method, arguments, is_collective=False):
        if method == self.lose_at and not self.restarts:
            raise _LostError
        calls = [
            thread.submit(_call, worker, method, _copy(own))
            for (thread, worker), own in zip(self._members, arguments, strict=False)
        ]
        return iter([_copy(call.result()) for call in calls])


def _call(worker, method, arguments):
    try:
        return getattr(worker, method)(*arguments)
    except Exception:
        worker.rest()
        raise


def _copy(value):
    return pickle.loads(pickle.dumps(value))


def use_threads(monkeypatch):
    """From here on, `dku_ray_ml.train`, `score` and the command run their jobs in this process."""

    def run_job(job, cluster, providers, problems, listen):
        keyring = FetchingKeyring(providers)
        job = checked(job, cluster, keyring, problems)
        script = import_module(f"dku_ray_ml.jobs.{job.kind}")
        monkeypatch.setattr(script, "Crew", ThreadCrew)
        monkeypatch.setattr(
            script,
            "reserve",
            lambda *_: (
                None,
                Shape(job.settings.workers or 1, 1, 0, int(job.ceilings.max_worker_memory_gb * 2**30) or 2**33),
            ),
        )
        session = SimpleNamespace(keyring=keyring, started=time.monotonic(), commit=lambda: None)
        result = script.run(job, Context(session, open_stores(job.locations, keyring), None))
        listen({"event": "done", **result})
        return result

    for member in vars(Evaluation).values():
        if hasattr(member, "lock"):  # before Python 3.12, all instances share a cached property's lock
            monkeypatch.setattr(member, "lock", nullcontext())
    monkeypatch.setattr("dku_ray_ml.launch.submission.run_job", run_job)
