"""HTTP servers that tests and the benchmark start, on loopback."""

import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import requests

from dku_ray_ml.launch.embedded import quiet_environment
from dku_ray_ml.launch.processes import service


@contextmanager
def http_server(command, url, python=sys.executable, **more):
    """Until the block ends, once `url` answers. Gives the process that guards it."""

    def answers():
        try:
            return requests.get(url, timeout=5).ok
        except requests.RequestException:
            return False

    with tempfile.TemporaryDirectory(prefix="http-", dir="/tmp", ignore_cleanup_errors=True) as name:
        environment = quiet_environment(Path(name), str(python)) | {"RAY_TMPDIR": name, **more}
        with service(list(map(str, command)), environment, Path(name, "log"), answers) as guard:
            yield guard
