"""A Ray on this machine for one job: on loopback, behind a token, and silent to the outside."""

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .processes import free_ports, service

_PORTS = (
    "node-manager-port",
    "object-manager-port",
    "dashboard-agent-listen-port",
    "dashboard-agent-grpc-port",
    "runtime-env-agent-port",
    "metrics-export-port",
)


def quiet_environment(home: Path, python: str = sys.executable) -> dict[str, str]:
    """Left alone, Ray probes cloud metadata addresses and reports usage. Never use this on a user's cluster."""
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    own_home = Path.home()
    pip_files = [path for path in (own_home / ".config/pip/pip.conf", own_home / ".pip/pip.conf") if path.is_file()]
    return {
        **({"PIP_CONFIG_FILE": str(pip_files[0])} if pip_files else {}),
        "PYTHONUSERBASE": str(own_home / ".local"),
        # The job gets its credentials sealed; these would show in the workers' environment.
        **{
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("AWS_", "RAY_")) or name == "AWS_CA_BUNDLE"
        },
        "HOME": str(home),
        "PATH": f"{Path(python).parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "AWS_EC2_METADATA_DISABLED": "true",
        "DO_NOT_TRACK": "1",
    }


def start_command(*options: str, python: str = sys.executable, address: str = "127.0.0.1") -> list[str]:
    """`ray start` on free ports, so that it can run beside other Rays."""
    ports = [f"--{name}={port}" for name, port in zip(_PORTS, free_ports(len(_PORTS)), strict=True)]
    fixed = [
        "--block",
        "--disable-usage-stats",
        f"--node-ip-address={address}",
        "--min-worker-port=0",
        "--max-worker-port=0",
    ]
    return [python, "-u", "-m", "ray.scripts.scripts", "start", *fixed, *ports, *options]


def head_options(folder: Path, port: int, dashboard_port: int) -> list[str]:
    return [
        "--head",
        f"--port={port}",
        "--dashboard-host=127.0.0.1",
        f"--dashboard-port={dashboard_port}",
        f"--temp-dir={folder}",
        f"--ray-client-server-port={free_ports(1)[0]}",
    ]


def has_started(log: Path) -> bool:
    return b"Ray runtime started" in log.read_bytes()


@contextmanager
def embedded_ray() -> Iterator[dict[str, str]]:
    """Yields the preset's `address` and `token`."""
    token = secrets.token_hex(32)
    port, dashboard_port = free_ports(2)
    # Ray's socket paths must stay under 108 bytes.
    parent = "/tmp" if len(tempfile.gettempdir()) > 16 else None
    with tempfile.TemporaryDirectory(prefix="ray-ml-", dir=parent, ignore_cleanup_errors=True) as name:
        folder, log = Path(name), Path(name, "start.log")
        environment = quiet_environment(folder) | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token}
        with service(
            start_command(*head_options(folder, port, dashboard_port)), environment, log, lambda: has_started(log)
        ):
            yield {"address": f"http://127.0.0.1:{dashboard_port}", "token": token}
