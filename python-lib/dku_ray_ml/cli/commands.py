"""What each command does. Results go to stdout, progress to stderr."""

from collections.abc import Mapping
from typing import Any

from .. import api
from .progress import Progress


def train(data: str, output: str, **settings: Any) -> int:
    result: dict[str, Any] = {}
    with Progress() as progress:

        def listen(event: dict[str, Any]) -> None:
            result.update(event.get("final", {}))  # with the nodes' own role, we may be unable to read the run
            progress(event)

        run = api.train(data, output, listen=listen, **settings)
    print_figures(result)
    print(f"Run:    {run.location}\nReport: {run.report}")
    return 0


def print_figures(final: Mapping[str, Mapping[str, float]]) -> None:
    side = "validation" if final["validation"] else "train"
    print(f"On the {side} rows:")
    for name, value in final[side].items():
        print(f"  {name:<18} {value:.5g}")


def score(model: str, data: str, output: str, **settings: Any) -> int:
    with Progress() as progress:
        result = api.score(model, data, output, listen=progress, **settings)
    print(f"Scored {result['rows']:,} rows with run {result['run']} into {output}")
    return 0


def demo(output: str = "demo-output") -> int:
    from .demo import run_demo

    run_demo(output)
    return 0
