"""A run's final figures on stdout."""

from ..channel.events import Event


def print_figures(result: Event) -> None:
    final, intervals, folds = result["final"], result.get("intervals", {}), result.get("folds", {})
    print(f"On the {'validation' if final['validation'] else 'train'} rows:")
    for name, value in (final["validation"] or final["train"]).items():
        interval = "95%: {:.5g} to {:.5g}".format(*intervals[name]) if name in intervals else ""
        mean = f"folds: {folds['mean'][name]:.5g} ± {folds['std'][name]:.2g}" if name in folds.get("mean", ()) else ""
        print(f"  {name:<18} {value:<11.5g} {interval:<28} {mean}".rstrip())
