"""Listing, checking, choosing and pruning runs, and putting a retrained one in use."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import dku_ray_ml
from dku_ray_ml.cli import main
from dku_ray_ml.errors import ModelError, StorageError
from dku_ray_ml.model.history import whole_run
from dku_ray_ml.model.pruning import prune
from dku_ray_ml.model.runs import Run, id_in_use, run_ids
from dku_ray_ml.spec.jobs import new_id
from dku_ray_ml.storage.local import LocalStore
from tests.support.parts import ROOT
from tests.support.tables import customers


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def five(train, tmp_path):
    """A folder of five runs, of which the last is in use; and their ids."""
    folder = tmp_path / "model"
    first = train(customers(200), "churn", output=folder, rounds=1, export_mlflow=True)
    for number in range(1, 5):
        copy = shutil.copytree(first.location, folder / f"runs/2020010{number}-000000-000abcdef")
        Run(LocalStore(folder), copy.name).promote()
    first.promote()
    return folder, run_ids(LocalStore(folder))


def test_runs_are_listed_with_what_changed_and_any_can_be_put_in_use(train, tmp_path, capsys):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "model")
    one = train(customers(), "churn", output=folder)
    two = train(customers(3000), "churn", output=folder, max_depth=2, exclude=["spend"])

    assert main(["use", str(folder), one.id]) == 0
    capsys.readouterr()
    assert main(["runs", str(folder), "--json"]) == 0

    found = json.loads(capsys.readouterr().out)
    assert [(run["id"], run["in_use"]) for run in found[:2]] == [(two.id, False), (one.id, True)]
    assert (found[0]["metrics"], found[2]["problem"]) == (two.metrics["final"]["validation"], "")
    assert set(found[0]["changes"]) == {
        "exclude: not set → spend",
        "max_depth: 6 → 2",
        "rows in the table: 2,000 → 3,000",
        "dropped features: 'spend'",
    }
    Path(two.location, "metrics.json").write_text("{")
    assert main(["runs", str(folder)]) == 0
    assert "is damaged" in capsys.readouterr().out


def test_check_takes_the_newest_run_and_promotes_one_that_waits(train, tmp_path, capsys):
    run, folder = train(customers(), "churn", output=tmp_path / "m", promote="after_check"), str(tmp_path / "m")

    assert (main(["check", folder, "--at-least", "auc=0.99"]), id_in_use(LocalStore(folder))) == (1, None)
    assert "below the threshold of 0.99" in capsys.readouterr().out
    assert not dku_ray_ml.check(folder, {"logloss": 0.1})
    assert (main(["check", folder, "--at-least", "auc=0.7", "logloss=0.9"]), id_in_use(LocalStore(folder))) == (
        0,
        run.id,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["use", "MODEL", "x"], "no whole run 'x'"),
        (["use", "MODEL", "../.."], "no whole run"),
        (["prune", "MODEL", "--keep", "0"], "1 or more"),
        (["check", "MODEL", "--at-least", "aux=1"], "Did you mean 'auc'"),
        *(
            ([name, "NONE", *more], "holds no trained model")
            for name, *more in (["runs"], ["check"], ["prune", "--keep=1"])
        ),
    ],
)
def test_bad_input_changes_nothing(arguments, message, tmp_path, capsys):
    folder = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "model")
    before = files(tmp_path)

    assert main([{"MODEL": str(folder), "NONE": str(tmp_path / "none")}.get(word, word) for word in arguments]) != 0

    assert (message in capsys.readouterr().err, files(tmp_path)) == (True, before)


def test_pruning_keeps_the_newest_the_last_two_in_use_and_all_that_is_not_ours(five):
    folder, ids = five
    for id in (ids[0], ids[1], ids[1]):
        dku_ray_ml.use(folder, id)
    others = [f"runs/{ids[2]}/notes.txt", f"runs/{ids[2]}/mlflow/mine.py", "runs/best/run.json", "checkpoints/mine.zip"]
    others += ["runs/20190101-000000-000abcdef/model.ubj", f"checkpoints/{'a' * 24}/{new_id()}.zip"]  # being written
    for path in (*others, f"checkpoints/{'a' * 24}/{ids[0]}.zip"):
        LocalStore(folder).write(path, b"{}")

    found = dku_ray_ml.prune(folder, keep=1)

    assert found == {"removed": ids[2:4], "kept": [*ids[:2], ids[4]], "checkpoints": 1}
    left = {path for path in files(folder) if not path.startswith("promotions/")}
    assert {path for path in left if path[5:30] not in found["kept"]} == {*others, "latest.json"}


def test_cut_short_anywhere_pruning_leaves_listed_runs_whole_and_the_next_one_finishes(five, tmp_path):
    folder, ids = five
    for code in folder.glob("runs/*/mlflow/code"):
        shutil.rmtree(code)
    whole, steps = files(folder), 0

    class Failing(LocalStore):
        def delete(self, paths):
            for path in paths:
                if next(allowed, None) is None:
                    raise StorageError("cut short")
                super().delete([path])

    while True:
        copy, allowed = shutil.copytree(folder, tmp_path / f"copy-{steps}"), iter(range(steps := steps + 1))
        try:
            prune(Failing(copy), 3)
            break
        except StorageError:
            listed = run_ids(LocalStore(copy))
        assert {path for path in whole if path[5:30] in listed} <= files(copy).keys()
        prune(LocalStore(copy), 3)
        assert files(copy).keys() == {path for path in whole if path[5:30] not in ids[:2]}
    assert steps > 20


@pytest.mark.parametrize("is_chosen_first", [True, False])
def test_a_run_that_is_chosen_while_it_is_pruned_is_never_in_use_and_gone(is_chosen_first, five):
    folder, ids = five
    chosen = whole_run(LocalStore(folder), ids[0])

    class Raced(LocalStore):
        def delete(self, paths):
            if paths == [f"runs/{ids[0]}/run.json"] and is_chosen_first:
                chosen.promote()
            super().delete(paths)
            if paths == [f"runs/{ids[0]}/run.json"] and not is_chosen_first:
                with pytest.raises(ModelError, match="pruned just now"):
                    chosen.promote()

    prune(Raced(folder), 1)

    assert id_in_use(LocalStore(folder)) == ids[0 if is_chosen_first else 4]
    assert dku_ray_ml.load_model(folder).columns


def test_a_retrained_model_goes_live_unless_it_is_worse_by_more_than_noise(train, tmp_path, capsys):
    folder, held_out = tmp_path / "m", customers(1500, 9)

    def night(frame, target="churn", **settings):
        settings |= {"output": folder, "promote": "unless_worse", "keep_runs": 1, "max_depth": 2}
        return train(frame, target, held_out, **settings)

    first, same = night(customers(3000, 0)[:2400]), night(customers(3000, 0))
    low, high = same.metrics["in_use"]["difference"]["logloss"]
    assert low < 0 < high
    assert same.metrics["final"]["validation"]["logloss"] > first.metrics["final"]["validation"]["logloss"]
    worse = night(customers().assign(age=np.arange(2000) % 60))
    assert id_in_use(LocalStore(folder)) == same.id
    for text in (capsys.readouterr().out, Path(worse.report).read_text()):
        assert (
            "{:+.3g} to {:+.3g}, so it is clearly worse".format(*worse.metrics["in_use"]["difference"]["logloss"])
            in text
        )

    verdict = dku_ray_ml.check(folder, compare=False)
    assert (verdict.in_use, verdict.passed) == (same.id, False)
    other = night(customers(), "city")
    assert "cannot be compared" in other.metrics["promotion"]
    assert (run_ids(LocalStore(folder)), id_in_use(LocalStore(folder))) == ([first.id, same.id, other.id], same.id)


@pytest.mark.parametrize("content", [b'{"format": 1, "ru', b"", b"[]", b'{"format": 1}', b'{"run": 7}', b"\xff\x00"])
def test_use_repairs_a_damaged_latest_file(content, train, tmp_path, caplog):
    run = train(customers(200), "churn", output=tmp_path / "model")
    (tmp_path / "model/latest.json").write_bytes(content)

    with pytest.raises(ModelError, match=r"latest\.json is damaged.*dku-ray use"):
        dku_ray_ml.load_model(tmp_path / "model")
    assert [(one["id"], one["in_use"]) for one in dku_ray_ml.runs(tmp_path / "model")] == [(run.id, False)]
    assert "latest.json is damaged" in caplog.text
    dku_ray_ml.use(tmp_path / "model", run.id)
    assert dku_ray_ml.runs(tmp_path / "model")[0]["in_use"]
