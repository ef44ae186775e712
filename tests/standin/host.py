"""Runs one component as DSS does: from a string, with the root logger at DEBUG."""

import inspect
import logging
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

from dataiku import STATE, record
from dataiku.runnables import Runnable

logging.basicConfig(level=logging.DEBUG)
script, scope = Path(sys.argv[1]), {"__name__": "__main__"}
if STATE["is_on_threads"]:
    from unittest import mock

    patches = SimpleNamespace(setattr=lambda name, value: mock.patch(name, value).start())
    patches.setattr("dku_ray_ml.launch.dashboard.Dashboard.version", lambda _: "2.61.0")
    runpy.run_path(Path(__file__).parents[1] / "support/threads.py")["use_threads"](patches)
try:
    exec(script.read_text(), scope)
    if script.name == "runnable.py":
        (macro,) = [
            item
            for item in scope.values()
            if inspect.isclass(item) and issubclass(item, Runnable) and item is not Runnable
        ]
        instance = macro(STATE["project"], STATE["config"], {})
        instance.get_progress_target()
        record("result", instance.run(lambda done: None))
    if script.name == "choices.py":
        asked = [{"parameterName": name} for name in STATE["asked"]]
        record("result", [scope["do"](payload, STATE["config"], {}, STATE["roles"])["choices"] for payload in asked])
except BaseException as error:
    record("error", f"{type(error).__name__}: {error}")
    raise
record("modules", sorted(name for name in sys.modules if "." not in name))
record("library", sys.modules["dku_ray_ml"].__file__)
