import gc
from itertools import count
from pathlib import Path

import pytest

import dku_ray_ml
from tests.support.efforts import shorten
from tests.support.tables import write
from tests.support.threads import use_threads


@pytest.fixture(scope="session", autouse=True)
def _without_collecting_the_libraries():
    gc.freeze()


@pytest.fixture
def faults(monkeypatch):
    return use_threads(monkeypatch)


@pytest.fixture
def train(faults, tmp_path):
    """Trains on a path or a table, into a new folder unless `output` names one. One short manual fit, unless
    the settings say otherwise. One that is None is left unset.
    """
    numbers, few = count(), {"effort": "manual", "rounds": 8, "learning_rate": 0.5, "refit": False}

    def place(data):
        return (
            data
            if isinstance(data, (Path, str, type(None)))
            else write(tmp_path / f"table-{next(numbers)}.parquet", data)
        )

    def run(data, target, validation=None, output=None, **settings):
        output = output or tmp_path / f"model-{next(numbers)}"
        return dku_ray_ml.train(
            place(data),
            output,
            validation=place(validation),
            target=target,
            **{name: value for name, value in (few | settings).items() if value is not None},
        )

    return run


@pytest.fixture
def search(train, monkeypatch):
    """Trains under `standard` or `best`, shortened."""

    def run(data, target, effort="standard", sample=10**6, has_low_rung=False, **settings):
        if effort in ("standard", "best"):
            shorten(monkeypatch, effort, sample, has_low_rung)
        return train(data, target, effort=effort, **{"rounds": None, "learning_rate": None} | settings)

    return run
