"""When a job that runs in its driver is given up for one with a worker."""

import json
from types import SimpleNamespace

import pytest

from dku_ray_ml.errors import DataError, UnreachableError
from dku_ray_ml.launch import follower
from dku_ray_ml.launch.small_jobs import DriverUnfitError, free_cpus
from dku_ray_ml.spec.settings import TrainSettings


def failed(error):
    return f"ray-ml: {json.dumps({'event': 'failed', 'error': error, 'text': 'its own words'})}\n"


@pytest.mark.parametrize(
    ("status", "log", "error", "words"),
    [
        ("PENDING", "", DriverUnfitError, "no free CPU"),
        ("RUNNING", "Failed to connect to GCS\n", DriverUnfitError, "did not get going"),
        ("FAILED", "", DriverUnfitError, "was lost"),
        ("FAILED", None, DriverUnfitError, "was lost"),
        ("FAILED", failed("ClusterError"), DriverUnfitError, "its own words"),
        ("FAILED", failed("DataError"), DataError, "its own words"),
        ("SUCCEEDED", None, UnreachableError, "Lost touch"),  # its result may be stored
    ],
)
def test_only_for_a_fault_of_its_place(status, log, error, words, monkeypatch):
    def read_log(_):
        if log is None:
            raise UnreachableError("Its node does not answer.")
        return log

    slept = []
    monkeypatch.setattr(follower, "time", SimpleNamespace(monotonic=lambda: sum(slept), sleep=slept.append))
    monkeypatch.setattr(follower, "CredentialSender", lambda *_: SimpleNamespace(tend=lambda: None))
    settings = TrainSettings(target="y")
    job = SimpleNamespace(name="job", kind="train", in_driver=True, time_limit_seconds=3600, settings=settings)
    dashboard = SimpleNamespace(job=lambda _: {"status": status}, log=read_log, secrets=[])

    with pytest.raises(error, match=words):
        follower.Follower(job, dashboard, SimpleNamespace(secrets=[]), print).follow()


@pytest.mark.parametrize(("second", "free"), [("10.0.0.2", 3), ("127.0.0.1", 3), ("127.0.0.2", 0)])
def test_no_driver_goes_where_ray_would_give_it_a_wrong_head(second, free):
    nodes = [{"node_ip": ip, "state": "ALIVE", "resources_total": {"CPU": 2}} for ip in ("127.0.0.1", second)]
    data = {"result": {"result": nodes}, "clusterStatus": {"loadMetricsReport": {"usage": {"CPU": [1, 4]}}}}

    assert free_cpus(SimpleNamespace(get=lambda *_, **__: {"data": data})) == free
