"""The report, in a real browser."""

from pathlib import Path

import numpy as np
import pytest

from dku_ray_ml.spec.jobs import time_of
from tests.support.tables import customers

HOSTILE = "<img src=x onerror=alert(1)></td>{{ 7*7 }}"
FRAME = customers(3000)


def test_it_is_whole_offline_and_keeps_names_as_text(train, open_page):
    frame = FRAME.rename(columns={"age": HOSTILE}).replace({"yes": "</svg><script>alert(2)</script>"})
    run = train(frame, "churn")

    page = open_page(Path(run.report).read_text())

    assert (page.fetched, page.dialogs, page.locator("img, script").count()) == ([], [], 0)
    assert HOSTILE in page.inner_text("#importance")
    assert "<script>alert(2)</script>" in page.inner_text("#confusion")
    auc, (low, high) = run.metrics["final"]["validation"]["auc"], run.metrics["intervals"]["auc"]
    assert f"ROC AUC\n{auc:.4f}\n{low:.4f} to {high:.4f}\nbaseline 0.5000" in page.inner_text("#headline")
    assert {
        "ROC",
        "Precision and recall",
        "Calibration",
        "Learning curve: Log loss",
        "Time by phase",
        "Columns",
    } <= set(page.locator("h3").all_inner_texts())
    assert all(line.bounding_box()["width"] > 100 for line in page.locator("polyline").all())
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_rare_positives_lead_with_average_precision_and_alert_rates(train, open_page):
    past, new = (rows.eval("churn = age > 75 and city == 'Oslo'") for rows in (FRAME, customers(3000, 1)))
    run, rare = train(past, "churn", new), new["churn"]

    page = open_page(Path(run.report).read_text())

    assert page.inner_text("#headline").startswith("Average precision")
    assert f"Top 5.0%\t{rare.mean() / 0.05:.1%}\t100.0%" in page.inner_text("#alerts")


@pytest.mark.parametrize(
    ("target", "settings", "chart"),
    [
        ("spend", {}, "Residuals"),
        ("city", {"validation_fraction": 0}, "Confusion matrix"),
        ("spend", {"task": "ranking", "group": "age"}, "NDCG by depth"),
    ],
)
def test_each_task_has_its_charts(target, settings, chart, train, open_page):
    page = open_page(Path(train(FRAME, target, rounds=1, **settings).report).read_text())

    assert chart in page.locator("h3").all_inner_texts()
    assert "nan" not in page.content().lower().replace("non", "")


@pytest.mark.parametrize(
    ("change", "settings", "warning"),
    [
        ({"refund": FRAME["churn"] == "yes"}, {}, "Likely target leak: validation auc is 1.0000, and 'refund'"),
        ({"store_id": FRAME["age"] % 7}, {}, "'store_id' is named like a code"),
        ({}, {"rounds": 40, "max_depth": 10}, "Overfitting"),
        ({"churn": FRAME["churn"].mask(FRAME.index < 5)}, {}, "5 row(s) have no value"),
    ],
)
def test_it_warns(change, settings, warning, train, open_page):
    assert warning in open_page(Path(train(FRAME.assign(**change), "churn", **settings).report).read_text()).inner_text(
        "#warnings"
    )


def test_it_gives_the_start_and_the_end(train, monkeypatch):
    monkeypatch.setattr("dku_ray_ml.pages.report.time_of", lambda id: time_of("20240131-080910"))

    run = train(FRAME, "churn")

    page = Path(run.report).read_text()
    assert "Started</td><td>2024-01-31T08:09:10+00:00" in page
    assert f"Finished</td><td>{run.record['created']}" in page


def test_a_sound_model_has_no_warning(train):
    assert train(FRAME, "churn", max_depth=2).metrics["warnings"] == []


def test_it_opens_with_what_a_reviewer_asks_and_prints_within_the_page(train, open_page):
    frame = FRAME.assign(churn=FRAME["churn"].mask(FRAME["city"] == "Pune", FRAME["churn"].to_numpy()[::-1]))
    frame = frame.rename(columns={"city": HOSTILE}).replace({"Pune": "<b>Pune"})
    costs = {"threshold": "cost", "cost_false_positive": 1, "cost_false_negative": 3, "calibrate": True}
    run = train(frame, "churn", folds=2, segments=[HOSTILE], validation_fraction=0.5, max_depth=3, **costs)

    page = open_page(Path(run.report).read_text())

    (low, high), summary = run.metrics["intervals"]["auc"], page.inner_text("#summary")
    assert f"The 95% interval is {low:.4f} to {high:.4f}, so it is clearly better" in summary
    assert f"Over 2 folds it averages {run.metrics['cross_validation']['mean']['auc']:.4f}" in summary
    assert f"clearly worse where {HOSTILE} is <b>Pune" in summary
    assert page.inner_text("#segments .bad").startswith("<b>Pune")
    assert page.inner_text("#thresholds .good").startswith("0.25 (in use)")
    assert "After calibration" in page.inner_text("main")
    assert "cost_false_negative\t3" in page.inner_text("#settings")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})  # A4, within its margins
    assert page.evaluate("[...document.querySelectorAll('.card')].every(one => one.scrollWidth <= one.offsetWidth)")


def test_effects_follow_the_truth(train):
    run = train(FRAME.assign(y=2 * FRAME["age"] + 30 * (FRAME["city"] == "Oslo")), "y", rounds=20)

    age, city = (run.metrics["effects"][name] for name in ("age", "city"))
    assert np.polyfit(age["values"], age["lines"][""], 1)[0] == pytest.approx(2, abs=0.05)
    by_city = dict(zip(city["values"], city["lines"][""], strict=True))
    assert by_city["Oslo"] - by_city["Lyon"] == pytest.approx(30, abs=1)
