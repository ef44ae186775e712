"""With a time column, the stored model is one for the rows that come later."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dku_ray_ml.workers.handles import Loss
from tests.support.tables import days, measures

PER_DAY = 8


def period(first, count, level, seed=0):
    """`level` gives what is added to the target, from the day's number and the rows."""
    day = np.repeat(np.arange(first, first + count), PER_DAY)
    frame = measures(len(day), seed, noise=0.3).assign(date=days(day))
    return frame.assign(y=frame["y"] + level(day, frame))


def error_on(run, frame):
    return ((run.model.predict(frame)["prediction"] - frame["y"]) ** 2).mean() ** 0.5


@pytest.fixture(params=["manual", "standard"])
def fit(request, train, search):
    if request.param == "standard":
        return lambda frame, **settings: search(frame, "y", refit=None, **settings)
    return lambda frame, **settings: train(frame, "y", refit=None, rounds=40, learning_rate=0.2, **settings)


LEVELS = {
    "a step long ago": lambda day, rows, end: 3 * (day >= 0.6 * end),
    "a step among the held-out rows": lambda day, rows, end: 3 * (day >= 0.91 * end),
    "a step for some rows": lambda day, rows, end: 3 * np.sign(rows["b"]) * (day >= 0.85 * end),
    "a spike": lambda day, rows, end: 6 * ((end - 4 <= day) & (day < end)),
    "a step, then a spike": lambda day, rows, end: 3 * (day >= 0.8 * end) + 6 * ((end - 4 <= day) & (day < end)),
}


@pytest.mark.parametrize("level", LEVELS.values(), ids=list(LEVELS))
@pytest.mark.parametrize("end", [200, 500])
def test_a_lasting_change_is_kept_and_a_spike_of_the_last_days_is_not(level, end, fit):
    def added(day, rows):
        return level(day, rows, end)

    run = fit(period(0, end, added))

    allowed = 2 if level is LEVELS["a step for some rows"] else 0.7  # 3 or 6 if it errs on the level
    assert error_on(run, period(end, 90, added, seed=1)) < allowed


@pytest.mark.parametrize("effort", ["standard", "best"])
def test_a_change_that_the_search_never_saw_is_kept_though_no_feature_helps(effort, search):
    def added(day, rows):
        return 3 * (day >= 183) - rows["a"] - rows["b"] / 2

    run = search(period(0, 200, added), "y", effort, refit=None)

    assert error_on(run, period(200, 60, added, seed=1)) < 0.6


@pytest.mark.parametrize("end", [30, 60])
def test_nor_is_a_spike_at_the_end_of_a_short_table(end, fit):
    run = fit(period(0, end, lambda day, rows: LEVELS["a spike"](day, rows, end)))

    assert error_on(run, period(end, 60, lambda day, rows: 0, seed=1)) < 0.9


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.assign(date=rows["date"].dt.strftime("%Y%m%d").astype(int)),
        lambda rows: rows.assign(date=(rows["date"] - pd.Timestamp(0)) // pd.Timedelta("1s")),
        lambda rows: rows.assign(date=(rows["date"] - pd.Timestamp("2024")).dt.days),
        lambda rows: rows.assign(shipped=rows["date"] + pd.to_timedelta(rows.index % 3, "D")),
        lambda rows: rows.assign(date=rows["date"].mask(rows.index % 200 == 7, pd.Timestamp("1900"))),
        lambda rows: rows.assign(date=rows["date"].mask(rows.index % 50 == 7)),
    ],
    ids=["digits", "seconds", "a count", "beside a date that follows it", "with placeholders", "with gaps"],
)
def test_that_holds_however_the_time_is_written(change, train):
    def added(day, rows):
        return LEVELS["a step, then a spike"](day, rows, 200)

    run = train(change(period(0, 200, added)), "y", refit=None, rounds=20)

    later = period(200, 90, added, seed=1)
    assert error_on(run, change(later)[later.index % 50 != 7]) < 0.7


def test_a_swing_like_those_that_came_back_is_not_kept(fit):
    swings = np.repeat(np.random.default_rng(0).normal(size=40), 15)
    swings[-20:] = 1.5

    run = fit(period(0, 600, lambda day, rows: swings[day]))

    assert error_on(run, period(600, 60, lambda day, rows: 0, seed=1)) < 1


def test_a_season_is_learned_across_new_year_and_not_from_less_than_a_year(fit):
    def season(day, rows):
        return 2 * np.cos(2 * np.pi * day / 365.25)

    run, short = fit(period(0, 900, season)), fit(period(0, 200, season))

    assert error_on(run, period(900, 365, season, seed=1)) < 0.6
    assert not short.features["inputs"][2]["has_seasons"]


def test_a_season_that_was_seen_once_is_not_put_down_to_the_periods(fit):
    def season(day, rows):
        return 2 * np.sin(2 * np.pi * day / 365.25)

    assert error_on(fit(period(0, 400, season)), period(400, 200, season, seed=1)) < 0.6


def test_a_change_of_level_is_kept_beside_the_seasons(fit):
    def level(day, rows):
        return 2 * np.cos(2 * np.pi * day / 365.25) + 3 * (day > 740)

    assert error_on(fit(period(0, 800, level)), period(800, 90, level, seed=1)) < 0.9


@pytest.mark.parametrize("end", [300, 500])
def test_a_steady_trend_is_no_season_and_is_reported_as_the_next_weeks_bear_it_out(end, fit):
    run = fit(period(0, end, lambda day, rows: 0.05 * day))

    true = error_on(run, period(end, end // 10, lambda day, rows: 0.05 * day, seed=1))
    assert true < min(1.25 * run.metrics["final"]["validation"]["rmse"], 0.005 * end)


def test_the_last_month_of_monthly_rows_is_no_spike(train):
    month = np.arange(2400) // 100
    frame = measures(2400, noise=0.3).assign(date=pd.date_range("2022", periods=24, freq="MS")[month])

    run = train(frame.assign(y=frame["y"] + month), "y", refit=None, rounds=30)

    later = frame[:500].assign(date=pd.Timestamp("2024-01-01"))
    assert (run.model.predict(later)["prediction"] - later["y"]).mean() == pytest.approx(23, abs=0.6)


def test_one_row_scores_as_in_a_table_and_its_explanation_adds_up(train):
    frame = period(0, 420, lambda day, rows: np.sin(day / 58) + day / 100)
    frame["shipped"] = frame["date"] + pd.to_timedelta(frame.index % 3, "D")
    model = train(frame, "y", refit=None).model
    rows = pd.concat(
        [frame[::97], frame[-60::9], frame[::197].assign(date=lambda one: one["date"] + pd.Timedelta("500D"))]
    )

    table = model.predict(rows, explain=4)

    assert [model.predict_row(row)["prediction"] for row in rows.to_dict("records")] == list(table["prediction"])
    rest = table["prediction"] - table["explanations"].map(lambda text: sum(json.loads(text).values()))
    assert np.ptp(rest) < 1e-4


def test_a_monotone_constraint_on_the_time_holds_into_the_future(train):
    frame = period(0, 200, lambda day, rows: day / 20).assign(date=lambda rows: rows.index // PER_DAY)

    run = train(frame, "y", refit=None, xgboost_params={"monotone_constraints": '{"date": 1}'})

    assert run.model.predict(pd.DataFrame({"a": 0.0, "b": 0.0, "date": range(260)}))[
        "prediction"
    ].is_monotonic_increasing


def test_the_users_interaction_constraints_still_hold(train):
    frame = period(0, 200, lambda day, rows: rows["a"] * rows["b"] + day / 50)

    run = train(frame, "y", xgboost_params={"interaction_constraints": '[["a", "date"], ["b"]]'})

    corners = pd.DataFrame({"a": [1, 1, -1, -1], "b": [1, -1, 1, -1], "date": frame["date"][0]})
    assert run.model.predict(corners)["prediction"] @ [1, -1, -1, 1] == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_any_few_dates_train_and_give_later_rows_a_period_that_has_rows(seed, train):
    random = np.random.default_rng(seed)
    dates = days(random.choice(random.choice([5, 40, 2000]), random.integers(3, 6), replace=False))
    frame = measures(300, seed).assign(date=random.choice(dates, 300))

    encoding = train(frame, "y", refit=None, rounds=1).model.encoding

    later = frame[:1].assign(date=pd.Timestamp("2040"))
    seen, (future,) = (encoding.matrix(pa.Table.from_pandas(rows))[:, 2] for rows in (frame, later))
    assert future in seen or not encoding.periods


def test_the_periods_depend_neither_on_the_workers_nor_on_their_loss(train, faults):
    frame = period(0, 400, lambda day, rows: np.sin(day / 9))
    alone = train(frame, "y", refit=None)
    faults.at = {"_learn_periods": Loss.DIED}

    shared = train(frame, "y", refit=None, workers=3)

    assert (shared.features["periods"], shared.metrics["restarts"]) == (alone.features["periods"], 1)
