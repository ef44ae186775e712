"""Searching hyperparameters, and the settings that an engine cannot honour."""

from pathlib import Path

import pytest

from dku_ray_ml.errors import InputError, JobError
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import customers, write

DATA, TEST = customers(), customers(seed=1)
SEARCH = {"trials": 8, "rounds": 10, "xgboost_params": {"reg_lambda": 2}}


def test_the_best_trial_is_stored_and_set_values_stay(train):
    run = train(DATA, "churn", TEST, **SEARCH)

    trials, used = run.metrics["trials"], run.record["xgboost_parameters"]
    (best,) = [trial for trial in trials if trial["is_best"]]
    assert used.items() >= {"learning_rate": 0.5, "lambda": 2, **best["parameters"]}.items()
    assert not any({"learning_rate", "lambda"} & trial["parameters"].keys() for trial in trials)
    alone = train(DATA, "churn", TEST, rounds=10, xgboost_params=best["parameters"] | {"lambda": 2})
    assert run.booster_bytes == alone.booster_bytes
    assert min(trial["value"] for trial in trials) == best["value"] < trials[0]["value"]
    assert (trials[0]["parameters"], [trial["rounds"] for trial in trials]) == ({}, [10] * 8)
    assert Path(run.report).read_text().count("</td><td>Finished</td>") == 7


def test_the_rate_is_searched_and_trials_go_on_past_the_portfolio(train):
    trials = train(DATA, "churn", trials=18, rounds=3, learning_rate=None, workers=2).metrics["trials"]

    assert len({str(trial["parameters"]) for trial in trials}) == 18
    assert {trial["parameters"]["learning_rate"] for trial in trials[3:]} == {0.3}  # three rounds need long steps


def test_a_search_resumes_after_its_last_stored_trial(train, faults, tmp_path, capsys):
    data = write(tmp_path / "data.parquet", DATA)
    whole = train(data, "churn", refit=True, **SEARCH)
    faults.at, faults.calls = {len(faults.calls) - 1 - faults.calls[::-1].index("run_trial"): Loss.DIED}, []
    with pytest.raises(JobError):
        train(data, "churn", output=tmp_path / "out", refit=True, max_restarts=0, **SEARCH)

    resumed = train(data, "churn", output=tmp_path / "out", refit=True, **SEARCH)

    assert ("Resuming after trial 7" in capsys.readouterr().out, faults.calls.count("run_trial")) == (True, 9)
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
