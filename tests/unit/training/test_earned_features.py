"""A search finds codes and their pairs, and keeps no feature that does not clearly help."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from dku_ray_ml.training.search import trials
from dku_ray_ml.training.search.feature_search import _Addition, _subsets_to_try
from dku_ray_ml.training.search.measurement import Measurement
from dku_ray_ml.training.search.runner import Trial


def derived(run):
    """Each as its kind and its columns."""
    names = run.model.encoding.names
    return [(one["kind"], *(names[n] for n in one["sources"])) for one in run.features.get("derived", [])]


def error(run, rows):
    return float(np.sqrt(np.mean((run.model.predict(rows)["prediction"] - rows["y"]) ** 2)))


def shops(rows, seed, step=1):
    """`shop` is a code, and `size` a quantity with as many values."""
    random, levels = np.random.default_rng(seed), np.random.default_rng(0).normal(size=300)
    shop, size = random.integers(0, 300, (2, rows))
    y = levels[shop] + np.sin(size / 50) + random.normal(0, 0.3, rows)
    return pd.DataFrame({"shop": 1000 + shop * step, "size": size, "y": y})


@pytest.mark.parametrize("kind", ["int64", "float64"])
@pytest.mark.parametrize("step", [1, 7_000_001])
def test_whole_numbers_whose_order_tells_nothing_do_as_well_as_named_categories(kind, step, search):
    frame, new = (shops(4000, seed, step).astype({"shop": kind}) for seed in (1, 2))

    found, named = (search(frame, "y", split="random", categorical=columns) for columns in ([], ["shop"]))

    assert error(found, new) < min(1.1 * error(named, new), 0.45)
    assert ("means", "size") not in derived(found)
    assert "Whole numbers as codes" in json.dumps(found.metrics["search"]["tried"])


def requests(rows, seed):
    """Whether access is refused follows the pair of team and resource, and each of them a little."""
    random, effects = np.random.default_rng(seed), np.random.default_rng(0).normal(size=(3, 40, 40))
    team, resource, noise = random.integers(0, 40, (3, rows))
    y = 2 * effects[0, team, resource] + effects[1, team, 0] + effects[2, resource, 0] + random.normal(0, 0.5, rows)
    return pd.DataFrame({"team": team * 17, "resource": resource * 31, "noise": noise, "y": y})


def test_a_pair_of_codes_is_learned_and_no_rare_pair_is_stored(search):
    frame, new = requests(9000, 1), requests(2000, 2)

    run = search(frame, "y", split="random", validation_fraction=0)

    assert error(run, new) < 1.4  # 2.06 without the pair
    counts = frame.groupby(["team", "resource"]).size()
    for one in run.features["derived"]:
        if one["kind"] == "means" and len(one["sources"]) == 2:
            assert len(one["keys"]) == (counts >= 3).sum() < len(counts)
        if one["kind"] == "linear":
            assert len(one["keys"]) == (counts >= 3).sum() + 80


def test_the_labels_of_a_trials_validation_rows_do_not_reach_its_target_means(search, monkeypatch):
    matrices, make = [], trials.SampleFit.__init__

    def noting(self, context, encoding, matrix, parameters, unit, trained, validated):
        if [one.kind for one in encoding.derived] == ["means"]:
            matrices.append((matrix[:, -1], context.sample.examples.inputs.matrix[:, 0], trained, validated))
        make(self, context, encoding, matrix, parameters, unit, trained, validated)

    monkeypatch.setattr(trials.SampleFit, "__init__", noting)

    search(shops(4000, 1), "y", split="random", categorical=["shop"])

    counts, shop, trained, validated = matrices[0]
    in_training = np.bincount(shop[trained].astype(int), minlength=300)[shop[validated].astype(int)]
    assert list(counts[validated]) == list(in_training * (in_training >= 3))


@pytest.mark.parametrize(
    "roles", [{"time_column": "day"}, {"split_by": "visit"}, {"time_column": "day", "split_by": "visit"}]
)
def test_codes_are_found_however_the_rows_are_split(roles, search):
    frame = shops(6000, 1).assign(day=np.arange(6000) // 30, visit=np.arange(6000) % 1500)

    assert {"means", "linear"} & {kind for kind, *columns in derived(search(frame, "y", **roles)) if "shop" in columns}


def test_a_second_pass_ranks_features_by_their_own_importance():
    """Its trial can be one that the first pass ran, for a longer group."""

    def measured(value):
        return Measurement("rmse", value, np.full(24, value))

    def subsets(*shuffled):
        result = SimpleNamespace(measured=measured(1), permutation_scores=list(map(measured, shuffled)))
        found = _subsets_to_try(_Addition("Pairs", ["useless", "useful"]), Trial(None, result))
        return [one.features for one in found]

    assert subsets(1, 2) == subsets(3, 1, 1, 2) == [["useful"]]
    assert subsets(2) == [["useless", "useful"]]


def amounts(rows, seed):
    return pd.DataFrame(np.random.default_rng(seed).lognormal(size=(rows, 8))).add_prefix("x")


@pytest.mark.parametrize("seed", range(3))
def test_the_one_ratio_that_matters_is_kept_without_the_many_that_do_not(seed, search):
    frame = amounts(3000, seed)
    frame["y"] = (frame["x0"] / frame["x1"] > 1) + np.random.default_rng(seed).normal(0, 0.1, 3000)

    run = search(frame, "y", seed=seed)

    assert set(derived(run)) == {("arithmetic", "x0", "x1")}  # their difference tells the same


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_derived_where_the_columns_suffice(seed, search):
    frame = amounts(3000, seed).round(1)
    frame["y"] = (frame["x0"] > 1) * 1.0 - (frame["x1"] > 2) + np.random.default_rng(seed).normal(0, 1, 3000)

    assert derived(search(frame, "y", seed=seed)) == []


@pytest.mark.parametrize(("true_gain", "low", "high"), [(0, 0.02, 0.09), (0.1, 0.95, 1)])
def test_one_in_twenty_gains_that_are_only_luck_is_called_clear(true_gain, low, high):
    random, parts = np.random.default_rng(0), np.arange(2400) % 24

    def measured(losses):
        return Measurement("logloss", losses.mean(), (losses.sum() - np.bincount(parts, losses)) / 2300)

    def is_clear():
        shared = random.exponential(size=2400)
        ours, theirs = (shared * random.lognormal(0, 0.3, 2400) for _ in range(2))
        return measured(ours * (1 - true_gain)).beats(measured(theirs), standard_errors=1.65)

    assert low < np.mean([is_clear() for _ in range(400)]) <= high


def test_best_checks_a_samples_choice_on_more_rows_and_blends_on_all(search):
    """The sample is too small to show how nine flags act together, and shallow trees cannot."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 2, (12_000, 10))).add_prefix("x")
    cells = frame.to_numpy() @ 2 ** np.arange(10)
    frame["y"] = random.normal(size=1024)[cells] + random.normal(0, 0.5, 12_000)

    best, standard = (search(frame, "y", effort, sample=1000, split="random") for effort in ("best", "standard"))

    found = best.metrics["search"]
    kept = [one["label"] for one in found["tried"] if one["is_kept"]]
    assert (found["is_sampled"], len(found["members"]), found["is_cut_short"]) == (True, 3, False)
    assert "On more rows, 2 levels deeper" in kept
    assert best.metrics["final"]["validation"]["rmse"] < 0.9 * standard.metrics["final"]["validation"]["rmse"]


def test_a_learning_rate_that_the_user_set_changes_nothing_in_the_check_on_more_rows(search):
    given = ({}, {"learning_rate": 0.05}, {"xgboost_params": {"eta": 0.05}})

    runs = [search(shops(2000, 1), "y", "best", sample=500, split="random", **one) for one in given]

    checks = [[one for one in run.metrics["search"]["tried"] if "more rows" in one["label"]] for run in runs]
    assert checks[0] == checks[1] == checks[2] != []
