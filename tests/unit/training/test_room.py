"""Machines that have less disk or memory than Ray says."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from dku_ray_ml.errors import StorageError
from dku_ray_ml.storage.temporary import temporary_folder
from dku_ray_ml.workers.sizing import GB
from tests.support.parts import need
from tests.support.tables import customers

FRAME = customers(300)


@pytest.fixture(params=["nearly full", "tmpfs"])
def no_room(request, monkeypatch):
    """Call it to take the room away."""

    def take():
        if request.param == "tmpfs":
            need(Path("/dev/shm").is_dir(), "needs /dev/shm")
            monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
        else:
            monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=1000 * GB, free=149 * GB))

    return take


def test_without_a_disk_the_rows_are_read_again_and_give_the_same_model(no_room, train):
    expected = train(FRAME, "churn")
    no_room()

    run = train(FRAME, "churn")

    assert run.booster_bytes == expected.booster_bytes
    assert ["no room" in str(one.metrics["warnings"]) for one in (expected, run)] == [False, True]


def test_training_from_a_disk_without_room_names_the_disk_the_node_and_the_need(no_room, train):
    no_room()

    with pytest.raises(StorageError, match=rf"needs \d\.\d\d GB in {tempfile.gettempdir()} on 127.0.0.1, which"):
        train(FRAME, "churn", max_worker_memory_gb=0.01)


@pytest.mark.parametrize(("limit", "workers", "is_on_disk"), [("max", 2, False), (7e8, 1, False), (7e8, 2, True)])
def test_workers_share_part_of_their_containers_memory(
    limit, workers, is_on_disk, train, monkeypatch, tmp_path, capsys
):
    (tmp_path / "memory.max").write_text(f"{limit if limit == 'max' else int(limit)}\n")
    monkeypatch.setattr("dku_ray_ml.workers.machines._CONTAINER_LIMITS", [tmp_path / "memory.max"])

    train(FRAME, "churn", workers=workers)

    assert ("keep their rows on local disk" in capsys.readouterr().out) == is_on_disk


def test_where_tmp_is_memory_large_files_go_to_var_tmp(monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/tmp")
    monkeypatch.setattr("dku_ray_ml.storage.temporary.is_in_memory", lambda folder: folder == "/tmp")

    assert temporary_folder() == "/var/tmp"


def test_a_disk_that_fills_while_the_pages_are_written_is_named_too(train, monkeypatch):
    monkeypatch.setattr("dku_ray_ml.workers.machines.room_in", lambda _: 100 * GB)
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(total=1000 * GB, free=1000))

    with pytest.raises(StorageError, match=rf"disk of 127.0.0.1 is full.*about \d\.\d\d GB in {tempfile.gettempdir()}"):
        train(FRAME, "churn", max_worker_memory_gb=0.01)
