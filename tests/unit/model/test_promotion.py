"""Night after night: which run goes in use, and who is told."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import dku_ray_ml
from dku_ray_ml.cli import main
from tests.support.parts import ROOT
from tests.support.tables import days, measures

DEEP = {"rounds": 30, "max_depth": 8}  # such trees are far better on the rows that they learned from


@pytest.fixture
def night(train, tmp_path):
    """Trains into one folder, with the default refit."""

    def run(frame, validation=None, **settings):
        return train(frame, "y", validation, tmp_path / "model", **{"refit": None, "max_depth": 3} | settings)

    return run


def is_in_use(run):
    return next(one["in_use"] for one in dku_ray_ml.runs(run.folder.url()) if one["id"] == run.id)


def shuffled(frame, column="y"):
    return frame.assign(**{column: frame[column].sample(frac=1, random_state=0).to_numpy()})


def dated(frame):
    return frame.assign(date=days(frame.index // 10))


def three_classes(frame):
    return frame.assign(y=pd.cut(frame["y"], [-99, -0.6, 0.6, 99], labels=list("abc")).astype(str))


TABLES = {
    "two classes": lambda rows, seed: measures(rows, seed, cut=0),
    "three classes": lambda rows, seed: three_classes(measures(rows, seed)),
    "numbers": lambda rows, seed: measures(rows, seed),
    "dated": lambda rows, seed: dated(measures(rows, seed)),
    "dated classes": lambda rows, seed: dated(three_classes(measures(rows, seed))),
    "copies": lambda rows, seed: measures(rows, seed, cut=0).loc[np.arange(2 * rows) // 2],
}


@pytest.mark.parametrize("table", TABLES.values(), ids=list(TABLES))
@pytest.mark.parametrize("is_same_table", [True, False])
def test_a_night_of_shuffled_labels_is_held_back_and_the_next_good_one_is_not(table, is_same_table, night):
    first = night(table(2000, 0))

    bad = night(shuffled(table(2000, 0 if is_same_table else 1)))

    assert (is_in_use(first), bad.metrics["is_held_back"]) == (True, True)
    assert is_in_use(night(table(2000, 2)))


@pytest.mark.parametrize("kind", [{"cut": 2.8}, {"cut": 0, "noise": 2.2}], ids=["rare", "weak"])
@pytest.mark.parametrize("seed", range(4))
def test_so_it_is_where_the_hold_out_is_too_small_to_show_it(kind, seed, night):
    night(measures(1500, seed, **kind))

    assert not is_in_use(night(shuffled(measures(1500, seed + 10, **kind))))
    assert is_in_use(night(measures(1500, seed + 20, **kind)))


def test_a_table_that_was_cut_short_is_held_back(night):
    night(measures(3000, cut=0))

    assert "rows, against 2," in night(measures(100, 1, cut=0)).metrics["promotion"]


def test_a_day_of_labels_in_another_unit_is_held_back(night):
    frame = dated(measures(2020, noise=0.5))
    night(frame[:2000])

    assert not is_in_use(night(frame.assign(y=frame["y"] * np.where(frame.index < 2000, 1, 100))))


@pytest.mark.parametrize(("gone", "goes_in_use"), [("noise", True), ("a", False)])
def test_when_a_column_is_gone_each_run_is_measured_on_its_own_rows(gone, goes_in_use, night):
    frame = measures(3000, noise=0.5).assign(noise=np.random.default_rng(5).normal(size=3000))
    night(frame)

    assert is_in_use(night(frame.drop(columns=gone))) == goes_in_use


def test_a_night_on_which_the_main_feature_is_broken_is_held_back(night):
    night(measures(3000, noise=0.5))

    assert not is_in_use(night(shuffled(measures(3000, 1, noise=0.5), "a")))


@pytest.mark.parametrize(
    ("table", "is_rewritten", "may_have_seen"),
    [("two classes", False, False), ("two classes", True, True), ("dated", True, False), ("copies", True, False)],
)
@pytest.mark.parametrize("promote", ["auto", "unless_worse"])
def test_a_growing_table_goes_in_use_every_night(table, is_rewritten, may_have_seen, promote, night):
    whole = TABLES[table](1600, 1)

    for number, rows in enumerate(range(1500, 1600, 20)):
        frame = whole[whole.index < rows]
        run = night(frame.sample(frac=1, random_state=number) if is_rewritten else frame, promote=promote, **DEEP)

        assert is_in_use(run), run.metrics["promotion"]
    assert (run.metrics["in_use"]["may_have_seen"], run.metrics["rows"]["refit"]) == (may_have_seen, len(frame))


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_every_night_goes_in_use_while_a_change_of_level_passes_through_the_hold_out(task, night):
    frame = dated(measures(2400, noise=0.5))
    frame["y"] += (frame.index >= 2000) * (6 if task == "regression" else 2)
    frame = frame if task == "regression" else frame.eval("y = y > 1")

    for rows in range(2000, 2401, 50):
        run = night(frame[:rows], rounds=20, learning_rate=0.3)

        assert is_in_use(run), run.metrics["promotion"]


def test_a_hold_out_that_reaches_into_the_training_rows_of_the_model_in_use_is_cut_or_marked(night):
    frame = dated(measures(2000))
    night(frame)

    overlapping = [night(frame, validation_fraction=share, promote="after_check") for share in (0.15, 0.5)]

    assert [(run.metrics["in_use"]["rows"], run.metrics["in_use"]["may_have_seen"]) for run in overlapping] == [
        (200, False),
        (1000, True),
    ]


@pytest.mark.parametrize("is_rewritten", [False, True])
@pytest.mark.parametrize("weighting", [{"xgboost_params": {"scale_pos_weight": 8}}, {"weight": "w"}])
def test_promotion_and_the_check_agree_that_a_reweighted_model_is_the_better(weighting, is_rewritten, night):
    frame = measures(8000, cut=1.5).eval("w = 1 + 7 * y")
    first = night(frame, features=["a", "b"], **weighting)
    frame = frame[::-1] if is_rewritten else frame

    worse = night(frame, features=["b"], promote="unless_worse")
    night(frame, features=["b"], promote="after_check")
    verdict = dku_ray_ml.check(first.folder.url())

    assert (is_in_use(first), verdict.passed, worse.metrics["in_use"]["metric"]) == (True, False, "auc")
    assert worse.metrics["promotion"].split("stays in use. ")[1].split(" To put")[0] in verdict.message


@pytest.mark.parametrize(
    ("change", "goes_in_use"),
    [({"exclude": ["a"]}, True), ({"rounds": 1}, True), ({"workers": 2, "segments": ["a"], "keep_runs": 5}, False)],
)
def test_a_change_of_modelling_settings_goes_in_use_and_one_of_resources_does_not(change, goes_in_use, night):
    night(measures(2000))

    assert is_in_use(night(shuffled(measures(2000)), **change)) == goes_in_use


def test_a_model_that_leaned_on_a_leak_does_not_keep_an_honest_one_out(night):
    frame = measures(2000, cut=0).assign(reason=lambda rows: np.where(rows["y"], "moved", None))
    night(frame, features=["a", "reason"])

    assert is_in_use(night(frame, promote="unless_worse"))


@pytest.mark.parametrize("leak", ["reason", "n"])
def test_leaving_out_a_leak_lets_no_broken_night_in(leak, night):
    def table(frame):
        return frame.assign(reason=np.where(frame["y"], "moved", None), n=frame.index)

    night(table(measures(2000, cut=0)), features=["a", "b", leak])

    assert not is_in_use(night(table(shuffled(measures(2000, cut=0))), promote="unless_worse"))


def test_a_validation_dataset_that_the_model_in_use_learned_from_does_not_keep_it_in_use(night):
    frame = measures(2000)
    night(frame, **DEEP)

    first, second = (night(frame[:1600], frame[1600:], **DEEP) for _ in range(2))

    assert [run.metrics["in_use"]["may_have_seen"] for run in (first, second)] == [True, False]
    assert (first.metrics["is_held_back"], is_in_use(second)) == (False, True)


def test_a_table_may_gain_a_class_but_not_lose_one(night):
    frame = three_classes(measures(3000))
    more = frame.assign(y=frame["y"].mask(frame["b"] > 1.5, "d"))

    assert [is_in_use(night(one)) for one in (frame, more, frame)] == [True, True, False]


def test_a_held_back_run_says_so_in_the_list_the_report_the_command_and_the_check(night, capsys, tmp_path):
    first, bad = night(measures(cut=0)), night(shuffled(measures(cut=0)))
    capsys.readouterr()

    main(["runs", str(tmp_path / "model")])

    assert capsys.readouterr().out.splitlines()[1].split()[:3] == ["held", "back", bad.id]
    assert [bool(one["held_back"]) for one in dku_ray_ml.runs(tmp_path / "model")] == [True, False]
    assert f"It is held back, and {first.id} stays in use" in Path(bad.report).read_text()
    assert main(["check", str(tmp_path / "model")]) == 1
    dku_ray_ml.use(tmp_path / "model", bad)
    assert not any(one["held_back"] for one in dku_ray_ml.runs(tmp_path / "model"))


def test_folds_stand_in_for_a_hold_out_in_the_segments_and_the_check(night, tmp_path):
    frame = measures(1500, cut=0).assign(side=lambda rows: np.where(rows["b"] > 0, "up", "down"))
    settings = {"folds": 3, "validation_fraction": 0, "segments": ["side"], "promote": "after_check", **DEEP}
    new = measures(5000, 1, cut=0).assign(side=lambda rows: np.where(rows["b"] > 0, "up", "down"))

    run = night(frame, workers=2, **settings)

    segments = run.metrics["segments"]["side"]
    true = roc_auc_score(new["y"][new["b"] > 0], run.model.predict(new[new["b"] > 0])["proba_1"])
    assert {name: one["rows"] for name, one in segments.items()} == frame["side"].value_counts().to_dict()
    assert segments["up"]["auc"] == pytest.approx(true, abs=0.06)
    assert dku_ray_ml.runs(tmp_path / "model")[0]["metrics"] == run.metrics["out_of_fold"]["figures"]
    assert not dku_ray_ml.check(tmp_path / "model", {"auc": 0.9})  # which its training rows would pass
    assert dku_ray_ml.check(tmp_path / "model", {"auc": 0.7}).in_use == run.id
    for table, passes in ((shuffled(frame), False), (frame, True)):
        night(table, **settings)
        assert dku_ray_ml.check(tmp_path / "model").passed == passes


def test_pruning_removes_the_model_from_before_a_refit(night, tmp_path):
    runs = [night(measures(300, seed), promote="always", keep_runs=1) for seed in range(3)]

    assert Path(runs[2].location, "before_refit/model.ubj").exists()
    assert not Path(runs[0].location).exists()


@pytest.mark.parametrize("name", ["format-1", "format-2-calibrated"])
def test_a_run_of_an_earlier_format_is_compared_with_and_checked(name, train, tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / "model")
    old = dku_ray_ml.load_model(folder)
    rows = pd.concat([pd.read_csv(folder / "expected.csv")] * 40)
    target = old.encoding.target.name
    assert dku_ray_ml.check(folder).passed

    run = train(rows[old.columns].assign(**{target: rows["prediction"]}), target, output=folder, promote="unless_worse")

    assert run.metrics["in_use"]["may_have_seen"]
