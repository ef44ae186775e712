"""Searching hyperparameters, and the settings that an engine cannot honour."""

from pathlib import Path

import pytest

from dku_ray_ml.errors import InputError, StorageError
from tests.support.tables import customers, write

DATA, TEST = customers(), customers(seed=1)
SEARCH = {"trials": 8, "rounds": 10, "xgboost_params": {"reg_lambda": 2}}


def test_the_best_trial_is_stored_poor_ones_are_pruned_and_set_values_stay(train):
    run = train(DATA, "churn", TEST, **SEARCH)

    trials, used = run.metrics["trials"], run.record["xgboost_parameters"]
    (best,) = [trial for trial in trials if trial["is_best"]]
    assert set(best["parameters"]) == {"max_depth", "min_child_weight", "subsample", "colsample_bytree"}
    assert used.items() >= {"learning_rate": 0.5, "lambda": 2, **best["parameters"]}.items()
    alone = train(DATA, "churn", TEST, rounds=10, xgboost_params=best["parameters"] | {"lambda": 2})
    assert run.booster_bytes == alone.booster_bytes
    assert min(trial["value"] for trial in trials if not trial["is_pruned"]) == best["value"]
    assert trials[0]["parameters"] == {"max_depth": 6, "min_child_weight": 1, "subsample": 1, "colsample_bytree": 1}
    assert {trial["rounds"] < 10 for trial in trials if trial["is_pruned"]} == {True}
    assert Path(run.report).read_text().count("<td>Pruned</td>") == sum(trial["is_pruned"] for trial in trials)


def test_a_search_resumes_after_its_last_stored_trial(train, tmp_path, monkeypatch, capsys):
    data = write(tmp_path / "data.parquet", DATA)
    whole = train(data, "churn", refit=True, **SEARCH)

    def fail_after_trial_7(text):
        if text.startswith("Trial 7"):
            raise StorageError("the cluster died")

    with monkeypatch.context() as patch:
        patch.setattr("dku_ray_ml.training.tuning.say", fail_after_trial_7)
        with pytest.raises(StorageError):
            train(data, "churn", output=tmp_path / "out", refit=True, **SEARCH)
    resumed = train(data, "churn", output=tmp_path / "out", refit=True, **SEARCH)

    assert "Resuming after trial 7" in capsys.readouterr().out
    assert (resumed.metrics["trials"], resumed.booster_bytes) == (whole.metrics["trials"], whole.booster_bytes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"trials": 2, "engine": "xgboost_ray"}, r"cannot honour 'Trials'"),
        ({"engine": "xgboost_ray", "xgboost_params": {"device": "cuda"}}, "cannot honour 'GPUs"),
        ({"engine": "xgboost_ray", "environment": "cluster"}, "preset forbids"),
        ({"gpus_per_worker": 1, "workers": 3, "max_gpus": 2}, "3 GPUs, but the preset allows 2"),
        ({"gpus_per_worker": 1, "xgboost_params": {"device": "cpu"}}, "device=cpu"),
    ],
)
def test_what_an_engine_cannot_honour_is_an_error(settings, message, train):
    with pytest.raises(InputError, match=message):
        train(DATA, "churn", **settings)
