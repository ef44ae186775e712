"""The chart of test loss against time."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

Curves = Mapping[str, list[tuple[float, float]]]  # by contender: seconds, and the loss of the trees by then


def draw(tables: Mapping[str, Curves], path: Path) -> None:
    """A panel for each table. A dot marks each stored model."""
    figure = Figure(figsize=(4.6 * len(tables) + 2, 4), layout="constrained")
    names = list(dict.fromkeys(name for curves in tables.values() for name in curves))
    for axes, (title, curves) in zip(figure.subplots(1, len(tables), squeeze=False)[0], tables.items(), strict=True):
        for name, points in curves.items():
            style = {"color": f"C{names.index(name)}", "linewidth": 2.5 if name.startswith("ray-ml") else 1}
            axes.plot(*zip(*points, strict=True), label=name, marker="o", markevery=[-1], **style)
        axes.set(title=title, xlabel="Seconds from the client's start", ylabel="Test log loss", xlim=0)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)
