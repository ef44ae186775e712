"""Runs a script as `python` would, and leaves word of how it ended. Needs only the standard library."""

import json
import os
import runpy
import sys
import traceback
from pathlib import Path

from ..channel.relay import FOLDER_VARIABLE, OUTCOME
from ..errors import RayMlError


def run(script: Path) -> None:
    """A file in a package runs as its module, so that relative imports work. Ray's workers inherit both folders."""
    base = script.parent.parent if script.name == "__main__.py" else script.parent
    while (base / "__init__.py").exists() and str(base) not in sys.path:
        base = base.parent
    os.chdir(base)
    sys.path[0] = str(base)
    if base == script.parent:
        runpy.run_path(str(script), run_name="__main__")
    else:
        module = ".".join(script.relative_to(base).with_suffix("").parts)
        runpy.run_module(module, run_name="__main__", alter_sys=True)


def explained(error: BaseException, library: str) -> dict[str, str]:
    if isinstance(error, SystemExit):
        how = f"with status {error.code}" if isinstance(error.code, int) else f"saying: {error.code}"
        return {"error": "JobError", "text": f"The script exited {how}"}
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(library)]
    while isinstance(inner := getattr(error, "cause", None), BaseException):  # as Ray wraps a task's
        error = inner
    if isinstance(error, RayMlError):
        return {"error": type(error).__name__, "text": str(error)}
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    message = str(error).strip()
    message = message if len(message) < 1000 else f"{message[:300]} ... {message[-700:]}"
    hint = " Add its package to the recipe's packages." if isinstance(error, ModuleNotFoundError) else ""
    return {"error": "JobError", "text": f"The script failed with {type(error).__name__}: {message}{place}.{hint}"}


def main() -> int:
    library, script, *arguments = json.load(sys.stdin)  # not a command line, which every process on the node sees
    sys.argv, outcome = [script, *arguments], {}
    try:
        run(Path(script))
    except SystemExit as leaving:
        outcome = explained(leaving, library) if leaving.code not in (0, None) else {}
    except BaseException as error:
        traceback.print_exc()
        outcome = explained(error, library)
    Path(os.environ[FOLDER_VARIABLE], OUTCOME).write_text(json.dumps(outcome))
    return int(bool(outcome))


if __name__ == "__main__":
    sys.exit(main())
