"""A run with free text and derived features: its scores, its explanations, and what it stores."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dku_ray_ml
from tests.support.efforts import shorten
from tests.support.tables import orders, write
from tests.support.threads import use_threads

ODD_NOTES = [
    None,
    "",
    "NA",
    ' "Great"\n item3 ',
    unicodedata.normalize("NFD", "TRÈS BON item1"),
    "東京 😀",
    "poor " * 9000,
]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("derived"), orders()
    frame.loc[:3, "note"] = [f"Patient Zebulon {n} has quinsy" for n in range(4)]
    frame.loc[4:40, "note"] = "Ottoline wrote this one note, and it was copied"
    frame.loc[41:42, "seller"] = "Xanthippe"
    with pytest.MonkeyPatch.context() as patch:
        use_threads(patch)
        shorten(patch, "standard")
        return dku_ray_ml.train(
            write(folder / "a.parquet", frame), folder / "model", target="price", split="random", export_mlflow=True
        )


def test_every_way_of_scoring_agrees_and_no_row_depends_on_another(run, faults, tmp_path):
    rows = orders(40, seed=1).drop(columns="price")
    rows.loc[: len(ODD_NOTES) - 1, "note"] = ODD_NOTES
    rows.loc[10, ["seller", "size0"]], rows.loc[11, ["seller", "size1", "placed"]] = ["unseen", np.inf], None
    rows.to_csv(tmp_path / "a.csv", index=False)
    model = dku_ray_ml.load_model(run.location)

    expected = list(model.predict(rows)["prediction"])

    assert {one["kind"] for one in run.features["derived"]} == {"words", "means", "arithmetic", "linear"}
    assert [model.predict_row(row)["prediction"] for row in rows.to_dict("records")] == expected
    assert list(model.predict(rows[::-3])["prediction"]) == expected[::-3]
    for data in (tmp_path / "a.csv", write(tmp_path / "a.parquet", rows)):
        dku_ray_ml.score(run, data, tmp_path / "scored", workers=2)
        assert list(pd.read_parquet(tmp_path / "scored")["prediction"]) == expected


def test_explanations_and_importance_name_the_columns_and_add_up(run):
    rows = orders(100, seed=1).drop(columns="price")

    found = run.model.predict(rows, explain=99)

    shares = pd.DataFrame(map(json.loads, found["explanations"]))
    assert set(shares) == set(run.metrics["importance"]) == set(rows)
    assert np.ptp(found["prediction"] - shares.sum(axis=1)) < 1e-3
    assert sum(run.metrics["importance"].values()) == pytest.approx(1)
    assert np.corrcoef(shares["note"], rows["note"].str.contains("great|bon"))[0, 1] > 0.9
    assert np.corrcoef(shares["size2"], rows["size2"])[0, 1] > 0.8


def test_no_file_holds_a_rare_word_or_a_rare_category(run):
    files = [path for path in Path(run.location).rglob("*") if path.is_file()]

    stored = b"".join(path.read_bytes() for path in files).lower()

    assert b'"broken"' in stored
    assert [word for word in (b"zebulon", b"quinsy", b"ottoline", b"xanthippe") if word in stored] == []


def test_the_report_says_what_was_tried_and_kept_and_gained(run, open_page):
    search, page = run.metrics["search"], open_page(Path(run.report).read_text())

    text = page.inner_text("#search")

    assert f"lowered the error by {search['gain']:.1%}" in text
    assert "placed (instant) - shipped (instant)" in text
    rows = [row.split("\t") for row in page.locator("#search tr").all_inner_texts()[1:]]
    assert [(row[0], row[-1] == "Kept") for row in rows] == [(one["label"], one["is_kept"]) for one in search["tried"]]
