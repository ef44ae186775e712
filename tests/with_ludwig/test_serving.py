"""Scoring, evaluating and loading a Ludwig run."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score, log_loss
from sklearn.preprocessing import MultiLabelBinarizer

import dku_ray_ml
from dku_ray_ml.errors import DataError, InputError, ModelError
from dku_ray_ml.serve.answers import answer
from dku_ray_ml.serve.model_in_use import ModelInUse
from dku_ray_ml.spec.operations import ServeSettings
from tests.support.networks import TARGETS
from tests.support.parts import ROOT
from tests.support.tables import reviews, write

NEW = reviews(400, seed=1)


def assert_same(found, expected):
    assert list(found.columns) == list(expected.columns)
    for name in expected:
        if expected[name].dtype.kind == "f" or name == "corner_prediction":
            np.testing.assert_allclose(np.stack(found[name]), np.stack(expected[name]), rtol=1e-4, atol=1e-5)
        else:
            assert [np.array(value).tolist() for value in found[name]] == [
                np.array(value).tolist() for value in expected[name]
            ]


def scored(run, data, folder, **settings):
    dku_ray_ml.score(run, data, folder, **settings)
    return pq.read_table(folder)


def test_every_type_trains_and_each_target_is_learned(every_type):
    network, final = every_type.features["network"], every_type.metrics["final"]["validation"]

    assert {one["type"] for one in network["inputs"]} == set(
        "number binary category text sequence set bag vector timeseries h3 date missing".split()
    )
    assert [one["type"] for one in network["outputs"]] == ["binary", "number", "category", "set", "vector"]
    assert min(final[name] for name in ("liked.auc", "price.r2", "topic.accuracy", "labels.f1")) > 0.9
    assert final["corner.rmse"] < 0.4 * every_type.metrics["baseline"]["corner.rmse"]
    assert every_type.metrics["baseline"]["labels.f1"] < 0.6
    importance = every_type.metrics["targets"]["price"]["importance"]
    assert max(importance, key=importance.get) == "size"


def test_the_run_holds_no_pickle_and_no_word_of_only_two_rows(every_type):
    files = {path.name: path.read_bytes() for path in Path(every_type.location).rglob("*") if path.is_file()}

    assert {name.rpartition(".")[2] for name in files} == {"json", "safetensors", "yaml", "html"}
    assert b"kitchen" in files["training_set_metadata.json"]
    assert not [name for name, content in files.items() if b"zebediah" in content]


def test_the_report_has_each_target_with_a_baseline_and_a_learning_curve(every_type):
    page = Path(every_type.report).read_text()

    for target in TARGETS:
        assert f"<h1>Predicting {target}</h1>" in page
        assert f"Learning curve: {target}" in page
    assert page.count("with one prediction for every row") == len(TARGETS)
    assert "XGBoost" not in page


def test_scores_have_the_targets_own_types_and_equal_those_of_python(every_type, tmp_path):
    table = scored(every_type, write(tmp_path / "a.parquet", NEW), tmp_path / "out", workers=2, columns=["id", "tags"])

    assert dict(zip(table.column_names, table.schema.types, strict=True)) == {
        "id": pq.read_schema(tmp_path / "a.parquet").field("id").type,
        "tags": pa.list_(pa.string()),
        "liked_prediction": pa.int64(),
        "liked_proba_0": pa.float64(),
        "liked_proba_1": pa.float64(),
        "price_prediction": pa.float64(),
        "topic_prediction": pa.string(),
        **{f"topic_proba_{name}": pa.float64() for name in ("car", "garden", "kitchen")},
        "labels_prediction": pa.list_(pa.string()),
        "corner_prediction": pa.list_(pa.float64()),
    }
    predicted = dku_ray_ml.load_model(every_type.location).predict(NEW)
    assert_same(table.to_pandas().drop(columns=["id", "tags"]), predicted)
    assert (
        np.mean(
            [set(ours) == set(true) for ours, true in zip(predicted["labels_prediction"], NEW["labels"], strict=True)]
        )
        > 0.8
    )


@pytest.mark.parametrize("spelled", [str, json.dumps, lambda items: str(np.array(items))])
def test_a_csv_with_arrays_as_python_json_or_numpy_write_them_scores_as_parquet_does(every_type, spelled, tmp_path):
    arrays = {name: NEW[name].map(spelled) for name in ("clicks", "tags", "basket", "embedding", "readings")}
    NEW.assign(**arrays).to_csv(tmp_path / "a.csv", index=False)

    table = scored(every_type, tmp_path / "a.csv", tmp_path / "out", columns=["id"])

    assert_same(table.to_pandas().drop(columns="id"), every_type.model.predict(NEW))


def test_a_rows_score_does_not_depend_on_its_neighbours(every_type):
    rows = NEW[:40].astype(object)
    for number, name in enumerate(every_type.model.columns):
        rows.at[number, name] = None

    with pytest.warns(UserWarning, match="is missing"):
        one_by_one = pd.DataFrame([every_type.model.predict_row(row) for row in rows.to_dict("records")])

    assert_same(one_by_one, every_type.model.predict(rows))
    assert every_type.model.predict(NEW[:0]).columns.tolist() == one_by_one.columns.tolist()


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        ({"review": None}, "'review' is missing in 100%"),
        ({"size": NEW["size"] * 1000}, "'size' lies far"),
        ({"embedding": [[1000 * value for value in row] for row in NEW["embedding"]]}, "'embedding' lies far"),
        ({"embedding": [[1.0, 2.0]] * len(NEW)}, "vector of 3 numbers, but a row has 2"),
        ({"tags": "new;sale"}, "not a JSON array"),
        ({"cell": 7}, "not an H3 cell"),
    ],
)
def test_a_broken_column_stops_scoring(every_type, broken, cause, tmp_path):
    with pytest.raises(DataError, match=cause):
        scored(every_type, write(tmp_path / "a.parquet", NEW.assign(**broken)), tmp_path / "out")

    assert not list(tmp_path.glob("out/*"))


def test_explanations_are_refused_before_any_worker_starts(every_type, faults, tmp_path):
    with pytest.raises(InputError, match=r"\(explain\) is only offered for XGBoost"):
        scored(every_type, write(tmp_path / "a.parquet", NEW), tmp_path / "out", explain=2)
    with pytest.raises(InputError, match="only offered for XGBoost"):
        every_type.model.predict(NEW, explain=1)

    assert not faults.calls


def test_an_evaluation_measures_each_target_as_scikit_learn_does_and_finds_drift(every_type, tmp_path):
    rows = NEW.assign(size=NEW["size"] + 2)

    found = dku_ray_ml.evaluate(every_type, write(tmp_path / "a.parquet", rows), tmp_path / "out", workers=2)

    predicted = every_type.model.predict(rows)
    binarized = MultiLabelBinarizer().fit(rows["labels"]).transform
    assert [
        found["metrics"][name] for name in ("liked.logloss", "price.mae", "labels.f1", "corner.mae")
    ] == pytest.approx(
        [
            log_loss(rows["liked"], predicted["liked_proba_1"]),
            (rows["price"] - predicted["price_prediction"]).abs().mean(),
            f1_score(binarized(rows["labels"]), binarized(predicted["labels_prediction"]), average="samples"),
            np.abs(np.stack(rows["corner"]) - np.stack(predicted["corner_prediction"])).mean(),
        ],
        rel=1e-4,
    )
    assert (found["drifted"], found["has_prediction_drifted"]) == (["size"], True)
    assert {"price.rmse", "corner.rmse"} <= set(found["degraded"])
    assert (tmp_path / "out/report.html").read_text().count("<h1>") == len(TARGETS)


def test_rows_like_those_of_training_raise_no_alarm_and_need_no_labels(every_type, tmp_path):
    data, reference = (
        write(tmp_path / "a.parquet", NEW.drop(columns=TARGETS[1:])),
        write(tmp_path / "b.parquet", reviews(600, 2)),
    )

    for given in (None, reference):
        found = dku_ray_ml.evaluate(every_type, data, tmp_path / "out", reference=given)

        assert (found["drifted"], found["has_prediction_drifted"], found["learned_share"] or 0) == ([], False, 0)
        assert {name.partition(".")[0] for name in found["metrics"]} == {"liked"}


def test_a_run_that_asks_for_remote_code_is_not_loaded(every_type, tmp_path):
    path = Path(shutil.copytree(every_type.location, tmp_path / "run"), "model/model_hyperparameters.json")
    stored = json.loads(path.read_text())
    stored["input_features"][0]["encoder"]["pretrained_kwargs"] = {"trust_remote_code": True}
    path.write_text(json.dumps(stored))

    with pytest.raises(ModelError, match="asks to run other code"):
        dku_ray_ml.load_model(tmp_path / "run")


@pytest.mark.parametrize("name", ["format-2-ludwig", "format-3-ludwig"])
def test_a_stored_run_of_each_format_predicts_as_it_did(name, tmp_path):
    """Those of format 2 are what Ludwig itself predicted, from rows that were converted as for that training."""
    fixture = shutil.copytree(ROOT / "tests/fixtures" / name, tmp_path / "model")
    rows, expected = (json.loads((fixture / f"{one}.json").read_text()) for one in ("rows", "expected"))
    rows, expected = pa.table(rows), pd.DataFrame(expected)

    table = scored(fixture, rows, tmp_path / "out", columns=["id"])

    assert_same(table.to_pandas()[expected.columns], expected)
    assert_same(dku_ray_ml.load_model(fixture).predict(rows)[expected.columns], expected)


def test_it_is_retrained_with_its_settings_and_answers_requests_but_is_not_published(train, tmp_path):
    folder, rows = tmp_path / "model", reviews(400)[["review", "city", "liked"]]
    first = train(rows, "liked", output=folder, epochs=1, promote="always")

    second = dku_ray_ml.retrain(folder, rows[:300])

    assert (second.is_ludwig, second.record["settings"]) == (True, first.record["settings"])
    body = rows[:2].to_json(orient="records").encode()
    answers = answer(ModelInUse(ServeSettings(model=str(folder))).served, body, {}, 10)
    assert [one.pop("run") for one in answers] == [second.id] * 2
    assert_same(pd.DataFrame(answers), second.model.predict(rows[:2]))
    with pytest.raises(ModelError, match="only XGBoost runs can be published"):
        dku_ray_ml.publish(folder, tmp_path / "published")
