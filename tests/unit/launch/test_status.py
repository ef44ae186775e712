"""The status page, for dashboards that a test cannot have for real: hung, huge or hostile."""

import base64
import json
import random
import threading

import pytest

from dku_ray_ml.channel.events import MARK
from dku_ray_ml.launch import status
from dku_ray_ml.launch.dashboard import Dashboard
from dku_ray_ml.launch.masking import heard, mask_command
from dku_ray_ml.pages import render
from dku_ray_ml.spec.cluster import Cluster
from dku_ray_ml.spec.jobs import Owner
from dku_ray_ml.spec.operations import StatusSettings
from tests.support.proxy import QuietHandler, serving

MARKUP = "<img src=x onerror=alert(1)>"


def page_for(replies, seconds=6, **settings):
    """A reply is JSON, bytes, or None to hang."""
    release = threading.Event()

    class Handler(QuietHandler):
        def answer(self, _):
            reply = replies.get("log" if self.path.endswith("/logs") else self.path.partition("?")[0])
            release.wait(30) if reply is None else self.reply(
                200, reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            )

    with serving(Handler) as address:
        found = status.look(
            Dashboard(Cluster(address=address)), StatusSettings(**settings), Owner(project="P", node="N"), seconds
        )
        release.set()
    return found, render("status.html", status=found)


def cluster(nodes, jobs):
    load = {"usage": {"CPU": [3, 4]}, "resourceDemand": [[{f"{MARKUP}{n}": 1}, 2] for n in range(300)]}
    return {
        "/api/version": {"ray_version": MARKUP},
        "/api/v0/nodes": {"data": {"result": {"result": nodes}}},
        "/api/cluster_status": {"data": {"clusterStatus": {"loadMetricsReport": load}}},
        "/api/jobs/": jobs,
        "log": {"logs": MARKUP},
    }


def test_a_huge_and_hostile_cluster_gives_a_small_page_of_text(open_page):
    nodes = [
        {"state": ("ALIVE", "DEAD")[n % 2], "node_ip": MARKUP, "state_message": MARKUP, "resources_total": {"CPU": 4}}
        for n in range(500)
    ]
    labels = {"ray-ml": "train", "project": "P", "node": "N", "recipe": MARKUP * 99, "user": MARKUP}
    jobs = [
        {
            "submission_id": f'"{MARKUP}{n}',
            "status": "FAILED",
            "start_time": n + 1,
            "entrypoint": MARKUP * 99,
            "metadata": labels if n % 2 else None,
        }
        for n in range(5000)
    ]

    found, html = page_for(cluster(nodes, jobs), job=f'"{MARKUP}1')

    page = open_page(html)
    assert (page.dialogs, page.fetched, page.locator("img").count()) == ([], [], 0)
    assert page.locator("[ng-non-bindable]").inner_text() == page.locator("body").inner_text()
    assert len(html) < 150_000
    assert found.jobs[0].id.endswith("4999")
    assert "The newest 100 of 5,000" in page.inner_text("#jobs")
    assert MARKUP in page.inner_text("#chosen pre")
    assert "3 of 1000" in page.inner_text("#cluster")


def test_nodes_that_were_scaled_down_or_died_long_ago_are_no_fault():
    gone = [
        {"state": "DEAD", "state_message": "Expected termination: received SIGTERM"},
        {"state": "DEAD", "end_time_ms": 1},
    ]

    assert page_for(cluster(gone, []))[0].verdict == "healthy"


@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        ({"/api/version": None}, "unreachable", "does not answer in time"),
        ({"/api/version": b"<html>Log in</html>"}, "unreachable", "not as a Ray dashboard"),
        ({"/api/jobs/": None}, "degraded", "did not report its jobs"),
        ({"/api/jobs/": [1]}, "degraded", "did not report its jobs"),
        ({"/api/v0/nodes": {}}, "degraded", "did not report its nodes"),
    ],
)
def test_a_dashboard_that_hangs_or_talks_nonsense_still_gives_a_page(change, verdict, reason):
    found, html = page_for(cluster([], []) | change, seconds=0.4)

    assert found.verdict == verdict
    assert reason in html


@pytest.mark.parametrize(
    "command",
    [
        "python t.py {}",
        "python t.py --data-s3-secret-key {} --n 3",
        "python t.py --x={}",
        "KEY={} python t.py",
        "run '{}' \"{}\"",
        'run --config \'{{"k": "{}"}}\'',
        "psql postgres://me:{}@db/x",
        "curl -H 'Authorization: Bearer {}'",
        "get s3://b/k?sig={}",
        "mysql -p{}",
    ],
)
def test_a_secret_is_masked_wherever_it_stands(command):
    dice = random.Random(0)
    for _ in range(200):
        raw = dice.randbytes(dice.randint(12, 200))
        for secret in (base64.b64encode(raw).decode(), raw.hex(), "ASIA" + base64.b32encode(raw).decode()[:16]):
            assert secret[2:14] not in mask_command(command.format(secret, secret))


def test_a_weak_password_is_masked_by_its_flag_and_the_rest_stays_readable():
    masked = mask_command("python jobs/train.py --password hunter --db-pass=abc --lr 0.01 s3://sales/2024/")

    assert masked == "python jobs/train.py --password *** --db-pass=*** --lr 0.01 s3://sales/2024/"


def test_a_headers_value_is_masked_in_prose_and_never_in_data():
    result = {"event": "done", "columns": {"customer_id": "text"}, "final": {"validation": {}}, "text": "for customer"}

    event, line = heard(MARK + json.dumps(result), ["customer", "validation"])

    assert event == result | {"text": "for ***"}
    assert "customer" not in line
    assert heard("a customer's line", ["customer"]) == (None, "a ***'s line")
