"""Scoring reads what is certain, stops for a column that is plainly broken, and lets ordinary change pass."""

import shutil
import warnings

import numpy as np
import pandas as pd
import pytest

import dku_ray_ml
from dku_ray_ml.errors import DataError
from dku_ray_ml.model.runs import open_run
from dku_ray_ml.storage.local import LocalStore
from tests.support.parts import ROOT
from tests.support.tables import days, write
from tests.support.threads import use_threads

SHOPS = ["Bern", "Lyon", "São Paulo", "New York"]


def sales(rows, seed, first_day=0):
    """Every column but `noise` has its part in `y`."""
    random = np.random.default_rng(seed)
    day = first_day + np.sort(random.integers(0, 300, rows))
    frame = pd.DataFrame(
        {
            "unit_price": random.lognormal(3, 1.2, rows).round(2),
            "celsius": random.normal(12, 7, rows).round(1),
            "refund": (random.gamma(2, 9, rows) * (random.random(rows) < 0.3)).round(2),
            "is_member": random.integers(0, 2, rows),
            "shop": random.choice(SHOPS, rows),
            "order_date": days(day),
            "seen": days(random.integers(0, 9, rows)) + pd.to_timedelta(random.integers(1, 24, rows), "h"),
            "noise": random.normal(size=rows).round(2),
        }
    )
    parts = [np.log(frame["unit_price"]), frame["celsius"] / 7, frame["refund"] / 9, 2 * frame["is_member"]]
    parts += [frame["shop"].map(SHOPS.index), frame["order_date"].dt.day_of_week / 2, frame["seen"].dt.hour / 6]
    return frame.assign(y=sum(parts) + random.normal(size=rows))


NEW = sales(400, 1, first_day=500)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_threads(patch)
        return dku_ray_ml.train(sales(3000, 0), tmp_path_factory.mktemp("model"), target="y", effort="quick")


@pytest.fixture
def score(run, faults, tmp_path):
    def apply(*frames, model=run, suffix="parquet", **settings):
        shutil.rmtree(tmp_path / "new", ignore_errors=True)
        (tmp_path / "new").mkdir()
        for number, frame in enumerate(frames):
            path = tmp_path / f"new/{number}.{suffix}"
            frame.to_csv(path, index=False) if suffix == "csv" else write(path, frame)
        dku_ray_ml.score(model, tmp_path / "new", tmp_path / "scored", **settings)
        return pd.read_parquet(tmp_path / "scored")

    return apply


def predicted_quietly(run, frame):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        return run.model.predict(frame)["prediction"]


BROKEN = {
    "cents": ("unit_price", NEW["unit_price"] * 100),
    "thousands": ("unit_price", NEW["unit_price"] / 1000),
    "cents in half of the rows": ("unit_price", NEW["unit_price"] * np.resize([1, 100], 400)),
    "cents among zeros": ("refund", NEW["refund"] * 100),
    "Fahrenheit": ("celsius", NEW["celsius"] * 1.8 + 32),
    "another sign": ("refund", -NEW["refund"]),
    "emptied": ("celsius", np.nan),
    "half emptied": ("shop", NEW["shop"].mask(NEW.index % 2 == 0)),
    "filled with zeros": ("celsius", 0),
    "filled with a marker": ("celsius", -999),
    "a flag as 1 and 2": ("is_member", NEW["is_member"] + 1),
    "a fifth emptied": ("celsius", NEW["celsius"].mask(NEW.index < 80)),
    "filled with one amount": ("unit_price", 1.0),
    "filled with a word": ("shop", "Unknown"),
    "times cut to their day": ("seen", NEW["seen"].dt.normalize()),
    "recoded": ("shop", NEW["shop"].str[:2]),
    "numbered": ("shop", NEW["shop"].map(SHOPS.index)),
    "one category renamed": ("shop", NEW["shop"].replace("New York", "NYC")),
    "dates from 1970": ("order_date", pd.Timestamp("1970-01-01")),
    "a zone": ("seen", NEW["seen"].dt.tz_localize("Asia/Tokyo")),
}


@pytest.mark.parametrize(("name", "values"), BROKEN.values(), ids=list(BROKEN))
def test_a_broken_column_stops_the_job_and_leaves_the_output(name, values, run, score, tmp_path):
    before, broken = score(NEW), NEW.assign(**{name: values})

    with pytest.raises(DataError, match=rf"^Column '{name}'.*nothing was written.*\(allow_changed\)\.$"):
        score(broken, workers=2)

    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scored"), before)
    with pytest.warns(UserWarning, match=f"Column '{name}'"):
        predictions = run.model.predict(broken)["prediction"]
    assert score(broken, allow_changed=[name])["prediction"].equals(predictions)


ORDINARY = {
    "years later": sales(400, 2, first_day=3000),
    "a new shop": NEW.assign(shop=NEW["shop"].mask(NEW.index % 3 == 0, "Oslo")),
    "only a new shop": NEW.assign(shop="Oslo"),
    "one shop, day and temperature": NEW.assign(shop="Bern", order_date=NEW["order_date"][0], celsius=-3.5),
    "a new shop in a far warmer place": NEW.assign(shop="Dubai", celsius=NEW["celsius"] / 2 + 42),
    "the dearest tenth": NEW.nlargest(40, "unit_price"),
    "inflation": NEW.assign(unit_price=NEW["unit_price"] * 1.5),
    "a few odd rows": NEW.assign(celsius=NEW["celsius"].mask(NEW.index < 12, 999).mask(NEW.index > 380)),
    "eight rows, three of them odd": NEW[:8].assign(celsius=[999, None, 80, 5, 6, 7, 8, 9], shop=["Oslo", "Rome"] * 4),
    "a broken column that is noise": NEW.assign(noise=np.nan),
    "days as midnight in UTC": NEW.assign(order_date=NEW["order_date"].dt.tz_localize("UTC")),
}


@pytest.mark.parametrize("frame", ORDINARY.values(), ids=list(ORDINARY))
def test_ordinary_change_passes(frame, run, score):
    assert list(score(frame)["prediction"]) == list(predicted_quietly(run, frame))


@pytest.mark.parametrize(("name", "is_sorted"), [("spend_last_month", False), ("spend", True)])
def test_a_column_that_may_grow_still_stops_for_another_unit_or_a_filler(name, is_sorted, train, score):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({name: random.lognormal(4, 1.3, 3000), "age": random.integers(18, 65, 3000)})
    frame = frame.assign(is_rare=(random.random(3000) < 0.1) * 1)
    frame["y"] = np.log(frame[name]) + frame["age"] / 15 + 3 * frame["is_rare"] + random.normal(0, 0.3, 3000)
    new, model = frame[:400], train(frame.sort_values(name) if is_sorted else frame, "y", rounds=20)
    faults = [(name, new[name] * factor) for factor in (100, 0.01, 0)]

    for column, values in [*faults, ("age", 0), ("age", -999), ("is_rare", new["is_rare"] + 1)]:
        with pytest.raises(DataError, match=f"^Column '{column}'"):
            score(new.assign(**{column: values}), model=model)
    assert len(score(new.assign(**{name: new[name] * 3}), model=model)) == 400


def test_a_shop_that_never_had_a_column_is_scored_alone(train, score):
    past = sales(3000, 0)
    model = train(past.assign(celsius=past["celsius"].mask(past["shop"] == "Bern")), "y", rounds=30)

    assert len(score(NEW.assign(shop="Bern", celsius=np.nan), model=model)) == 400
    with pytest.raises(DataError, match=r"^Column 'celsius' is missing"):
        score(NEW.assign(shop="Lyon", celsius=np.nan), model=model)


def test_fresh_batches_of_any_size_never_look_broken(run):
    for seed, rows in enumerate([1, 2, 3, 8, 30, 200] * 40):
        assert len(predicted_quietly(run, sales(rows, seed + 9, first_day=300))) == rows


def test_a_column_that_some_files_lack_stops_it_unless_trainings_did_too(score, train, tmp_path):
    parts = [NEW] * 9 + [NEW.drop(columns="celsius")]
    for number, part in enumerate(parts):
        write(tmp_path / f"past/{number}.parquet", part)

    with pytest.raises(DataError, match="'celsius' is absent from 1 of the files"):
        score(*parts)

    assert (
        len(score(*parts, allow_changed=["celsius"])) == len(score(*parts, model=train(tmp_path / "past", "y"))) == 4000
    )


SERIAL = (NEW["seen"] - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
CERTAIN = {
    "names in capitals": NEW.rename(columns=str.upper),
    "names with spaces": NEW.rename(columns=lambda name: name.replace("_", " ").title()),
    "names in camel case": NEW.rename(columns={"unit_price": "unitPrice"}),
    "categories in capitals": NEW.assign(shop=NEW["shop"].str.upper()),
    "categories as slugs": NEW.assign(shop=NEW["shop"].str.lower().str.replace(" ", "_").str.replace("ã", "a")),
    "serial dates": NEW.assign(order_date=(NEW["order_date"] - pd.Timestamp("1899-12-30")).dt.days, seen=SERIAL),
    "dates as digits": NEW.assign(order_date=NEW["order_date"].dt.strftime("%Y%m%d").astype(int)),
}


@pytest.mark.parametrize("frame", CERTAIN.values(), ids=list(CERTAIN))
def test_what_is_certain_is_read_everywhere(frame, run, score, tmp_path):
    expected = run.model.predict(NEW)["prediction"]

    for suffix in ("parquet", "csv"):
        scored = score(frame, suffix=suffix)
        assert (list(scored)[:-1], list(scored["prediction"])) == (list(frame), list(expected))
    assert predicted_quietly(run, frame).equals(expected)
    assert run.model.predict_row(frame.iloc[0].to_dict())["prediction"] == expected[0]
    found = dku_ray_ml.evaluate(run, frame, tmp_path / "evaluation")["metrics"]
    assert found["mae"] == pytest.approx((expected - NEW["y"]).abs().mean())


def test_files_may_spell_a_name_differently_but_one_file_may_not_have_two(run, score):
    shouted = NEW.rename(columns={"celsius": "CELSIUS"})

    assert list(score(NEW, shouted)["prediction"]) == list(run.model.predict(NEW)["prediction"]) * 2
    with pytest.raises(DataError, match=r"lacks the column\(s\) 'celsius'"):
        score(shouted.assign(Celsius=0))


def test_days_from_1970_are_not_taken_for_a_spreadsheets(score):
    with pytest.raises(DataError, match=r"'order_date' holds the number 20\d+, but the model was trained on dates"):
        score(NEW.assign(order_date=(NEW["order_date"] - pd.Timestamp("1970-01-01")).dt.days))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict.fromkeys(NEW), "Every column that the model reads is empty"),
        ({"celsius": None}, "'celsius' is missing"),
        ({"celsius": 1200}, "'celsius' lies far"),
        ({"shop": "NYC"}, "'shop' has categories that training never saw"),
        ({"seen": "2024-01-03T10:00:00+09:00"}, "'seen' has times with a zone"),
    ],
)
def test_one_row_is_warned_of(change, message, run):
    with pytest.warns(UserWarning, match=message):
        run.model.predict_row(NEW.iloc[0].to_dict() | change)


def test_a_set_flag_and_an_often_missing_category_are_spared_the_slow_check(faults, tmp_path, monkeypatch):
    frame = sales(3000, 0)
    frame.loc[::5, "shop"] = None
    model = dku_ray_ml.train(frame, tmp_path / "model", target="y", effort="quick").model
    row = NEW.iloc[0].to_dict() | {"is_member": 1}
    with pytest.warns(UserWarning, match="'shop' has categories that training never saw"):
        model.predict_row(row | {"shop": "NYC"})

    monkeypatch.setattr(model.input_check, "observe", lambda *_: pytest.fail("the slow check ran"))
    assert model.predict_row(row | {"shop": None}) == model.predict_row(row | {"shop": np.nan})


@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_an_older_run_is_guarded_by_what_it_recorded(name, score):
    model = ROOT / "tests/fixtures" / name
    importance = open_run(LocalStore(str(model))).metrics["importance"]
    rows, top = pd.read_csv(model / "expected.csv")[list(importance)], max(importance, key=importance.get)

    with pytest.raises(DataError, match=f"'{top}' is missing in 100%"):
        score(pd.concat([rows] * 10).assign(**{top: None}), model=model)


def test_a_year_of_two_digits_is_copied_as_it_was_written(train, score, tmp_path):
    frame = pd.DataFrame({"born": days(np.arange(0, 9000, 30), "1955-01-01").strftime("%d/%m/%y"), "y": range(300)})
    frame.to_csv(tmp_path / "a.csv", index=False)

    assert list(score(frame, model=train(tmp_path / "a.csv", "y"), suffix="csv")["born"]) == list(frame["born"])
