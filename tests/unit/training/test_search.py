"""What `standard` and `best` choose, and that they choose it from the training rows alone."""

import json

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import log_loss, roc_auc_score

from dku_ray_ml import RayMlError
from tests.support.tables import customers, orders

ORDERS, NEW = orders(), orders(500, seed=1)


def kinds(run):
    return {one["kind"] for one in run.features.get("derived", [])}


def error(run, rows=NEW):
    return float(np.sqrt(np.mean((run.model.predict(rows)["prediction"] - rows["price"]) ** 2)))


def test_a_search_gives_a_far_better_model_than_fixed_settings(search, train):
    run = search(ORDERS, "price", split="random")

    assert kinds(run) >= {"words", "means", "arithmetic"}
    assert error(run) < 0.6 * error(train(ORDERS, "price", rounds=30, learning_rate=0.3))
    assert run.metrics["search"]["gain"] > 0.4
    assert xgboost.Booster(model_file=bytearray(run.booster_bytes)).num_boosted_rounds() == run.metrics["rounds"]


@pytest.mark.parametrize("settings", [{}, {"effort": "best"}, {"sample": 600, "workers": 2}])
def test_ids_and_a_shuffled_target_give_chance_metrics(settings, search):
    random, rows = np.random.default_rng(0), 3000
    frame = orders(rows)[["seller", "note", "size0"]].assign(
        id=[f"row{number}" for number in range(rows)],
        household=[f"h{number // 4}" for number in range(rows)],
        y=random.permutation(rows) % 2,
    )

    metrics = search(frame, "y", categorical=["id"], validation_fraction=0.4, **settings).metrics

    assert metrics["final"]["validation"]["auc"] == pytest.approx(0.5, abs=0.05)
    losses = [metrics["final"]["validation"]["logloss"], *(one["value"] for one in metrics["search"]["tried"])]
    assert losses == pytest.approx([np.log(2)] * len(losses), abs=0.025)


@pytest.mark.parametrize("effort", ["standard", "best"])
def test_the_validation_rows_change_nothing_in_the_model(effort, search):
    frame, other = customers(600), customers(300, seed=1)
    flipped = other.assign(churn=other["churn"].to_numpy()[::-1], city="Lima")

    one, two = (search(frame, "churn", effort, validation=rows, threshold="auto") for rows in (other, flipped))

    assert (one.booster_bytes, one.features) == (two.booster_bytes, two.features)
    assert one.features["threshold"] != 0.5


@pytest.mark.parametrize("role", ["split_by", "time_column"])
def test_a_group_or_a_day_never_leaks_into_its_own_rows(role, search):
    """The target follows the visit, which `badge` gives away. No new visit can be foretold."""
    random, visit = np.random.default_rng(0), np.arange(2400) // 12
    frame = pd.DataFrame({"visit": visit, "badge": [f"b{n}" for n in random.permutation(200)[visit]]})
    frame["y"] = random.normal(size=200)[visit]

    def least(**settings):
        tried = search(frame, "y", validation_fraction=0, split="random", **settings).metrics["search"]["tried"]
        return min(one["value"] for one in tried)

    assert least(exclude=["visit"]) < 0.5
    assert least(**{role: "visit"}) > 0.8


@pytest.mark.parametrize("settings", [{}, {"sample": 900}])
def test_rows_without_weight_are_not_learned_from(settings, search):
    misleading = orders(seed=2).assign(price=lambda rows: 100 - 3 * rows["price"], weight=0)

    run = search(pd.concat([ORDERS.assign(weight=1), misleading]), "price", weight="weight", **settings)

    assert error(run) < 1.5


@pytest.mark.parametrize(
    ("target", "settings", "metric"),
    [
        (pd.qcut(ORDERS["price"], 3, ["low", "middle", "high"]), {}, "logloss"),
        (ORDERS["price"] > 27, {"xgboost_params": {"scale_pos_weight": 3}}, "auc"),
        (ORDERS["price"] > 26, {"metrics": ["f1"], "threshold": "auto"}, "f1"),
        (ORDERS["price"], {"loss": "poisson"}, "poisson_deviance"),
        (ORDERS["price"], {"loss": "tweedie"}, "tweedie_deviance"),
        (ORDERS["price"], {"loss": "quantile", "quantile": 0.8}, "pinball"),
        (ORDERS["price"], {"xgboost_params": {"objective": "reg:absoluteerror"}}, "mae"),
        (ORDERS["price"].rank(pct=True) // 0.3, {"task": "ranking", "group": "query"}, "ndcg"),
    ],
)
def test_every_task_and_loss_is_searched_and_blended(target, settings, metric, search):
    frame = ORDERS[["seller", "note", "size0"]].assign(y=target, query=ORDERS.index // 10)[:800]

    metrics = search(frame, "y", "best", workers=2, validation_fraction=0.25, **settings).metrics

    found, baseline = metrics["final"]["validation"][metric], metrics["baseline"][metric]
    assert found > baseline + 0.05 if metric in ("auc", "f1", "ndcg") else found < 0.93 * baseline
    assert ["trees" in label for label in metrics["search"]["members"]] == [True] * 3


def test_a_blend_reports_the_metrics_of_what_it_stores(search):
    frame, other = customers(800), customers(400, seed=1)

    run = search(frame, "churn", "best", validation=other)

    chances, metrics = run.model.predict(other)["proba_yes"], run.metrics["final"]["validation"]
    assert metrics["logloss"] == pytest.approx(log_loss(other["churn"], chances), abs=1e-6)
    assert metrics["auc"] == pytest.approx(roc_auc_score(other["churn"], chances), abs=1e-6)


def test_a_logarithmic_scale_still_predicts_the_mean_and_explains_the_prediction(search):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 2, (3000, 8))).add_prefix("x")
    frame["y"] = np.exp(0.6 * frame.sum(axis=1)) * random.lognormal(0, 0.5, 3000)

    run = search(frame, "y", max_depth=1, xgboost_params={"interaction_constraints": [["x0"], ["x1"]]})

    found = run.model.predict(frame, explain=8)
    assert run.features["is_log_scale"]
    assert found["prediction"].mean() == pytest.approx(frame["y"].mean(), rel=0.05)  # the median is 0.88 of it
    constants = found["prediction"] - [sum(json.loads(text).values()) for text in found["explanations"]]
    assert np.ptp(constants) < 0.01


@pytest.mark.parametrize("effort", ["standard", "best"])
def test_a_monotone_constraint_holds_against_the_data(effort, search):
    """A ratio, a sum or a mean with `x` in it would let the prediction fall."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.integers(1, 20, 1200), "z": random.uniform(1, 20, 1200)})
    frame = frame.assign(v=random.normal(size=1200), y=frame["z"] / frame["x"] + 3 * (frame["x"] % 2))

    model = search(frame, "y", effort, xgboost_params={"monotone_constraints": {"x": 1}}).model

    curves = np.array([model.predict(frame[:50].assign(x=x))["prediction"] for x in range(1, 20)])
    assert np.diff(curves, axis=0).min() >= -1e-5


def test_columns_that_may_not_interact_never_do(search):
    frame = ORDERS.assign(price=ORDERS["price"] * ORDERS["size0"])
    constraints = {"interaction_constraints": [["size0", "size1"], ["seller", "note"]]}

    model = search(frame, "price", "best", xgboost_params=constraints).model

    low, high = (model.predict(NEW.assign(size0=size, size1=0))["prediction"] for size in (-1, 1))
    assert (high - low).mean() > 20
    assert np.ptp(high - low) < 1e-3


def test_what_the_user_set_stays_fixed_in_every_member(search):
    run = search(ORDERS[:500], "price", "best", rounds=7, max_depth=2, learning_rate=0.11, xgboost_params={"lambda": 9})

    trees = xgboost.Booster(model_file=bytearray(run.booster_bytes)).get_dump()
    assert len(trees) == 3 * 7
    assert max(line.count("\t") for tree in trees for line in tree.splitlines()) == 2
    assert all(label.startswith("Your trees") for label in run.metrics["search"]["members"])
    assert {"learning_rate": 0.11, "lambda": 9}.items() <= run.record["xgboost_parameters"].items()


def test_a_sampled_table_learns_its_means_and_trees_from_all_rows(search):
    frame = orders(6000)

    run = search(frame, "price", sample=800, workers=3, validation_fraction=0)

    assert run.metrics["search"]["is_sampled"]
    assert run.metrics["search"]["validated_rows"] < 1000
    means = next(one for one in run.features["derived"] if one["kind"] == "means")
    assert sum(means["values"][1::2]) == 6000
    assert error(run) < 0.85 * error(search(frame[:800], "price", validation_fraction=0))


def test_a_refit_has_all_rows_and_the_metrics_of_the_hold_out(search):
    first, again = (search(ORDERS[:600], "price", validation_fraction=0.5, refit=refit) for refit in (False, True))

    assert again.metrics["final"]["validation"] == first.metrics["final"]["validation"]
    assert error(again) < error(first)


def test_a_table_too_small_to_search_gets_a_model_and_says_so(search, capsys):
    run = search({"x": [1, 2], "y": [1.5, 2.5]}, "y", "best", validation_fraction=0)

    assert "Nothing could be tried" in capsys.readouterr().out
    assert list(run.model.predict(pd.DataFrame({"x": [1, 2]}))["prediction"]) == pytest.approx([2, 2], abs=0.5)


@pytest.mark.parametrize("effort", ["manual", "quick"])
def test_named_text_is_read_under_the_other_efforts(effort, train):
    without, named = (train(ORDERS, "price", effort=effort, text=text, split="random") for text in ([], ["note"]))

    assert ("note" in without.features["left_out"], kinds(named)) == (True, {"words"})
    assert error(named) < 0.9 * error(without)


@pytest.mark.parametrize(("text", "words"), [("notes", "Did you mean 'note'"), ("price", "is also the target")])
def test_a_wrong_text_column_is_refused(text, words, search):
    with pytest.raises(RayMlError, match=words):
        search(ORDERS, "price", text=[text])


def test_a_negative_target_among_the_refitted_rows_rules_out_the_logarithmic_scale(search):
    frame = ORDERS[["size0", "size1"]][:400].assign(y=np.exp(ORDERS["size0"]))
    settings = {"validation": frame[:20].assign(y=-1.0)}

    plain, refitted = (search(frame, "y", refit=refit, **settings).metrics["search"] for refit in (False, True))

    assert ["logarithmic" in json.dumps(found["tried"]) for found in (plain, refitted)] == [True, False]


@pytest.mark.parametrize("early", ["old", None])
def test_a_refit_keeps_the_design_also_when_the_hold_out_brings_a_column(early, search, faults):
    frame = ORDERS.filter(like="size")[:500]
    frame = frame.assign(shop=np.where(frame.index < 480, early, "new"), day=frame.index, y=frame.sum(axis=1))

    run = search(frame, "y", time_column="day", refit=True)

    assert "linear" in kinds(run)
    assert faults.calls.count("can_validate") == 1
    assert "shop" in run.model.columns
    assert np.abs(run.model.predict(frame)["prediction"] - frame["y"]).mean() < 0.3


def test_no_word_of_one_group_or_of_weightless_rows_is_stored(train):
    frame = ORDERS[["note", "price"]][:500].assign(author=np.arange(500) // 20, weight=1)
    frame.loc[frame["author"] == 3, "note"] += " signed Ambrose"
    frame.loc[::25, "note"] += " withdrawn"
    frame.loc[::25, "weight"] = 0

    run = train(frame, "price", text=["note"], split_by="author", weight="weight", validation_fraction=0)

    assert {"great", "ambrose", "withdrawn"} & set(run.features["derived"][0]["words"]) == {"great"}


def test_a_text_that_a_few_rows_share_is_not_stored_whole(search):
    run = search(pd.concat([ORDERS[["note", "price"]][:150]] * 4), "price", validation_fraction=0)

    assert "words" in kinds(run)
    assert ORDERS["note"][0].split(",")[0].lower() not in json.dumps(run.features).lower()
