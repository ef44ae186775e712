"""Real Ray clusters on loopback."""

import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from dku_ray_ml.launch.dashboard import Dashboard
from dku_ray_ml.launch.embedded import has_started, head_options, quiet_environment, start_command
from dku_ray_ml.launch.processes import free_ports, service
from dku_ray_ml.spec.cluster import Cluster

from .parts import until

QUICK_TO_NOTICE = {  # a lost node
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_initial_delay_ms": "1000",
    "RAY_health_check_failure_threshold": "4",
}
_LEAN = {  # no processes that would only wait
    "RAY_DATA_PARQUET_FOOTER_NUM_ACTORS": "1",
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
# The setting that keeps Ray on loopback also makes `ray start` refuse a second node. This lifts only that.
_JOIN = """
import types
from ray.scripts import scripts
scripts.ray_constants = types.SimpleNamespace(**{**vars(scripts.ray_constants), "ENABLE_RAY_CLUSTER": True})
scripts.main()
"""


class Ray(ExitStack):
    def __init__(self, cpus, python=sys.executable, has_token=True, token="", **environment):
        super().__init__()
        self.folder = Path(
            self.enter_context(tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp", ignore_cleanup_errors=True))
        )
        self._python, self._cpus = str(python), cpus
        self._port, dashboard_port = self._ports = free_ports(2)
        self.token = token or secrets.token_hex(32) * has_token
        self.preset = {"address": f"http://127.0.0.1:{dashboard_port}", "token": self.token}
        authentication = (
            {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self.token} if has_token else {"RAY_AUTH_MODE": "disabled"}
        )
        self._environment = quiet_environment(self.folder, self._python) | authentication | _LEAN | environment
        self.dashboard = Dashboard(Cluster(**self.preset))
        self.nodes = []

    def __enter__(self):
        try:
            self.start_head()
        except BaseException:
            self.close()
            raise
        return self

    def start_head(self, *options):
        return self._start("127.0.0.1", self._cpus, [*head_options(self.folder, *self._ports), *options])

    def add_node(self, cpus, *options, address="", **environment):
        address = address or f"127.0.0.{len(self.nodes) + 1}"
        return self._start(address, cpus, [f"--address=127.0.0.1:{self._port}", *options], **environment)

    def run(self, code):
        """As a driver of this cluster. Gives what it printed."""
        environment = self._environment | {"RAY_ADDRESS": f"127.0.0.1:{self._port}"}
        return subprocess.check_output([self._python, "-c", code], env=environment, text=True, timeout=120)

    def kill_node(self, node):
        processes = psutil.Process(node.pid).children(recursive=True)
        os.killpg(node.pid, signal.SIGKILL)
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        node.wait()

    def processes(self, containing=""):
        """Of this cluster only."""
        found = []
        for node in self.nodes:
            for process in psutil.Process(node.pid).children(recursive=True) if node.poll() is None else []:
                with suppress(psutil.Error):
                    if containing in " ".join(process.cmdline()) and process.status() != "zombie":
                        found.append(process)
        return found

    def workers(self):
        """Our living workers' processes, by the order of their bundles."""
        actors = [
            actor
            for actor in self.state("actors")
            if actor["class_name"] == "WorkerActor" and actor["state"] == "ALIVE"
        ]

        def bundle(actor):
            return next(
                int(name.split("_")[2])
                for name in actor["required_resources"]
                if name.startswith("CPU_group") and name.count("_") == 3
            )

        ours = {process.pid: process for process in self.processes()}
        return [ours[actor["pid"]] for actor in sorted(actors, key=bundle) if actor["pid"] in ours]

    def state(self, kind):
        return self.dashboard.get(f"/api/v0/{kind}", detail="true", limit=10_000)["data"]["result"]["result"]

    def jobs(self):
        return sorted(
            (job for job in self.dashboard.get("/api/jobs/") if job["submission_id"]), key=lambda job: job["start_time"]
        )

    def assert_nothing_left(self):
        until(
            lambda: all(
                actor["state"] == "DEAD" for actor in self.state("actors") if actor["class_name"] == "WorkerActor"
            ),
            30,
        )
        until(lambda: all(group["state"] == "REMOVED" for group in self.state("placement_groups")), 30)
        until(lambda: not self.processes("ray::WorkerActor"), 30)

    def _start(self, address, cpus, options, **environment):
        log = self.folder / f"start-{len(self.nodes)}.log"
        command = start_command(
            *options, f"--num-cpus={cpus}", "--object-store-memory=200000000", python=self._python, address=address
        )
        if "--head" not in options:
            command[2:4] = ["-c", _JOIN]
        self.nodes.append(
            self.enter_context(service(command, self._environment | environment, log, lambda: has_started(log)))
        )
        return self.nodes[-1]
