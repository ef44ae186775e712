"""Nodes on hosts of their own: behind a firewall, and vanishing without a word."""

import json
import re
import subprocess
import sys

import pytest

from tests.cluster import long_run
from tests.support.gate import Gate
from tests.support.network import ROUTER, Network, RoutedRay
from tests.support.parts import until
from tests.support.proxy import proxy


@pytest.fixture(scope="module")
def network():
    with Network() as network:
        yield network


@pytest.fixture(scope="module")
def ray(network):
    with RoutedRay(network) as cluster:
        cluster.add_node(1)
        cluster.add_node(1)
        yield cluster


@pytest.fixture
def gate(network, bucket, monkeypatch):
    """Before the data, where every host can reach it."""
    for key, rows in long_run.files().items():
        bucket.put(key, rows)
    with proxy(bucket.server.endpoint, gate := Gate(), host=network.at(ROUTER)) as endpoint:
        monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
        yield gate


@pytest.fixture
def start(network, ray, tmp_path, monkeypatch):
    """The command, whose progress goes to `log`."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", ray.token)

    def run(*arguments):
        command = [sys.executable, "-m", "dku_ray_ml.cli", *arguments, "--address", ray.preset["address"]]
        with network.at(ROUTER), (tmp_path / "log").open("w") as log:
            started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True))
        return started[-1]

    started = []
    yield run
    for command in started:
        command.terminate()
    ray.assert_nothing_left()


def training(bucket):
    settings = dict(long_run.SETTINGS)
    flags = [f"--param={name}={value}" for name, value in settings.pop("xgboost_params").items()]
    flags += ["--refit" if settings.pop("refit") else "--no-refit"]
    flags += [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    return "train", bucket.url("data"), bucket.url("model"), *flags


def test_a_firewall_that_drops_packets_is_named_before_any_row_is_read(network, start, gate, bucket, tmp_path):
    with network.firewall("blackhole"):
        assert start(*training(bucket)).wait(90) == 1

    log = (tmp_path / "log").read_text()
    assert re.search(r"worker on 10\.99\.0\.\d cannot connect to the one on 10\.99\.0\.\d.*timed out.*firewall", log)
    assert "Reading" not in log
    assert "Restart" not in log


def test_the_doctor_names_a_firewall_that_rejects_packets(network, start):
    with network.firewall("prohibit"):
        steps = json.loads(start("doctor", "--json", "--environment=cluster").communicate(timeout=90)[0])["steps"]

    (failed,) = [step for step in steps if step["state"] == "failed"]
    assert failed["name"] == "connections"
    assert ("10.99.0.2" in failed["detail"], "10.99.0.3" in failed["detail"]) == (True, True)
    assert "firewall" in failed["remedy"]


@pytest.mark.parametrize(("rank", "file"), [(0, "a.parquet"), pytest.param(1, "b.parquet", marks=pytest.mark.slow)])
def test_when_a_host_vanishes_the_others_keep_their_rows(
    rank, file, network, ray, start, gate, bucket, tmp_path, undisturbed
):
    command = start(*training(bucket))
    until(lambda: "Round " in (tmp_path / "log").read_text())
    above = {parent.pid for parent in ray.workers()[rank].parents()}
    (address,) = [address for address, node in ray.hosts.items() if node.pid in above]
    gate.reads.clear()
    network.cut_off(address)
    ray.kill_node(ray.hosts.pop(address))
    ray.add_node(1)

    assert command.wait(180) == 0, (tmp_path / "log").read_text()
    model, metrics = long_run.outcome(bucket)
    assert (model == undisturbed, metrics["restarts"], set(gate.reads)) == (True, 1, {file})
