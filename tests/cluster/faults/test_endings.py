"""Jobs that are aborted, orphaned, killed or out of time, and what the next run makes of them."""

import re
import signal

import pytest

from tests.cluster.long_run import outcome, start
from tests.support.parts import until


@pytest.fixture(autouse=True)
def _nothing_is_left(ray):
    yield
    ray.assert_nothing_left()


def resumed_at(recipe):
    return int(re.search(r"Resuming after round (\d+)", recipe.log)[1])


def test_a_run_goes_on_across_two_aborts_and_a_killed_job(dss, ray, bucket, undisturbed):
    for number in (signal.SIGINT, signal.SIGTERM):
        recipe = start(dss, ray.preset)
        recipe.wait_for("Round ")
        recipe.process.send_signal(number)
        assert recipe.failure().startswith("KeyboardInterrupt")
        assert ray.jobs()[-1]["status"] == "STOPPED"
        assert "A checkpoint of round" in recipe.log
    stored = set(bucket.sizes("model/"))
    assert all(key.startswith("model/checkpoints/") for key in stored)

    killed = start(dss, ray.preset, checkpoint_seconds=0.01)
    (newest,) = until(lambda: {key for key in bucket.sizes("model/") if key.endswith(".zip")} - stored)
    ray.processes("-m dku_ray_ml.jobs")[0].kill()
    assert "killed on the head node" in killed.failure()
    bucket.put(newest.replace(".zip", "0.zip"), bucket.get(newest)[:-40])
    last = start(dss, ray.preset).succeeds()

    assert 0 < resumed_at(recipe) < resumed_at(killed) < resumed_at(last)
    assert "Ignoring the damaged checkpoint" in last.log
    assert outcome(bucket)[0] == undisturbed
    assert not bucket.sizes("model/checkpoints/")


def test_the_time_limit_stops_a_job_and_keeps_a_checkpoint(dss, ray, bucket):
    message = start(dss, {**ray.preset, "max_minutes": 0.3}, rounds=50_000, timeout_minutes=5).failure()

    assert "time limit of 0.3 min. Raise the preset's max_minutes" in message
    assert [key.split("/")[1] for key in bucket.sizes("model/")] == ["checkpoints"]


def test_a_job_that_is_still_pending_is_stopped(dss, ray):
    before = len(ray.jobs())
    recipe = start(dss, ray.preset, timeout_minutes=0.001)

    assert "time limit" in recipe.failure()
    assert [job["status"] for job in ray.jobs()[before:]] == ["STOPPED"]


def test_a_job_whose_submitter_is_killed_stops_itself_with_a_checkpoint(dss, ray, bucket):
    recipe = start(dss, ray.preset, rounds=50_000, orphan_seconds=4)
    recipe.wait_for("Round ")
    recipe.process.kill()

    until(lambda: ray.jobs()[-1]["status"] == "FAILED", 30)
    assert "submitter was silent for 4 s" in ray.dashboard.log(ray.jobs()[-1]["submission_id"])
    assert [key.split("/")[1] for key in bucket.sizes("model/")] == ["checkpoints"]


def test_a_job_that_never_hears_from_its_owner_asks_for_nothing(dss, ray):
    jobs, groups = len(ray.jobs()), len(ray.state("placement_groups"))
    recipe = start(dss, ray.preset, orphan_seconds=3)
    until(lambda: len(ray.jobs()) > jobs)
    recipe.process.kill()

    until(lambda: ray.jobs()[-1]["status"] == "FAILED", 30)
    assert "submitter was silent" in ray.dashboard.log(ray.jobs()[-1]["submission_id"])
    assert len(ray.state("placement_groups")) == groups


def test_two_runs_into_one_folder_are_both_whole(dss, ray, bucket):
    recipes = [start(dss, ray.preset, workers=1, rounds=rounds, checkpoint_seconds=0.01) for rounds in (60, 61)]
    for recipe in recipes:
        recipe.succeeds()

    runs = {key.split("/")[2] for key in bucket.sizes("model/runs/")}
    assert sorted(bucket.json(f"model/runs/{run}/metrics.json")["rounds"] for run in runs) == [60, 61]
    assert {bucket.json(key)["run"] for key in bucket.sizes("model/promotions/")} == runs
    assert len(bucket.sizes("model/")) == 2 * 7 + 1
    assert bucket.json("model/latest.json")["run"] in runs


def test_a_head_that_restarts_and_forgets_the_job_is_reported_as_lost(dss, ray):
    recipe = start(dss, ray.preset, rounds=50_000)
    recipe.wait_for("Round ")
    ray.kill_node(ray.nodes[0])
    ray.start_head()

    assert "is lost: the cluster no longer knows it" in recipe.failure()
