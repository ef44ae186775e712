"""The `dku-ray` command."""

import io
import os
import sys
from collections.abc import Sequence

from ..errors import InputError, RayMlError
from ..imports import gc_paused


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit status: 0 done, 2 bad settings or data, 1 anything else."""
    with gc_paused():
        from . import commands
        from .arguments import parse_arguments

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name in another script must not fail a finished run
    try:
        command, values = parse_arguments(arguments)
        return int(getattr(commands, command.replace("-", "_"))(**values))
    except RayMlError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 1
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
