"""Trials, folds and members run at the same time, and the model does not show it."""

import random
import threading
import time
from collections import Counter
from functools import partial

import pytest

from dku_ray_ml.training.search import sample, scheduler
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import orders

ORDERS = orders(1400)[["seller", "size0", "size1", "size2", "price"]]


@pytest.fixture
def before_each_task(monkeypatch):
    """Takes a function, which is then called on the worker with each task's function and sample."""
    run_task = scheduler._run_task

    def install(hook):
        def _run_task(worker, function, token, *rest):
            hook(worker, function, token)
            return run_task(worker, function, token, *rest)

        _run_task.__module__, _run_task.__qualname__ = scheduler.__name__, "_run_task"  # as pickle looks it up
        monkeypatch.setattr(scheduler, "_run_task", _run_task)

    return install


@pytest.mark.parametrize(
    "settings", [{"effort": "best", "has_low_rung": True}, {"effort": "best", "sample": 400}, {"folds": 3}]
)
def test_neither_the_workers_nor_the_order_of_finishing_change_the_model(settings, search, before_each_task):
    def stored(workers, cpus):
        run = search(ORDERS, "price", workers=workers, cpus_per_worker=cpus, **settings)
        predictions = list(run.model.predict(ORDERS)["prediction"])
        folds = run.metrics["cross_validation"] or {"folds": []}
        lines = [(one["label"], one["is_kept"]) for one in run.metrics["search"]["tried"]]
        return predictions + [fold["rmse"] for fold in folds["folds"]], lines

    alone, delays = stored(1, 1), random.Random(0)
    before_each_task(lambda *_: time.sleep(delays.random() / 20))

    for values, lines in (stored(3, 1), stored(2, 4)):
        assert (values, lines) == (pytest.approx(alone[0], rel=1e-6), alone[1])


@pytest.mark.parametrize(("workers", "cpus"), [(3, 1), (1, 3)])
@pytest.mark.parametrize(
    ("settings", "step"),
    [
        ({"effort": "manual", "trials": 5}, "run_trial"),
        ({"effort": "best"}, "_fit_member"),
        ({"folds": 3}, "can_validate"),
        ({"folds": 3}, "_fit_member"),
    ],
    ids=["candidates", "members", "the searches of folds", "the fits of folds"],
)
def test_three_tasks_are_under_way_at_once(settings, step, workers, cpus, search, before_each_task):
    """The first three wait for one another, so they fail if they run in turn."""
    barrier, numbers = threading.Barrier(3, timeout=20), iter(range(100))
    before_each_task(lambda _, function, __: function.func.__name__ == step and next(numbers) < 3 and barrier.wait())

    search(ORDERS[:300], "price", workers=workers, cpus_per_worker=cpus, **settings)

    assert (next(numbers) >= 3, barrier.broken) == (True, False)


def test_a_lost_worker_costs_only_its_own_trial_and_its_own_copy_of_the_sample(
    search, faults, before_each_task, monkeypatch
):
    started, copies, make = Counter(), [], sample.Sample.__init__
    monkeypatch.setattr(sample.Sample, "__init__", lambda self, *given: (copies.append(1), make(self, *given))[1])
    run = partial(search, ORDERS, "price", "manual", trials=5, rounds=5, workers=3)
    run()
    calls, faults.calls, is_lost = faults.calls, [], threading.Event()

    def hold_until_the_loss(_, function, __):
        if function.func.__name__ == "run_trial":
            started[function.keywords["candidate"].label] += 1
            is_lost.wait(20)

    before_each_task(hold_until_the_loss)
    monkeypatch.setattr("dku_ray_ml.workers.pool.warn", lambda _: is_lost.set())
    faults.at[calls.index("run_trial") + 2] = Loss.DIED  # as the third starts, beside two others
    assert len(copies) == 3

    assert run().metrics["restarts"] == 1
    assert (faults.calls.count("run_trial"), len(copies)) == (calls.count("run_trial") + 1, 3 + 4)
    assert sorted(started.values()) == [1, 1, 1, 1, 2]


def test_tasks_and_samples_that_do_not_fit_in_memory_together_take_turns(search, before_each_task, monkeypatch):
    held, threads = [], []
    monkeypatch.setattr(scheduler, "_MEMORY_SHARE", 1e-9)
    monkeypatch.setattr(
        scheduler, "TaskContext", lambda *given, make=scheduler.TaskContext: threads.append(given[1]) or make(*given)
    )
    before_each_task(lambda worker, *_: held.append(len(worker.samples)))

    search(ORDERS[:300], "price", folds=2, cpus_per_worker=4)

    assert (set(held), set(threads)) == ({1}, {4})


def test_only_the_best_third_of_the_settings_get_all_the_rows(search, before_each_task):
    trials = []
    before_each_task(lambda _, function, __: function.func.__name__ == "run_trial" and trials.append(function.keywords))

    lines = search(ORDERS, "price", trials=10, has_low_rung=True).metrics["search"]["tried"]

    settings = [one for one in trials if "rees" in one["candidate"].label and one["candidate"].label != "Medium trees"]
    low, high = (
        [one["candidate"].label for one in settings if bool(one["rung"].training_rows) is is_low]
        for is_low in (True, False)
    )
    assert (len(low), len(high)) == (9, 3)
    assert {line["label"] for line in lines if line["is_kept"]} & set(low) <= set(high)
