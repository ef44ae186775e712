"""The config and the frames that Ludwig is given. `make test-slow` runs Ludwig itself."""

import pandas as pd
import pytest

from dku_ray_ml import load_model
from dku_ray_ml.checks.ludwig import plan_ludwig
from dku_ray_ml.errors import ClusterError, InputError, ModelError
from dku_ray_ml.jobs.ludwig.job import check_versions
from dku_ray_ml.ludwig.frames import HELD_OUT, Frames
from dku_ray_ml.model.runs import LUDWIG, Run
from dku_ray_ml.spec.jobs import LudwigJob
from dku_ray_ml.spec.locations import Dialect, Location, Source
from dku_ray_ml.spec.scripts import LudwigSettings
from dku_ray_ml.storage.local import LocalStore
from tests.support.tables import CELL, reviews, write


@pytest.fixture
def prepare(tmp_path):
    def run(table, source=(), **settings):
        if table is not None:
            write(tmp_path / "data/a.parquet", table)
        sources = {"train": Source(location=Location(url=str(tmp_path / "data")), **dict(source))}
        job = LudwigJob(settings=LudwigSettings(**settings), sources=sources, output=Location(url=""))
        plan, _ = plan_ludwig(job, LocalStore(str(tmp_path / "data")))
        frames = Frames(job, "train", None, plan)
        return plan, pd.concat(map(frames.read, range(len(frames.pieces))))

    return run


def types(plan, side):
    return {feature["name"]: feature["type"] for feature in plan.config[f"{side}_features"]}


def test_types_are_inferred_from_the_schema_and_a_sample(prepare):
    plan, frame = prepare(reviews(), targets=["liked", "price", "topic"], exclude=["basket", "cell"], epochs=3)

    assert types(plan, "output") == {"liked": "binary", "price": "number", "topic": "category"}
    assert types(plan, "input") == {
        "size": "number",
        "member": "binary",
        "city": "category",
        "review": "text",
        "clicks": "sequence",
        "tags": "set",
        "embedding": "vector",
        "day": "date",
    }
    assert "identifier" in plan.left_out["id"]
    assert plan.config["trainer"] == {"epochs": 3}
    assert 0.05 < frame[HELD_OUT].mean() < 0.15


def test_a_config_that_lists_inputs_gets_those_and_the_forms_with_its_own_options(prepare):
    config = """
    input_features:
      - {name: cell, type: h3}
      - {name: goods, column: basket, type: bag}
      - {name: review, encoder: {type: rnn}}
    output_features: [{name: tags}]
    trainer: {batch_size: 8}
    backend: local
    """
    plan, _ = prepare(reviews(), targets=["liked"], features=["size"], config=config)

    assert types(plan, "input") == {"cell": "h3", "goods": "bag", "review": "text", "size": "number"}
    assert types(plan, "output") == {"tags": "set", "liked": "binary"}
    assert plan.config["input_features"][2]["encoder"] == {"type": "rnn"}
    assert (plan.config["trainer"], "backend" in plan.config) == ({"batch_size": 8}, False)


def test_missing_values_and_lists_reach_ludwig_in_a_form_that_it_reads_rightly(prepare):
    table = {
        "y": [1.5, 2.5, None],
        "flag": [None, True, True],
        "cell": [None, f"{CELL + 1:x}", None],
        "tags": [["New York", "Oslo"], None, []],
        "vector": [[0.5, 1e-9], None, [1.0, 2.0]],
        "day": pd.to_datetime(["2024-01-31", None, None]),
    }
    plan, frame = prepare(
        table, targets=["y"], features=list(table)[1:], config="input_features: [{name: cell, type: h3}]"
    )

    rows = frame.drop(columns=HELD_OUT).to_dict("list")
    assert (rows["y"], rows["flag"], rows["cell"][1]) == ([1.5, 2.5], [False, True], CELL + 1)
    assert (rows["tags"], rows["vector"], rows["day"]) == (
        ["New_York Oslo", None],
        ["0.5 1e-09", None],
        ["2024-01-31 00:00:00", None],
    )
    fills = {feature["name"]: feature.get("preprocessing", {}).get("fill_value") for feature in plan.features}
    assert (fills["vector"], fills["day"]) == ("0 0", "1970-01-01 00:00:00")


def test_arrays_in_a_dss_csv_are_lists(prepare, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/out-s0.csv").write_text('1\t"[""a"",""b c""]"\n0\t\n')
    source = {"dialect": Dialect(separator="\t", header=False), "schema_kinds": {"y": "integer", "tags": "list"}}

    plan, frame = prepare(None, source, targets=["y"])

    assert types(plan, "input") | types(plan, "output") == {"tags": "set", "y": "binary"}
    assert list(frame["tags"]) == ["a b_c", None]
    (tmp_path / "data/out-s1.csv").write_text("one\t[]\n")
    with pytest.raises(InputError, match="'one', which does not fit its type in the schema"):
        prepare(None, source, targets=["y"])


def test_a_target_whose_first_rows_are_all_0_is_still_binary(prepare):
    plan, frame = prepare({"y": [0] * 3000 + [1], "x": range(3001)}, targets=["y"])

    assert (types(plan, "output"), frame["y"].sum()) == ({"y": "binary"}, 1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"targets": []}, "Choose the columns to predict"),
        ({"targets": ["likd"]}, "Did you mean 'liked'"),
        ({"targets": ["day"]}, "holds timestamp values"),
        ({"features": ["liked"]}, "also a target"),
        ({"config": "a: [b"}, "is not YAML"),
        ({"config": "hyperopt: {}"}, "cannot honour"),
        ({"config": "input_features: [size]"}, "each entry with a name"),
        ({"config": "input_features: [{name: size, type: numbre}]"}, "Did you mean 'number'"),
        ({"config": "output_features: [{name: day, type: date}]"}, "output_features cannot have"),
        ({"config": "input_features: [{name: size, type: h3}]"}, "cannot keep an H3 cell"),
        ({"config": "input_features: [{name: city, type: binary}]"}, "does not fit its Ludwig type, binary"),
        (
            {"config": "input_features: [{name: city, type: date, preprocessing: {datetime_format: '%Y'}}]"},
            "type, date",
        ),
        ({"config": "preprocessing: {split: {type: random}}"}, "split of its own"),
        ({"config": "trainer: {epochs: 2}", "epochs": 3}, "both say how long"),
    ],
)
def test_what_ludwig_would_misread_or_ignore_is_refused(prepare, settings, cause):
    with pytest.raises(InputError, match=cause):
        prepare(reviews(20), **{"targets": ["liked"]} | settings)


def test_a_vector_of_another_length_past_the_sample_is_an_error(prepare):
    with pytest.raises(InputError, match=r"\[1.0\]', which does not fit"):
        prepare({"y": [0.5] * 3001, "v": [[1.0, 2.0]] * 3000 + [[1.0]]}, targets=["y"])


@pytest.mark.parametrize(("python", "ray"), [((3, 11), "2.61.0"), ((3, 12), "2.47.1")])
def test_a_cluster_that_ludwig_does_not_support_is_named(python, ray):
    check_versions((3, 13), "2.48.0")
    with pytest.raises(ClusterError, match=f"has Python 3.{python[1]} and Ray {ray}"):
        check_versions(python, ray)


def test_a_ludwig_run_is_not_taken_for_an_xgboost_one(tmp_path):
    (run := Run(LocalStore(str(tmp_path)), "one")).store({}, {"library": LUDWIG})
    run.promote()

    with pytest.raises(ModelError, match="is a Ludwig model"):
        load_model(tmp_path)
