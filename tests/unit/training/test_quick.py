"""`effort: quick` beside plain XGBoost, on tables that are made to trip it. Blocks start at fewer rows here."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import log_loss, ndcg_score, root_mean_squared_error

from dku_ray_ml.errors import JobError, SettingsError
from dku_ray_ml.training.boosting.native import _RoundLog
from dku_ray_ml.training.boosting.schedule import Schedule, ScheduleState
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import customers, write

pytestmark = pytest.mark.filterwarnings("ignore:.*RabitTracker.__del__")
COLUMNS = [f"x{number}" for number in range(16)]
ROWS = 24_000


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr("dku_ray_ml.training.data.blocks._BLOCK_ROWS", 4000)
    monkeypatch.setattr("dku_ray_ml.training.data.blocks._BLOCK_QUERIES", 400)


@pytest.fixture
def quick(train):
    return lambda data, **settings: train(
        data, "y", **{"effort": "quick", "rounds": None, "learning_rate": None, "validation_fraction": 0, **settings}
    )


def numbers(seed, rows=ROWS):
    """And the signal that the target follows."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(-15, 16, (rows, 16)) / 9, columns=COLUMNS)
    return frame, frame["x0"] - frame["x1"] * (frame["x2"] > 0) + np.sin(2 * frame["x3"]), random


def classes(seed):
    frame, signal, random = numbers(seed)
    return frame.assign(y=(signal + random.logistic(size=ROWS) > 0).astype(int))


def plain(frame, test, objective, **matrix):
    names = [name for name in frame if name.startswith("x")]
    rows = xgboost.DMatrix(frame[names], frame["y"], **matrix)
    return xgboost.train({"objective": objective, "nthread": 1}, rows, 100).inplace_predict(test[names])


def blocks_read(run):
    return [entry["reading"]["blocks"] for entry in run.metrics["history"] if "reading" in entry]


def test_a_file_sorted_by_label_is_learned_better_than_plain_in_fewer_rounds(quick):
    frame, test = classes(0).sort_values("y"), classes(1)

    run = quick(frame, workers=2, positive_class="1")

    ours = run.model.predict(test)["proba_1"]
    assert log_loss(test["y"], ours) < log_loss(test["y"], plain(frame, test, "binary:logistic"))
    assert blocks_read(run)[0] == 6
    assert run.metrics["rounds"] < 100
    on_all_rows = log_loss(frame["y"], run.model.predict(frame)["proba_1"])
    assert run.metrics["final"]["train"]["logloss"] == pytest.approx(on_all_rows)


def test_the_final_training_loss_is_over_all_blocks_beside_a_hold_out(quick):
    frame = classes(0)

    run = quick(frame, validation=classes(1)[:500], positive_class="1", rounds=32)

    assert blocks_read(run)[-1] == 4
    on_all_rows = log_loss(frame["y"], run.model.predict(frame)["proba_1"])
    assert run.metrics["final"]["train"]["logloss"] == pytest.approx(on_all_rows)


def test_a_few_heavy_rows_count_as_much_as_they_weigh(quick):
    def table(seed):
        frame, signal, random = numbers(seed)
        is_heavy = frame["x5"] + frame["x6"] > 3
        return frame.assign(y=signal + 3 * is_heavy + random.normal(size=ROWS), weight=np.where(is_heavy, 100.0, 1))

    frame, test = table(0).sort_values("weight"), table(1)

    ours = quick(frame, weight="weight", workers=2).model.predict(test)["prediction"]

    theirs = plain(frame, test, "reg:squarederror", weight=frame["weight"])
    errors = [root_mean_squared_error(test["y"], one, sample_weight=test["weight"]) for one in (ours, theirs)]
    assert errors[0] < errors[1]


def test_a_class_with_a_handful_of_rows_is_in_every_block(quick, capsys):
    frame = numbers(0, 40_000)[0].round().assign(y=0)
    frame.loc[[5, 6, 7, 8], ["x4", "y"]] = 9, 1  # one row in 10,000

    run = quick(frame, workers=2, rounds=64)

    assert "one of 8 blocks" in capsys.readouterr().out
    chances = run.model.predict(frame[:100])["proba_1"]
    assert chances[5:9].min() >= plain(frame, frame[5:9], "binary:logistic").min()
    assert chances.drop([5, 6, 7, 8]).max() < 0.01


def test_queries_stay_whole_and_rank_about_as_well_as_with_plain(quick, capsys):
    def table(seed):
        frame, signal, random = numbers(seed, 16_000)
        return frame.assign(y=np.digitize(signal + random.normal(size=16_000), [0, 1.5]), query=frame.index // 10)

    frame, test = table(0), table(1)

    run = quick(frame.sample(frac=1, random_state=0), task="ranking", group="query", workers=2)

    assert "one of 4 blocks" in capsys.readouterr().out
    scores = run.model.predict(test)["prediction"].to_numpy(), plain(frame, test, "rank:ndcg", qid=frame["query"])
    ours, theirs = (ndcg_score(test["y"].to_numpy().reshape(-1, 10), one.reshape(-1, 10)) for one in scores)
    assert ours > theirs - 0.01  # a block has 400 queries here, and 10,000 outside the tests


def test_a_small_table_is_one_block_and_all_its_rows_are_trained_on(quick, capsys):
    frame, test = classes(0)[:1500], classes(1)

    run = quick(frame, positive_class="1")

    assert "each on all the rows" in capsys.readouterr().out
    assert not blocks_read(run)
    ours = run.model.predict(test)["proba_1"]
    assert log_loss(test["y"], ours) < log_loss(test["y"], plain(frame, test, "binary:logistic"))


@pytest.fixture
def fine_patterns():
    """Each of 1,000 cells has its own mean, which a block sees four times."""
    frame, _, random = numbers(0)
    frame[COLUMNS[2:]] = frame[COLUMNS[2:]] > 0
    cells = (frame[["x0", "x1"]] * 9 + 15).round().astype(int)
    return frame.assign(y=random.normal(size=(31, 31))[cells["x0"], cells["x1"]] + random.normal(0, 0.1, ROWS))


def test_it_leaves_the_blocks_for_fine_patterns_and_no_interruption_changes_the_model(
    fine_patterns, quick, faults, tmp_path, monkeypatch
):
    data, settings = (
        write(tmp_path / "a.parquet", fine_patterns),
        {"workers": 2, "rounds": 64, "output": tmp_path / "m"},
    )
    monkeypatch.setattr("dku_ray_ml.training.boosting.native._CALL_SECONDS", 0)
    faults.seat = 0
    whole = quick(data, **settings)
    assert (blocks_read(whole)[0], blocks_read(whole)[-1]) == (6, 1)
    joined_at = 4 * blocks_read(whole).index(1)

    boosts = [number for number, name in enumerate(faults.calls) if name == "boost"]
    faults.at, faults.calls, tell = {boosts[6]: Loss.DIED}, [], _RoundLog.tell

    def stop_soon_after_joining(self, metrics, *_):
        if metrics["round"] == joined_at + 2:
            raise JobError("stopped")

    monkeypatch.setattr(_RoundLog, "tell", stop_soon_after_joining)
    with pytest.raises(JobError, match="stopped"):
        quick(data, **settings)
    monkeypatch.setattr(_RoundLog, "tell", tell)
    assert not faults.at
    faults.at = {"fingerprint": Loss.DIED}
    again = quick(data, **settings)

    assert (again.booster_bytes, again.metrics["history"]) == (whole.booster_bytes, whole.metrics["history"])


def test_a_faint_signal_halves_the_columns_and_a_lost_worker_changes_nothing(quick, faults, tmp_path, monkeypatch):
    frame, _, random = numbers(0)
    data = write(tmp_path / "a.parquet", frame[COLUMNS[:4]].assign(y=random.normal(size=ROWS)))
    monkeypatch.setattr("dku_ray_ml.training.boosting.native._CALL_SECONDS", 0)
    whole = quick(data, rounds=24)
    assert whole.metrics["history"][19]["reading"]["parameters"]["colsample_bytree"] == 0.5

    faults.at, faults.calls = {[n for n, name in enumerate(faults.calls) if name == "boost"][22]: Loss.DIED}, []
    again = quick(data, rounds=24)

    assert (again.metrics["restarts"], again.booster_bytes) == (1, whole.booster_bytes)


@pytest.mark.parametrize(("noise", "rounds"), [(0.01, range(12, 40)), (0.0001, [100])])
def test_it_ends_early_only_where_plain_would_overfit(noise, rounds):
    reading = {"blocks": 1, "gain": noise, "watched": 0.5, "level_gains": [1] * 6, "hessian": 1000}
    history, schedule = [{"reading": reading}] * 300, Schedule(ScheduleState())

    assert next(end for end in range(4, 300, 4) if schedule.state(history[:end]).is_over) in rounds


def test_what_the_user_set_stays_fixed(quick):
    parameters = {"reg_lambda": 7, "colsample_bytree": 0.9}

    run = quick(classes(0), rounds=12, learning_rate=0.1, max_depth=3, xgboost_params=parameters)

    assert run.metrics["rounds"] == 12
    assert [entry["reading"]["parameters"] for entry in run.metrics["history"][3::4]] == [{}] * 3
    stored = run.record["xgboost_parameters"]
    assert (stored["learning_rate"], stored["max_depth"], stored["lambda"]) == (0.1, 3, 7)


@pytest.mark.parametrize("choosing", [{"early_stopping_rounds": 3, "threshold": "auto"}, {"trials": 3}])
def test_the_validation_rows_decide_nothing(choosing, quick):
    frame, held_out = (customers(600, seed).rename(columns={"churn": "y"}) for seed in (0, 1))
    shuffled = held_out.assign(y=held_out["y"].to_numpy()[::-1])

    runs = [quick(frame, validation=rows, rounds=20, **choosing) for rows in (held_out, shuffled, None)]

    assert len({(run.booster_bytes, run.features["threshold"]) for run in runs}) == 1


def test_a_refit_follows_the_schedule_for_as_many_rounds(quick):
    run = quick(classes(0), validation_fraction=0.1, refit=True)

    assert run.model.booster.num_boosted_rounds() == run.metrics["rounds"] < 100
    assert run.metrics["rows"]["refit"] == ROWS


def test_xgboost_ray_is_refused_by_name(quick):
    with pytest.raises(SettingsError, match=r"cannot honour .*Effort"):
        quick(customers(50).rename(columns={"churn": "y"}), engine="xgboost_ray")


def test_many_small_classes_that_are_easy_to_tell_apart_are_learned_as_well_as_by_plain(quick):
    def table(seed):
        frame = numbers(seed, 2000)[0][COLUMNS[:3]]
        return frame.assign(y=np.digitize(frame["x0"] + frame["x1"] / 50, np.linspace(-1.6, 1.6, 24)))

    frame, test = table(0), table(1)

    ours = quick(frame, task="multiclass").model.predict(test).filter(like="proba")

    theirs = xgboost.XGBClassifier(n_jobs=1).fit(frame[COLUMNS[:3]], frame["y"]).predict_proba(test[COLUMNS[:3]])
    assert log_loss(test["y"], ours) < 1.1 * log_loss(test["y"], theirs)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_rare_flag_that_decides_a_rare_class_is_found(classes, train):
    random = np.random.default_rng(0)
    is_flagged = np.arange(30_000) % 2500 == 0
    usual = np.where(random.random(30_000) < 1e-4, 9, random.integers(0, classes - 1, 30_000))
    frame = pd.DataFrame(random.normal(size=(30_000, 3)).round(1)).add_prefix("x").assign(flag=is_flagged)

    run = train(
        frame.assign(y=np.where(is_flagged, 9, usual).astype(str)), "y", effort="quick", rounds=30, learning_rate=None
    )

    assert run.model.predict(frame[1:200].assign(flag=True))["proba_9"].min() > 0.5
