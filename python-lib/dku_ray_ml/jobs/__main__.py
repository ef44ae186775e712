"""The entrypoint of every job. It starts with nothing but Ray, and first sees to its own packages."""

import json
import os
import sys
import traceback
from importlib.resources import files

from ..channel.events import emit
from ..errors import ClusterError, RayMlError
from ..imports import block_optional_imports, gc_paused


def main() -> int:
    try:
        try:
            with gc_paused():
                from ..cluster.packages import Packages
        except ImportError as error:
            raise ClusterError(
                f"On the head node, `python` is {sys.executable}, which lacks Ray ({error}). Start Ray with its own "
                "Python first on the PATH."
            ) from error
        block_optional_imports()
        spec = files("ray_ml_job")
        packages = Packages(**json.loads((spec / "packages.json").read_text()))
        if (status := packages.rerun_if_incomplete()) is not None:
            return status
        with gc_paused():
            from .dispatch import run_job

        emit({"event": "done", **run_job((spec / "job.json").read_bytes(), packages)})
        return 0
    except RayMlError as error:
        emit({"event": "failed", "error": type(error).__name__, "text": error.cause, "remedy": error.remedy})
    except Exception as error:
        traceback.print_exc(limit=-4)
        cause = f"The job failed unexpectedly with {type(error).__name__}: {error}"
        emit({"event": "failed", "error": "JobError", "text": f"{cause}. Please report this with the log above."})
    return 1


if __name__ == "__main__":
    code = main()
    sys.stderr.flush()
    if "ray" in sys.modules:
        sys.modules["ray"].shutdown()
    os._exit(code)  # a thread may still be waiting on S3
