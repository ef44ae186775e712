"""Evaluating a run on new rows: its metrics, and drift."""

import json
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

import dku_ray_ml
from dku_ray_ml.cli import main
from dku_ray_ml.errors import RayMlError
from dku_ray_ml.metrics.distributions import counted, of_columns
from dku_ray_ml.metrics.drift import drift
from dku_ray_ml.predict.encoding import Encoding, Target
from dku_ray_ml.predict.transforms.number import Number
from dku_ray_ml.workers.handles import Loss
from tests.support.parts import ROOT
from tests.support.tables import customers, write


def shoppers(rows, seed, later=0):
    random = np.random.default_rng([seed, 1])
    return customers(rows, seed).assign(
        product=[f"p{number}" for number in random.zipf(1.3, rows) % 5000],
        day=(
            pd.Timestamp("2024-01-01") + pd.to_timedelta(later + random.integers(0, 7 if later else 365, rows), "D")
        ).date,
        store=[f"s{number}" for number in random.integers(0, 150, rows)],
        born=(pd.Timestamp("1950-01-01") + pd.to_timedelta(random.integers(0, 18_000, rows), "D")).date,
        year=2020 + later // 100 + random.integers(0, 4, rows),
        total=np.arange(rows) + 100 * later,
        refund=np.where(random.random(rows) < 0.92, 0, random.gamma(2, 9, rows)).round(2),
    )


@pytest.fixture
def evaluate(faults, tmp_path):
    numbers = count()

    def run(model, data, reference=None, **settings):
        output = tmp_path / f"evaluation-{next(numbers)}"
        data, reference = (
            write(Path(f"{output}-{name}.parquet"), rows) if isinstance(rows, pd.DataFrame) else rows
            for name, rows in (("data", data), ("reference", reference))
        )
        told = dku_ray_ml.evaluate(model, data, output, reference=reference, **settings)
        found = json.loads((output / "evaluation.json").read_text())
        assert told.items() <= found.items()
        return found | {"page": (output / "report.html").read_text()}

    return run


@pytest.fixture
def run(train):
    return train(shoppers(4000, 0), "churn", max_depth=3)


@pytest.mark.parametrize(
    ("target", "settings"),
    [
        ("churn", {"calibrate": True, "threshold": "cost", "cost_false_positive": 1, "cost_false_negative": 3}),
        ("city", {"weight": "spend", "split_by": "shop"}),
        ("spend", {"coverage": 0.8}),
        ("age", {"loss": "tweedie", "exposure": "spend"}),
        ("grade", {"task": "ranking", "group": "shop", "metrics": ["ndcg@3"]}),
    ],
)
def test_it_gives_what_training_gives_on_the_same_rows(target, settings, train, evaluate, tmp_path):
    old, new = (customers(900, n).assign(shop=np.arange(900) % 60, grade=lambda f: f["age"] // 30) for n in (0, 1))
    settings |= {"folds": 2} if "split_by" in settings else {}
    trained = train(old, target, new, segments=["churn", "shop"], rounds=3, **settings)
    new.to_csv(tmp_path / "new.csv", index=False)

    found = evaluate(trained, tmp_path / "new.csv", workers=2)

    assert found["metrics"] == pytest.approx(trained.metrics["final"]["validation"], rel=1e-6)
    assert found["intervals"] == {
        name: pytest.approx(ends, rel=1e-5) for name, ends in trained.metrics["intervals"].items()
    }
    for column, segments in trained.metrics["segments"].items():
        assert found["segments"][column] == {name: pytest.approx(own, rel=1e-6) for name, own in segments.items()}
    assert (found["degraded"], found["drifted"], found["has_prediction_drifted"]) == ([], [], False)


def test_a_model_on_a_logarithmic_scale_keeps_its_own_metrics(search, evaluate):
    frame = pd.DataFrame(np.random.default_rng(0).random((2000, 6))).add_prefix("x")
    frame["claims"] = np.exp(3 * (frame - 0.5).abs().sum(axis=1))
    trained = search(frame[500:], "claims", validation=frame[:500])

    assert trained.features["is_log_scale"]
    assert evaluate(trained, frame[:500])["metrics"] == pytest.approx(trained.metrics["final"]["validation"])


def test_rows_with_no_label_or_an_unknown_class_are_counted_and_named(run, evaluate, faults):
    new = shoppers(1000, 1)
    new.loc[:99, "churn"], new.loc[100:106, "churn"] = None, "<paused>"
    faults.at |= {"observe": "dies after", "measure": Loss.DIED}

    found = evaluate(run, new, workers=2)

    assert [found[key] for key in ("rows", "labelled", "unlabelled", "unknown_classes")] == [
        1000,
        900,
        100,
        {"<paused>": 7},
    ]
    predicted, labels = run.model.predict(new[100:]), new["churn"][100:]
    assert found["metrics"]["auc"] == pytest.approx(sk.roc_auc_score(labels == "yes", predicted["proba_yes"]))
    assert found["metrics"]["accuracy"] == pytest.approx(sk.accuracy_score(labels, predicted["prediction"]))
    assert found["metrics"]["f1"] == pytest.approx(sk.f1_score(labels == "yes", predicted["prediction"] == "yes"))
    assert ("&lt;paused&gt;" in found["page"], faults.at) == (True, {})


@pytest.mark.parametrize("rows", [1, 12, 150, 5000])
def test_fresh_rows_of_a_later_week_raise_no_alarm(rows, run, evaluate):
    found = evaluate(run, shoppers(rows, rows, later=500).drop(columns="churn"))

    assert (found["metrics"], found["drifted"], found["has_prediction_drifted"]) == ({}, [], False)
    assert evaluate(run, shoppers(rows, rows).assign(churn="no"))["degraded"] == []
    assert found["drift"].keys() == {*run.model.columns, "prediction"}
    assert found["drift"]["day"] == pytest.approx(0, abs=1e-6)


def test_chance_alone_almost_never_raises_an_alarm():
    random, encoding = np.random.default_rng(0), Encoding([Number("x", "float")], Target("y", "", ""))

    def alarms(before, after):
        bins = of_columns(encoding, {"x": random.poisson(3, before).astype(np.float32)}, before, [])["x"]
        return drift(bins, counted(random.poisson(3, after).astype(np.float32), bins, []), 1)["has_drifted"]

    assert sum(alarms(before, after) for before in (60, 5000) for after in (3, 20, 100, 3000) for _ in range(60)) <= 2


def test_each_kind_of_change_is_found_and_the_important_ones_come_first(run, evaluate, open_page):
    new = shoppers(4000, 1)
    changes = {
        "age": new["age"] + 12,
        "spend": new["spend"].mask(new.index % 5 == 0),
        "city": new["city"].mask(new.index % 8 == 0, "<b>Rome"),
        "product": "new " + new["product"],
        "refund": new["refund"] * 100,
        "store": new["store"].str[:2],
        "born": new["born"].clip(lower=pd.Timestamp("1990-01-01").date()),
        "total": new["total"] - 4000,
        "day": new["day"] - pd.Timedelta(days=400),
    }

    for name, values in changes.items():
        assert evaluate(run, new.assign(**{name: values}))["drifted"] == [name]
    found = evaluate(run, new.assign(age=changes["age"], refund=changes["refund"]))

    assert found["drift"]["refund"] > 0.2 < found["drift"]["age"]
    assert (found["drifted"], found["has_prediction_drifted"]) == (["age", "refund"], True)
    page = open_page(found["page"])
    assert "age and refund have drifted" in page.inner_text("#summary")
    assert ("over 0 to" in page.inner_text("#distributions"), page.fetched) == (True, [])


def test_the_psi_is_the_textbooks(run, evaluate):
    old, new = shoppers(4000, 0), shoppers(20_000, 1).assign(spend=lambda rows: rows["spend"] * 1.5)

    edges = [-np.inf, *old["spend"].quantile(np.arange(1, 10) / 10), np.inf]
    before, after = (np.histogram(rows["spend"], edges)[0] / len(rows) for rows in (old, new))

    assert evaluate(run, new)["drift"]["spend"] == pytest.approx((after - before) @ np.log(after / before), rel=0.1)


def test_an_older_run_tells_what_it_can_and_the_rest_with_a_reference(evaluate, tmp_path):
    model = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "model")
    rows = pd.read_csv(model / "expected.csv")[dku_ray_ml.load_model(model).columns].sample(
        600, replace=True, random_state=0
    )
    new = rows.assign(spend=rows["spend"] + 300, city="Rome")

    alone, compared = evaluate(model, new), evaluate(model, new, rows, workers=2)

    assert (alone["drifted"], "prediction" in alone["drift"]) == (["city"], False)
    assert "Give a reference dataset" in alone["warnings"][-1]
    assert (set(compared["drifted"]), compared["compared_with"]) == ({"spend", "city"}, "reference")
    assert evaluate(model, rows[:200], rows[200:])["drifted"] == []


def test_predictions_on_rows_that_were_learned_by_heart_raise_no_alarm(train, evaluate):
    by_heart = {"rounds": 60, "max_depth": 10, "xgboost_params": {"min_child_weight": 0}}
    trained = train(customers(500), "churn", validation_fraction=0, **by_heart)

    found = evaluate(trained, customers(3000, 1))

    assert (found["drift"]["prediction"] > 0.2, found["has_prediction_drifted"], found["degraded"]) == (True, False, [])


def test_a_model_that_has_gone_bad_is_called_so(run, evaluate):
    found = evaluate(run, shoppers(4000, 1).replace({"churn": {"yes": "no", "no": "yes"}}))

    assert ({"auc", "logloss"} <= set(found["degraded"]), found["drifted"]) == (True, [])
    assert "worse than their best constant" in found["warnings"][0]


def test_rows_with_no_weight_are_refused(train, evaluate):
    with pytest.raises(RayMlError, match="weights of all the labelled rows are 0"):
        evaluate(train(customers(300), "churn", weight="spend"), customers(100).assign(spend=0))


def test_bad_input_is_refused_before_the_job_and_changes_nothing(run, faults, tmp_path, capsys):
    new, model = shoppers(50, 1, later=500), str(Path(run.location).parents[1])
    data, output, report = write(tmp_path / "new.parquet", new), tmp_path / "out", Path(run.report).read_bytes()
    faults.calls.clear()
    cases = [
        ((model, data, output), {"run": "x"}, "no whole run 'x'"),
        ((tmp_path / "none", data, output), {}, "holds no trained model"),
        ((model, write(tmp_path / "a.parquet", new.drop(columns="age")), output), {}, "lacks the column.s. 'age'"),
        ((model, data, output), {"reference": tmp_path / "a.parquet"}, "reference dataset lacks"),
        ((model, data, output), {"segments": ["cty"]}, "Did you mean 'city'"),
        ((model, data, run.location), {}, "would be replaced"),
    ]

    for arguments, settings, message in cases:
        with pytest.raises(RayMlError, match=message):
            dku_ray_ml.evaluate(*arguments, **settings)

    assert (faults.calls, list(output.glob("*")), Path(run.report).read_bytes()) == ([], [], report)
    assert main(["evaluate", model, str(data), str(output), "--segments", "city"]) == 0
    assert "Drifted: nothing" in capsys.readouterr().out
