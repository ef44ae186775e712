"""What is decided or refused before a Ludwig job starts. None of it needs Ludwig."""

import shutil

import pandas as pd
import pytest

import dku_ray_ml
from dku_ray_ml.checks.ludwig import plan_ludwig
from dku_ray_ml.cluster.driver import check_can_run_ludwig
from dku_ray_ml.columns.lists import parse_items
from dku_ray_ml.errors import ClusterError, InputError, ModelError
from dku_ray_ml.spec.builds import version_of
from dku_ray_ml.spec.jobs import LudwigJob
from dku_ray_ml.spec.locations import Dialect, Location, Source
from dku_ray_ml.spec.ludwig import LudwigSettings
from dku_ray_ml.storage.local import LocalStore
from tests.support.parts import ROOT
from tests.support.tables import reviews, write


def plan_of(folder, source=(), **settings):
    sources = {"train": Source(location=Location(url=str(folder)), **dict(source))}
    job = LudwigJob(settings=LudwigSettings(**settings), sources=sources, output=Location(url=""))
    return plan_ludwig(job, LocalStore(str(folder)))[0]


def test_arrays_get_their_types_from_the_first_rows_in_parquet_and_in_csv(tmp_path):
    frame = reviews().assign(nested=[[[1], [2]]] * 300, numbers=[[1, 2]] * 300)
    write(tmp_path / "parquet/a.parquet", frame)
    (tmp_path / "csv").mkdir()
    frame.drop(columns="nested").to_csv(tmp_path / "csv/a.csv", index=False)

    for kind in ("parquet", "csv"):
        plan = plan_of(tmp_path / kind, targets=["labels", "review", "liked"], exclude=["basket"])

        assert plan.types == {
            **{"labels": "set", "tags": "set", "numbers": "set", "clicks": "sequence", "review": "text"},
            **{"embedding": "vector", "corner": "vector", "readings": "timeseries"},
        }
        assert plan.arrays["numbers"] == "integer"
        assert plan.train_settings(LudwigSettings()).target == "liked"


def test_labels_in_brackets_and_classes_of_several_words_are_classes(tmp_path):
    frame = pd.DataFrame(
        {"age": ["[0-10]", "[1,000 - 2,000]"] * 750, "intent": [f"asks about plan {n % 400}" for n in range(1500)]}
    )
    write(tmp_path / "a.parquet", frame.assign(tags="[tea, milk]"))

    assert plan_of(tmp_path, targets=["age", "intent"]).types == {"tags": "set"}


def test_sentences_are_a_text_even_if_one_of_them_is_common(tmp_path):
    write(
        tmp_path / "a.parquet",
        pd.DataFrame({"x": range(800), "y": ["Thanks"] * 400 + [f"We sent order {n}" for n in range(400)]}),
    )

    assert plan_of(tmp_path, targets=["y"]).types == {"y": "text"}


def test_an_empty_array_has_another_length_and_a_shortened_one_is_refused(tmp_path):
    frame = pd.DataFrame({"y": range(2600), "x": [[]] * 2200 + [[0.5, 1.5]] * 400, "printed": "[0.1 0.2 ... 0.9]"})
    write(tmp_path / "a.parquet", frame)

    assert plan_of(tmp_path, targets=["y"], exclude=["printed"]).types == {"x": "timeseries"}
    with pytest.raises(InputError, match="shortened"):
        plan_of(tmp_path, targets=["y"])


def test_arrays_are_found_after_empty_rows_and_as_numpy_2_prints_their_items(tmp_path):
    frame = pd.DataFrame({"y": range(2600), "late": [None] * 2200 + [[0.5, 1.5]] * 400})
    write(tmp_path / "parquet/a.parquet", frame)
    (tmp_path / "csv").mkdir()
    frame.assign(printed="[np.float64(0.5), np.float32(-1e-05)]").to_csv(tmp_path / "csv/a.csv", index=False)

    assert plan_of(tmp_path / "parquet", targets=["y"]).types == {"late": "vector"}
    assert plan_of(tmp_path / "csv", targets=["y"]).types == {"late": "vector", "printed": "vector"}
    assert parse_items("[np.str_('a (b)'), np.int64(7)]") == ["a (b)", 7]


def test_a_config_that_lists_inputs_gets_those_and_the_forms(tmp_path):
    config = """
    input_features: [{name: cell, type: h3}, {name: goods, column: basket, type: bag}]
    output_features: [{name: tags}]
    backend: local
    """
    write(tmp_path / "a.parquet", reviews())

    plan = plan_of(tmp_path, targets=["liked"], features=["size"], config=config)

    assert (plan.features, plan.targets) == (["cell", "basket", "size"], ["tags", "liked"])
    assert plan.types == {"cell": "h3", "basket": "bag", "tags": "set"}
    assert "backend" not in plan.config


def test_arrays_in_a_dss_csv_are_arrays(tmp_path):
    (tmp_path / "out-s0.csv").write_text('1\t"[""a"",""b c""]"\n0\t\n')
    source = {"dialect": Dialect(separator="\t", header=False), "schema_kinds": {"y": "integer", "tags": "list"}}

    assert plan_of(tmp_path, source, targets=["y"]).types == {"tags": "set"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"targets": []}, "Choose the columns to predict"),
        ({"targets": ["likd"]}, "Did you mean 'liked'"),
        ({"targets": ["day"]}, "holds timestamp values"),
        ({"features": ["liked"]}, "also a target"),
        ({"time_column": "dy"}, "Did you mean 'day'"),
        ({"split_by": "liked"}, "cannot also be the time or split column"),
        ({"workers": 3, "max_cpus": 2}, "the preset allows 2"),
        ({"rounds": 3}, "no setting 'rounds'"),
        ({"config": "a: [b"}, "is not YAML"),
        ({"config": "trainer: &a {b: *a}"}, "nested too deeply"),
        ({"config": "hyperopt: {}"}, "cannot be honoured"),
        ({"config": "input_features: [size]"}, "each entry with a name"),
        ({"config": "input_features: [{name: size, type: numbre}]"}, "Did you mean 'number'"),
        ({"config": "output_features: [{name: day, type: date}]"}, "output_features cannot have"),
        ({"config": "input_features: [{name: size, type: h3}]"}, "cannot keep an H3 cell"),
        ({"config": "input_features: [{name: city, type: date}]"}, "not plainly a date"),
        ({"config": "input_features: [{name: tags, type: vector}]"}, "not an array of finite numbers"),
        ({"config": "input_features: [{name: tags, type: category}]"}, "holds arrays"),
        ({"config": "input_features: [{name: readings, type: vector}]"}, "train with the type timeseries"),
        ({"config": "preprocessing: {split: {type: random}}"}, "would replace the hold-out"),
        ({"config": "preprocessing: {oversample_minority: 0.5}"}, "drop or repeat rows"),
        ({"config": "defaults: {number: {preprocessing: {missing_value_strategy: ffill}}}"}, "rows around it"),
        ({"config": "input_features: [{name: size, preprocessing: {missing_value_strategy: drop_row}}]"}, "unscored"),
        ({"config": "defaults: {text: {encoder: {pretrained_kwargs: {trust_remote_code: true}}}}"}, "stranger's code"),
        ({"config": "trainer: {loss_balancing: famo}", "workers": 2}, "cannot share"),
        ({"config": "trainer: {epochs: 2}", "epochs": 3}, "both say how long"),
    ],
)
def test_what_cannot_be_honoured_is_refused_before_any_worker_starts(faults, settings, cause, tmp_path):
    data = write(tmp_path / "a.parquet", reviews(20))

    with pytest.raises(InputError, match=cause):
        dku_ray_ml.train_ludwig(data, tmp_path / "model", **{"targets": ["liked"]} | settings)

    assert not faults.calls


@pytest.mark.parametrize(
    "config",
    [
        {"defaults": {"text": {"encoder": {"pretrained_kwargs": {"token": "hf_s3cret"}}}}},
        {"backend": {"credentials": {"default": {"s3": {"key": "s3cret"}}}}},
    ],
)
def test_a_config_with_a_secret_is_refused_without_showing_it(faults, config, tmp_path):
    with pytest.raises(InputError, match="stored with the run") as refusal:
        dku_ray_ml.train_ludwig(
            write(tmp_path / "a.parquet", reviews(20)), tmp_path / "m", targets="liked", config=config
        )

    assert "s3cret" not in str(refusal.value)


def test_a_cluster_with_an_older_python_is_named():
    check_can_run_ludwig((3, 13), in_driver=False)
    with pytest.raises(ClusterError, match=r"has Python 3\.11"):
        check_can_run_ludwig((3, 11), in_driver=False)


@pytest.mark.skipif(version_of("ludwig") != "", reason="needs a Python without Ludwig")
def test_without_ludwig_a_run_is_listed_and_loading_it_says_what_to_install():
    fixture = ROOT / "tests/fixtures/format-3-ludwig"

    assert "liked.auc" in dku_ray_ml.runs(fixture)[0]["metrics"]
    with pytest.raises(ModelError, match=r"Install ludwig==0\.17\.10"):
        dku_ray_ml.load_model(fixture)


def test_a_run_of_format_2_can_be_put_in_use_but_not_evaluated_or_checked(faults, tmp_path):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-2-ludwig", tmp_path / "model")
    (listed,) = dku_ray_ml.runs(folder)

    assert dku_ray_ml.use(folder, listed["id"]).encoding.names[0] == "basket"
    with pytest.raises(ModelError, match="can score but cannot be checked"):
        dku_ray_ml.check(folder)
    with pytest.raises(dku_ray_ml.RayMlError, match="can score but cannot be evaluated"):
        dku_ray_ml.evaluate(folder, write(tmp_path / "a.parquet", reviews()), tmp_path / "out")
    assert not faults.calls
