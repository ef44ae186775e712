"""The lists from which a form's columns, metrics and runs are picked."""

from dku_ray_ml.spec.jobs import new_id

TRAIN, SCORE = "custom-recipes/ray-ml-train/recipe", "custom-recipes/ray-ml-score/recipe"
RUNS, CHECK = "python-runnables/ray-ml-runs/runnable", "python-steps/ray-ml-check-model/step"


def stored(dss, folder, count):
    ids = sorted(new_id() for _ in range(count))
    for id in ids:
        dss.bucket.put(f"{folder}/runs/{id}/run.json", b"{}")
    return ids


def test_the_train_form_offers_columns_dimensions_and_metrics_and_keeps_what_is_saved(dss):
    schema = [{"name": "day", "type": "date"}, {"name": "tags", "type": "array"}]
    dss.dataset("data", schema, partitioning={"dimensions": [{"name": "month", "type": "time"}]})

    lists = dss.choices(TRAIN, {"metrics": ["ndcg@7", "auc"]}, train="data")

    assert list(lists["time_column"]) == ["", "month", "day"]
    assert list(lists["partition_columns"]) == ["month"]
    assert list(lists["metrics"])[:3] == ["ndcg@7", "auc", "average_precision"]


def test_runs_are_offered_newest_first_with_the_one_in_use_marked(dss):
    dss.folder()
    older, newer = stored(dss, "model", 2)
    dss.bucket.put("model/latest.json", f'{{"run": "{older}"}}'.encode())
    expected = [("", "(not set)"), (newer, newer), (older, f"{older} (in use)")]

    assert list(dss.choices(SCORE, {}, model="model")["run"].items()) == expected
    expected.insert(1, ("previous", "The run that was in use before"))
    assert list(dss.choices(RUNS, {"folder": "model"})["run"].items()) == expected
    assert "logloss" in dss.choices(CHECK, {})["metric"]


def test_a_partitioned_folder_offers_its_partitions_runs_or_says_what_is_missing(dss):
    dss.folder()
    dss.folders["model"]["partitioning"] = {"dimensions": [{"name": "country"}]}
    (french,), (spanish,) = stored(dss, "model/FR", 1), stored(dss, "model/ES", 1)

    assert dss.choices(SCORE, {}, model="model")["run"][spanish] == f"{spanish} (ES)"
    assert list(dss.choices(CHECK, {"folder": "model", "partition": "FR"})["run"]) == ["", french]
    unnamed = dss.choices(RUNS, {"folder": "model", "run": french})["run"]
    assert list(unnamed) == ["", french]
    assert "Give 'Partition'" in unnamed[""]
