"""Credentials that expire, an S3 and a dashboard that fail, and files that change."""

import random
import re
import time

import pytest

from dku_ray_ml.channel.events import describe, parse
from tests.cluster.long_run import outcome, start
from tests.support.gate import Gate
from tests.support.proxy import proxy
from tests.support.tables import customers


@pytest.fixture(autouse=True)
def _nothing_is_left(ray):
    yield
    ray.assert_nothing_left()


def test_refused_credentials_are_renewed_at_once_for_workers_and_script(policies, dss, ray, bucket):
    dss.session_seconds = 3
    with proxy(bucket.server.endpoint, gate := Gate(is_shut=True)) as dss.endpoint:
        recipe = start(dss, ray.preset)
        gate.wait_for_readers(2)
        time.sleep(4)
        gate.open()
        recipe.wait_for("Round ")
        for worker in ray.workers():  # so that the folder's session is over before the run is stored
            worker.suspend()
            time.sleep(2)
            worker.resume()
        recipe.succeeds()

    reading, _, storing = recipe.log.partition("Task: ")
    assert "S3 refused the credentials" in reading.partition("Reading ")[2]
    assert "S3 refused the credentials" in storing
    assert outcome(bucket)[1]["restarts"] == 0


def test_credentials_are_renewed_at_intervals_before_they_are_refused(policies, dss, ray, bucket):
    dss.session_seconds = 6

    recipe = start(dss, ray.preset, renew_seconds=1, checkpoint_seconds=0.5).succeeds()

    assert "refused" not in recipe.log
    assert outcome(bucket)[1]["seconds"]["total"] > 6


def test_a_flaky_s3_a_lost_reply_and_an_absent_dashboard_lose_and_repeat_nothing(dss, ray, bucket):
    dice, faults, away = random.Random(0), [], {"until": 0}

    def flaky(request):
        faults.append(dice.choice([None, None, None, 503, "drop", "lose reply", "cut short"]))
        return faults[-1] if len(faults) > 8 else None  # the checks before the submit give up sooner

    def dashboard(request):
        return "drop" if time.monotonic() < away["until"] else "lose reply" if request.command == "POST" else None

    before = len(ray.jobs())
    with proxy(bucket.server.endpoint, flaky) as dss.endpoint, proxy(ray.preset["address"], dashboard) as address:
        recipe = start(dss, {**ray.preset, "address": address}, orphan_seconds=20)
        recipe.wait_for("Task: ", 200)
        away["until"] = time.monotonic() + 8  # as two minutes are to the default of five
        recipe.succeeds()

    (job,) = ray.jobs()[before:]
    told = [
        describe(event)
        for line in ray.dashboard.log(job["submission_id"]).splitlines()
        if (event := parse(line)) and event["event"] == "round"
    ]
    assert re.findall(r"Round \d.*", recipe.log) == told
    assert "Trying again" in recipe.log
    assert {503, "drop", "lose reply", "cut short"} <= set(faults[9:])
    assert outcome(bucket)[1]["restarts"] == 0


@pytest.mark.parametrize("change", ["replaced", pytest.param("deleted", marks=pytest.mark.slow)])
def test_a_file_that_changes_in_mid_run_is_named(change, dss, ray, bucket):
    with proxy(bucket.server.endpoint, gate := Gate(is_shut=True)) as dss.endpoint:
        recipe = start(dss, ray.preset)
        gate.wait_for_readers(2)
        if change == "replaced":
            bucket.put("data/b.parquet", customers(40_000, seed=1).assign(noise=1.0))
        else:
            bucket.server.s3.delete_object(Bucket=bucket.name, Key="data/b.parquet")
        gate.open()

        assert f"{bucket.url('data/b.parquet')} was {change} while the job ran" in recipe.failure()
