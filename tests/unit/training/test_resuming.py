"""Which checkpoints a run takes up, and that no interruption changes the model."""

import time
from contextlib import suppress
from types import SimpleNamespace

import pytest

from dku_ray_ml.errors import JobError
from dku_ray_ml.training.boosting.native import _RoundLog
from dku_ray_ml.training.checkpoints import Checkpoints
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import customers, orders, write

SETTINGS = {"checkpoint_seconds": 1e-9, "xgboost_params": {"subsample": 0.7, "colsample_bylevel": 0.7}}


@pytest.fixture
def after_a_failure(train, tmp_path):
    """Trains into a folder where a first run failed at its very end, as it could not be stored."""
    data, output = write(tmp_path / "data.parquet", customers()), tmp_path / "out"

    def run(first, second, between=lambda: None):
        output.mkdir()
        (output / "runs").write_text("in the way")
        with pytest.raises(Exception, match="Cannot write"):
            train(data, "churn", output=output, **SETTINGS, **first)
        (output / "runs").unlink()
        between()
        return train(data, "churn", output=output, **SETTINGS, **second)

    return run


@pytest.mark.parametrize("settings", [{}, {"refit": True, "early_stopping_rounds": 2}])
def test_it_resumes_whatever_the_resources(settings, after_a_failure, train, tmp_path, capsys):
    run = after_a_failure(settings, {**settings, "workers": 2, "timeout_minutes": 9})

    assert f"Resuming after the {'refit' if settings else 'evaluation'}," in capsys.readouterr().out
    whole = train(customers(), "churn", **SETTINGS, **settings)
    assert (run.booster_bytes, run.metrics["history"]) == (whole.booster_bytes, whole.metrics["history"])
    assert not (tmp_path / "out/checkpoints").exists()


@pytest.mark.parametrize("change", [{"seed": 1}, {"rounds": 9}, {"resume": False}, {"budget_minutes": 5}, None])
def test_it_starts_afresh_when_a_setting_or_a_file_changed(change, after_a_failure, tmp_path, capsys):
    after_a_failure({}, change or {}, lambda: change or write(tmp_path / "data.parquet", customers(seed=1)))

    assert "Resuming" not in capsys.readouterr().out
    # Another run's checkpoint stays. One that was passed over goes, or the next run would take it up.
    assert len(list(tmp_path.glob("out/checkpoints/*/*"))) == (change != {"resume": False})


@pytest.mark.parametrize(
    "settings",
    [
        {"effort": "best", "folds": 2, "calibrate": True},
        {"effort": "quick", "trials": 2, "early_stopping_rounds": 2, "threshold": "auto"},
    ],
)
def test_a_run_that_is_stopped_after_every_checkpoint_ends_as_an_undisturbed_one(
    settings, search, tmp_path, monkeypatch
):
    data, save, steps = (
        write(tmp_path / "data.parquet", orders(300)[["seller", "size0"]].assign(y=orders(300)["price"] > 25)),
        Checkpoints.offer,
        [],
    )
    settings = settings | {"rounds": 2, "refit": True, "output": tmp_path / "out", "promote": "always"}
    undisturbed = search(data, "y", **settings)

    def stop(self, checkpoint):
        save(self, checkpoint)
        if checkpoint.progress and checkpoint.progress not in steps:
            steps.append(checkpoint.progress)
            raise JobError("stopped")

    monkeypatch.setattr(Checkpoints, "offer", stop)
    resumed = None
    while not resumed:
        with suppress(JobError):
            resumed = search(data, "y", **settings)

    in_refit = "model 2 of the refit" if settings["effort"] == "best" else "round 2 of the refit"
    assert {"the search", "inner fold 1 of the fit", "the evaluation", in_refit} < set(steps)
    assert (resumed.booster_bytes, resumed.features) == (undisturbed.booster_bytes, undisturbed.features)
    assert all(
        resumed.metrics[key] == undisturbed.metrics[key] for key in ("final", "cross_validation", "search", "trials")
    )


RANKING = {"task": "ranking", "group": "query"}


@pytest.mark.parametrize(
    ("parameters", "more"),
    [
        *(({name: 0.7}, {}) for name in ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")),
        ({"subsample": 0.7, "colsample_bylevel": 0.7, "num_parallel_tree": 2}, {}),
        ({"lambdarank_pair_method": "mean"}, RANKING),
        ({"subsample": 0.7}, RANKING),
    ],
)
def test_a_run_cut_short_at_any_round_ends_with_the_undisturbed_model(parameters, more, train, tmp_path, monkeypatch):
    frame = customers().assign(churn=lambda rows: rows["churn"] == "yes", query=lambda rows: rows.index // 20)
    data, tell = write(tmp_path / "data.parquet", frame), _RoundLog.tell
    settings = {**SETTINGS, "xgboost_params": parameters, "workers": 2, "output": tmp_path / "out", **more}

    def stop_at_rounds_2_and_5(self, metrics, history):
        if metrics["round"] in (2, 5):
            raise JobError("stopped")

    monkeypatch.setattr("dku_ray_ml.training.boosting.native._SNAPSHOT_BYTES_PER_SECOND", 1e18)
    monkeypatch.setattr("dku_ray_ml.training.boosting.native._CALL_SECONDS", 0)
    monkeypatch.setattr(_RoundLog, "tell", stop_at_rounds_2_and_5)
    for _ in range(2):
        with pytest.raises(JobError, match="stopped"):
            train(data, "churn", **settings)
    resumed = train(data, "churn", **settings)
    monkeypatch.setattr(_RoundLog, "tell", tell)
    monkeypatch.setattr("dku_ray_ml.training.boosting.native._CALL_SECONDS", 60)

    assert resumed.booster_bytes == train(data, "churn", **settings).booster_bytes


def test_finished_folds_are_kept_when_checkpoints_are_only_for_a_stop(train, faults, tmp_path, capsys):
    data, settings = write(tmp_path / "a.parquet", customers()), {"folds": 3, "checkpoint_seconds": 0}
    undisturbed = train(data, "churn", **settings)
    third = [number for number, step in enumerate(faults.calls) if step == "_measure_fold"][2]
    faults.calls.clear()
    faults.at[third] = Loss.DIED
    with pytest.raises(JobError):
        train(data, "churn", output=tmp_path / "out", max_restarts=0, **settings)

    resumed = train(data, "churn", output=tmp_path / "out", **settings)

    assert "Resuming after the fit of fold 3" in capsys.readouterr().out
    assert resumed.metrics["cross_validation"] == undisturbed.metrics["cross_validation"]
    assert not (tmp_path / "out/checkpoints").exists()


def test_the_trials_of_all_folds_share_one_time_budget(train, faults, monkeypatch):
    """On this clock, each trial takes a minute."""
    start = time.monotonic()
    clock = SimpleNamespace(monotonic=lambda: start + 60 * faults.calls.count("run_trial"))
    monkeypatch.setattr("dku_ray_ml.training.search.budget.time", clock)

    run = train(customers(400), "churn", folds=3, trials=50, budget_minutes=24, rounds=2)

    assert 15 < faults.calls.count("run_trial") <= 24
    assert len(run.metrics["trials"]) > 3
    assert f"The time ran out with {len(run.metrics['trials'])} of 50 trials run." in run.metrics["warnings"]
