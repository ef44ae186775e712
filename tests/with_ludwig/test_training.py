"""Ludwig's defaults, its recovery, and the life of its runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dku_ray_ml
from dku_ray_ml import cli
from dku_ray_ml.errors import InputError, JobError
from dku_ray_ml.training.ludwig import epochs
from dku_ray_ml.workers.handles import Loss
from tests.support.tables import customers, reviews, write

# These restart in Ludwig's own resuming.
WITH_STATE = {
    "combiner": {"type": "concat", "num_fc_layers": 1, "output_size": 16, "dropout": 0.2},
    "trainer": {"learning_rate": 0.02, "learning_rate_scheduler": {"decay": "linear", "warmup_fraction": 0.3}},
}


def lines(rows=800, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 2)), columns=["a", "b"])
    return frame.assign(y=np.where(frame["a"] - frame["b"] + random.normal(0, 0.3, rows) > 0, "yes", "no"))


def weights(run):
    return run.model_files["model_weights.safetensors"]


def test_one_target_has_the_names_that_xgboost_gives(train, tmp_path):
    run = train(lines(), "y")
    trees = dku_ray_ml.train(write(tmp_path / "a.parquet", lines()), tmp_path / "trees", target="y", effort="manual")

    assert list(run.model.predict(lines(5))) == list(trees.model.predict(lines(5)))
    assert run.metrics["final"]["validation"].keys() == trees.metrics["final"]["validation"].keys()
    assert run.metrics["final"]["validation"]["auc"] > 0.95
    assert set(run.model.predict(lines(50), threshold=1e-12)["prediction"]) == {"yes"}


@pytest.mark.parametrize(
    "values",
    [
        [-1.0, 0.0, 1.0],
        [False, True],
        ["red", "green"],
        list(pd.to_datetime(["1970-01-01", "2024-01-31"])),
        [[], ["tea"]],
        [[0.0, 0.0], [1.0, 2.0], [-1.0, -2.0]],
    ],
    ids=["number", "binary", "category", "date", "set", "vector"],
)
def test_a_missing_value_is_told_from_the_mean_false_1970_an_empty_set_and_zeros(train, values):
    cells = pd.Series([*values, None] * 200, dtype=object)
    frame = pd.DataFrame({"x": cells, "noise": np.random.default_rng(0).normal(size=len(cells)), "y": cells.isna()})

    predicted = train(frame, "y", split="random", features=["x", "noise"]).model.predict(frame[:20])

    assert list(predicted["prediction"]) == list(frame["y"][:20])


def test_a_value_that_training_never_lacked_predicts_like_an_unknown_one(train):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"flag": random.random(5000) < 0.5, "city": random.choice(["Lyon", "Oslo"], 5000)})
    frame["noise"] = random.normal(size=5000)
    model = train(frame.assign(y=10.0 * frame["flag"] + 4 * (frame["city"] == "Oslo") + frame["noise"] / 10), "y").model

    rows = pd.DataFrame({"flag": [False, True, None, False], "city": ["Lyon", "Lyon", "Lyon", "Pune"], "noise": 0.0})
    predicted = model.predict(rows)["prediction"]

    assert list(predicted) == pytest.approx([0, 10, 5, 2], abs=1.9)


def test_dates_are_scaled_so_that_a_trend_and_a_season_are_learned_in_a_few_epochs(train):
    days = np.random.default_rng(0).integers(0, 1500, 2000)
    frame = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    frame["y"] = (
        days / 300 + np.sin(2 * np.pi * frame["day"].dt.month / 12) + np.random.default_rng(1).normal(0, 0.1, 2000)
    )

    run = train(frame, "y", split="random")

    assert run.metrics["final"]["validation"]["r2"] > 0.95
    late = run.model.predict(pd.DataFrame({"day": pd.to_datetime(["2030-06-15"])}))["prediction"][0]
    assert late < frame["y"].max() + 1


def test_dated_rows_are_held_out_by_time_and_the_hold_outs_labels_change_no_weight(train):
    frame = lines().assign(order_date=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(800) // 4, "D"))
    run = train(frame, "y", epochs=0)
    is_late = frame["order_date"] >= run.record["split"]["from"]

    flipped = train(frame.assign(y=frame["y"].mask(is_late, frame["y"].map({"yes": "no", "no": "yes"}))), "y", epochs=0)

    assert (run.record["split"]["kind"], run.metrics["rows"]["validation"]) == ("time", is_late.sum())
    assert len(run.metrics["history"]) == run.metrics["rounds"] + 5 < 100
    assert weights(flipped) == weights(run)
    assert flipped.metrics["final"]["validation"]["auc"] < 0.1


def test_a_customer_stays_on_one_side_so_that_knowing_it_earns_nothing(train):
    random = np.random.default_rng(0)
    people = pd.DataFrame({"customer_id": [f"c{n}" for n in range(600)], "y": random.random(600) < 0.5})
    frame = people.loc[people.index.repeat(5)].assign(x=random.normal(size=3000))
    settings = {"features": ["customer_id", "x"], "epochs": 3}

    run, leaky = train(frame, "y", split_by="customer_id", **settings), train(frame, "y", split="random", **settings)

    assert run.metrics["final"]["validation"]["auc"] < 0.7 < 0.95 < leaky.metrics["final"]["validation"]["auc"]


def test_a_stopped_training_resumes_after_its_last_epoch_with_the_same_weights(train, monkeypatch, tmp_path, capsys):
    data, tell = write(tmp_path / "a.parquet", lines()), epochs._report_progress
    undisturbed = train(data, "y", config=WITH_STATE)

    def stop(progress, seconds):
        assert len(list(tmp_path.glob("model/checkpoints/*/*.zip"))) == 1
        tell(progress, seconds)
        if len(progress.losses) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(epochs, "_report_progress", stop)
    with pytest.raises(KeyboardInterrupt):
        train(data, "y", config=WITH_STATE, output=tmp_path / "model")
    monkeypatch.setattr(epochs, "_report_progress", tell)
    first_log = capsys.readouterr().out
    resumed = train(data, "y", config=WITH_STATE, output=tmp_path / "model")

    log = capsys.readouterr().out
    assert '"unit": "Epoch", "round": 2, "rounds": 6' in first_log
    assert "seconds_left" in first_log
    assert "Resuming after epoch 2" in log
    assert log.count('"unit": "Epoch"') == 4
    assert (weights(resumed), resumed.metrics["history"]) == (weights(undisturbed), undisturbed.metrics["history"])
    assert not list(tmp_path.glob("model/checkpoints/*/*"))


def test_a_worker_that_is_lost_at_any_step_costs_nothing_of_the_model(train, faults):
    undisturbed = train(lines(), "y", config=WITH_STATE)
    third_epoch = len(faults.calls) + faults.calls.index("_train_epoch") + 2

    faults.at[third_epoch] = "dies after"
    in_an_epoch = train(lines(), "y", config=WITH_STATE)
    faults.at |= dict.fromkeys(("_learn", "_build_tensors", "_train_epoch", "_free_memory", "_measure"), Loss.DIED)
    everywhere = train(lines(), "y", config=WITH_STATE, max_restarts=5)

    assert (in_an_epoch.metrics["restarts"], everywhere.metrics["restarts"]) == (1, 5)
    assert weights(in_an_epoch) == weights(everywhere) == weights(undisturbed)


def test_workers_that_share_no_gradients_store_nothing(train, monkeypatch, tmp_path):
    monkeypatch.setattr("dku_ray_ml.ludwig.trainer.join_group", lambda *_: None)

    with pytest.raises(JobError, match="different weights"):
        train(lines(), "y", workers=2, output=tmp_path / "model")

    assert not list(tmp_path.glob("model/runs/*"))


def test_a_run_that_is_worse_on_one_target_is_held_back_and_the_check_use_and_pruning_work(train, tmp_path):
    folder, frame = tmp_path / "model", lines(2000).assign(z=lambda rows: rows["a"] * 10)
    first = train(frame, "y", "z", output=folder, epochs=3)
    second = train(frame, "y", "z", output=folder, epochs=3)
    broken = train(frame.assign(z=frame["z"].to_numpy()[::-1]), "y", "z", output=folder, epochs=3)

    assert [(run["id"], run["in_use"]) for run in dku_ray_ml.runs(folder)] == [
        (broken.id, False),
        (second.id, True),
        (first.id, False),
    ]
    assert "For 'z'" in broken.metrics["promotion"]
    assert "For 'y'" not in broken.metrics["promotion"]
    assert not dku_ray_ml.check(folder)
    dku_ray_ml.use(folder, broken)
    assert dku_ray_ml.check(folder, {"y.auc": 0.9}, compare=False)
    assert "Its z.r2 is" in dku_ray_ml.check(folder, {"r2": 0.5}, compare=False).message
    assert dku_ray_ml.prune(folder, 1)["removed"] == [first.id]
    assert not [path for path in Path(first.location).rglob("*") if path.is_file()]


def test_a_network_and_trees_in_one_folder_are_compared(train, tmp_path):
    folder, data = tmp_path / "model", write(tmp_path / "a.parquet", customers())
    dku_ray_ml.train(data, folder, target="churn", effort="manual", refit=False)

    untrained = train(
        data, "churn", output=folder, promote="unless_worse", epochs=1, config={"trainer": {"learning_rate": 1e-9}}
    )
    network = train(data, "churn", output=folder)
    trees = dku_ray_ml.train(
        data, folder, target="churn", effort="manual", rounds=1, learning_rate=1e-6, promote="unless_worse"
    )

    assert "On the same rows" in untrained.metrics["promotion"]
    assert "each run is measured on its own validation rows" in trees.metrics["promotion"]
    assert [run["id"] for run in dku_ray_ml.runs(folder) if run["in_use"]] == [network.id]


def test_the_command_trains_from_a_csv_as_from_parquet_with_a_config_file(train, tmp_path, capsys):
    frame = reviews(400)[["size", "tags", "embedding", "day", "member", "labels"]].round(3)
    frame = frame.rename(columns={"tags": "items", "size": "size (m.)"}).assign(day=frame["day"].dt.date)
    frame.to_csv(tmp_path / "a.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    (tmp_path / "config.yaml").write_text(config := "trainer: {batch_size: 64}")
    flags = ["--targets", "labels", "--epochs", "1", "--config", str(tmp_path / "config.yaml")]

    assert cli.main(["train-ludwig", str(tmp_path / "a.csv"), str(tmp_path / "model"), *flags]) == 0

    assert "f1" in capsys.readouterr().out
    clean = dku_ray_ml.train_ludwig(frame, tmp_path / "clean", targets="labels", epochs=1, config=config)
    (stored,) = tmp_path.glob("model/runs/*/model/model_weights.safetensors")
    assert stored.read_bytes() == weights(clean)


def test_sequences_texts_and_time_series_can_be_targets(train):
    frame = reviews(300)[["size", "city", "review", "readings"]].assign(steps=[[1, 1, 2]] * 300)
    small = {"decoder": {"type": "generator", "input_size": 16}}
    config = {"output_features": [{"name": "review", **small}, {"name": "steps", **small}]}

    run = train(frame, "readings", config=config, epochs=8, split="random")

    predicted = run.model.predict_row({"size": 0, "city": "Oslo"})
    assert predicted["steps_prediction"] == [1, 1, 2]
    assert "thing for the" in predicted["review_prediction"]
    assert len(predicted["readings_prediction"]) == 8


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"combiner": {"type": "concatenate"}}, "Ludwig refuses the config"),
        ({"input_features": [{"name": "topic", "type": "binary"}]}, "does not fit"),
        ({"input_features": [{"name": "day", "encoder": {"type": "wave"}}]}, "do not scale the year"),
    ],
)
def test_a_config_that_cannot_serve_is_named_before_the_first_epoch(train, faults, config, cause):
    with pytest.raises(InputError, match=cause):
        train(reviews(), "liked", config=config)

    assert "_train_epoch" not in faults.calls


def test_a_training_that_diverges_at_once_stores_nothing(train, tmp_path):
    config = {
        "trainer": {"learning_rate": 1.0, "optimizer": {"type": "sgd"}, "gradient_clipping": {"clipglobalnorm": 0}}
    }
    config["output_features"] = [{"name": "z", "loss": {"type": "mean_squared_error", "weight": 1e20}}]

    with pytest.raises(JobError, match="diverged"):
        train(lines().assign(z=lambda rows: rows["a"]), config=config, output=tmp_path / "model")

    assert not list(tmp_path.glob("model/runs/*"))
