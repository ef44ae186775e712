"""These tests run in a Python that has Ludwig, on threads. `tests/cluster/ludwig/test_in_process.py` starts them."""

from itertools import count

import pytest

import dku_ray_ml
from tests.support.networks import EVERY_TYPE, TARGETS
from tests.support.tables import reviews, write
from tests.support.threads import use_threads

QUICK = {"combiner": {"type": "concat", "num_fc_layers": 1, "output_size": 16}, "trainer": {"learning_rate": 0.02}}


@pytest.fixture(autouse=True)
def faults(monkeypatch):
    pytest.importorskip("ludwig", reason="needs a Python that has Ludwig: see docs/testing.md")
    return use_threads(monkeypatch)


@pytest.fixture
def train(tmp_path):
    numbers = count()

    def run(frame, *targets, output=None, config=(), **settings):
        data = write(tmp_path / f"table-{next(numbers)}.parquet", frame) if hasattr(frame, "columns") else frame
        output = output or tmp_path / f"model-{next(numbers)}"
        settings = {"epochs": 6, "config": QUICK | dict(config)} | settings
        return dku_ray_ml.train_ludwig(data, output, targets=list(targets), **settings)

    return run


@pytest.fixture(scope="session")
def every_type(tmp_path_factory):
    """A run with every type of input, and five targets."""
    pytest.importorskip("ludwig")
    folder, rows = tmp_path_factory.mktemp("every-type"), reviews(1500)
    rows.loc[:1, "review"] += " zebediah"
    with pytest.MonkeyPatch.context() as patch:
        use_threads(patch)
        data = write(folder / "data.parquet", rows)
        return dku_ray_ml.train_ludwig(
            data, folder / "model", targets=TARGETS, config=EVERY_TYPE, epochs=10, segments="city"
        )
