"""A run's final figures on stdout."""

from ..metrics.figures import FinalFigures


def print_figures(final: FinalFigures) -> None:
    print(f"On the {'validation' if final['validation'] else 'train'} rows:")
    for name, value in (final["validation"] or final["train"]).items():
        print(f"  {name:<18} {value:.5g}")
