"""Running a script as a child of the job: it gets credentials, its output is passed on, and its ending explained."""

import json
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import ray

from ..channel.events import pass_on, warn
from ..channel.relay import ACTOR, FOLDER_VARIABLE, OUTCOME, Relay, answering
from ..channel.sealing import seal
from ..errors import JobError, error_named
from ..spec.jobs import Job
from ..storage.credentials import DeliveredKeyring, without_secrets
from .packages import on_this_node
from .script_packages import Environment

_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # what the Jobs API hands to `ray.init`
_LOG_BYTES, _LINE_BYTES, _TAIL_LINES = 8 << 20, 10_000, 200  # the submitter fetches the whole log at each look
_GRACE_SECONDS = 8
_NO_PROGRESS_BARS = {"RAY_DATA_DISABLE_PROGRESS_BARS": "1"}  # in a log, each of their frames is a line
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


@contextmanager
def supervised(
    job: Job,
    keyring: DeliveredKeyring,
    environment: Environment,
    library: Path,
    script: Path,
    arguments: Sequence[str] = (),
) -> Iterator[Path]:
    """Run `script`, and yield its private folder if it succeeds. Its failure is blamed on a line below `library`."""
    parent = "/tmp" if len(tempfile.gettempdir()) > 60 else None  # a socket's path must stay under 108 bytes
    with (
        tempfile.TemporaryDirectory(prefix="ray-ml-", dir=parent, ignore_cleanup_errors=True) as folder,
        answering(folder, partial(_credentials, keyring)),
    ):
        options = {"name": ACTOR, "namespace": job.name, "max_concurrency": 32, "max_restarts": -1}
        relay: Any = ray.remote(Relay).options(**options, max_task_retries=3, **on_this_node()).remote(folder)
        config = json.loads(os.environ[_JOB_CONFIG])
        config["runtime_env"] |= environment.runtime_env
        child = subprocess.Popen(
            [environment.python, "-u", "-m", "dku_ray_ml.script"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=_NO_PROGRESS_BARS
            | dict(os.environ)
            | {
                _JOB_CONFIG: json.dumps(config),
                FOLDER_VARIABLE: folder,
                "PYTHONIOENCODING": "utf-8:backslashreplace",
                "PATH": f"{Path(environment.python).parent}{os.pathsep}{os.environ['PATH']}",
            },
        )
        assert child.stdin
        copier = threading.Thread(target=_copy_output, args=(child.stdout, keyring), daemon=True)
        copier.start()
        try:
            with suppress(BrokenPipeError), child.stdin:
                json.dump([str(library), str(script), *arguments], child.stdin)
            child.wait()
        finally:
            _end(child)
            copier.join(3)  # a process that the script left behind may hold the pipe open
            ray.kill(relay)
        _raise_failure(Path(folder, OUTCOME), child.returncode, keyring)
        yield Path(folder)


def _credentials(keyring: DeliveredKeyring, public_key: str, name: str, refused_edition: int) -> bytes:
    if refused_edition == keyring.edition and (refused := keyring.get(name)):
        attempt = 1
        while keyring.renew(name, attempt) and keyring.get(name) == refused and refused.session_token:
            attempt += 1
    edition = keyring.edition
    return seal(public_key, keyring.held, edition)


def _copy_output(output: IO[str], keyring: DeliveredKeyring) -> None:
    room, sampled = _LOG_BYTES, time.monotonic()
    tail: deque[str] = deque(maxlen=_TAIL_LINES)
    for whole in iter(partial(output.readline, 100 * _LINE_BYTES), ""):
        line = without_secrets(_COLOUR.sub("", whole), keyring.secrets).rstrip()[:_LINE_BYTES]
        if room > 0:
            pass_on(line)
            if (room := room - len(line) - 1) <= 0:
                warn(
                    f"The script has printed {_LOG_BYTES >> 20} MB. From here on, two lines a minute and its last are "
                    "kept."
                )
        elif time.monotonic() - sampled > 30:
            pass_on(line)
            sampled = time.monotonic()
            tail.clear()
        else:
            tail.append(line)
    for line in tail:
        pass_on(line)


def _end(child: "subprocess.Popen[str]") -> None:
    child.terminate()
    try:
        child.wait(_GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def _raise_failure(outcome: Path, status: int, keyring: DeliveredKeyring) -> None:
    """The script's own word counts first: pyarrow's threads can crash a Python that is already leaving."""
    if outcome.exists():
        if failure := json.loads(outcome.read_text()):
            raise error_named(failure["error"])(without_secrets(failure["text"], keyring.secrets))
    elif status == -signal.SIGKILL:
        raise JobError(
            "The script was killed on the head node, perhaps for lack of memory. Do its heavy work in Ray tasks, "
            "which run on the workers."
        )
    elif status:
        how = f"by {signal.Signals(-status).name}" if status < 0 else f"with status {status}"
        raise JobError(f"The script ended {how}. See its output above.")
