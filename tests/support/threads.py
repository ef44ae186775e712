"""The real jobs, pool and workers, with threads in place of Ray's actors, so that a case takes a moment."""

import pickle
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from types import SimpleNamespace

from dku_ray_ml.cluster.driver import Driver
from dku_ray_ml.jobs.dispatch import run_with
from dku_ray_ml.launch.submission import checked, log_event
from dku_ray_ml.storage.backends import open_stores
from dku_ray_ml.storage.credentials import FetchingKeyring
from dku_ray_ml.workers.context import Context
from dku_ray_ml.workers.handles import Loss
from dku_ray_ml.workers.in_process import ThreadHandle, ThreadRuntime
from dku_ray_ml.workers.pool import WorkerPool
from dku_ray_ml.workers.sizing import Shape


class FakeClock:
    """It moves only when somebody waits."""

    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@dataclass
class Faults:
    """`at` maps a call's number, counted over all workers, or its step's name, to what befalls the worker then.

    That is a `Loss` before the call, "dies after" it, or "hangs". Each strikes once.
    """

    at: dict = field(default_factory=dict)
    seat: int | None = None  # set: only this worker's calls count
    has_room: bool = True  # for a replacement
    calls: list = field(default_factory=list)  # the steps' names
    clock: FakeClock = field(default_factory=FakeClock)


class _Handle(ThreadHandle):
    def __init__(self, seat, keyring, faults):
        super().__init__(seat, keyring, faults.clock)
        self._faults, self._fault = faults, None

    def send(self, call, in_own_thread=False):
        faults = self._faults
        if self.loss is None and faults.seat in (None, self.seat):
            function, arguments, _ = pickle.loads(call)
            step = (arguments[0].func if in_own_thread else function).__name__
            self._fault = faults.at.pop(len(faults.calls), None) or faults.at.pop(step, None)
            faults.calls.append(step)
        if isinstance(self._fault, Loss):
            self.dismiss(self._fault)
        return Future() if self._fault == "hangs" else super().send(call, in_own_thread)

    def fetch(self, ticket):
        if self._fault == "dies after":
            self.dismiss(Loss.DIED)
        return super().fetch(ticket)

    def poll(self, is_urgent=False):
        if self._fault == "hangs":
            self._faults.clock.sleep(100)
        else:
            super().poll()


@dataclass
class _Runtime(ThreadRuntime):
    faults: Faults = None

    def start(self, seat):
        handle = _Handle(seat, self.keyring, self.faults)
        if self.faults.calls and not self.faults.has_room:
            handle.is_started, handle.deadline = False, self.clock.monotonic() + 5
        return handle

    def unfinished(self, tickets, seconds, until_first=False):
        return super().unfinished(tickets, min(seconds, 0.3), until_first)  # a survivor that is stuck is soon given up


def use_threads(monkeypatch):
    """From here on, `dku_ray_ml.train`, `score` and the command run their jobs in this process. Gives their faults."""
    faults = Faults()

    class ThreadDriver(Driver):
        def start_workers(self, job, demand, adapt=None):
            memory = int(job.ceilings.max_worker_memory_gb * 2**30) or 2**33
            shape = Shape(job.settings.workers or 1, job.settings.cpus_per_worker or 1, 0, memory)
            return WorkerPool(job, _Runtime(shape, self.session.keyring, faults.clock, faults))

    def run_job(job, cluster, providers, problems, listen=log_event):
        keyring = FetchingKeyring(providers)
        job = checked(job, cluster, keyring, problems)
        context = Context(open_stores(job.locations, keyring), time.monotonic())
        result = run_with(job, ThreadDriver(context, SimpleNamespace(keyring=keyring, commit=lambda: None), None))
        listen({"event": "done", **result})
        return result

    monkeypatch.setattr("dku_ray_ml.launch.submission.run_job", run_job)
    return faults
