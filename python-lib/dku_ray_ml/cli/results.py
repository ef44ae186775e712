"""Metrics on stdout."""

from ..channel.events import Event
from ..metrics.records import PREDICTION, Outline
from ..model.documents import PromotionRecord
from ..model.history import ListedRun, SameRows
from ..series.document import ForecastDocument
from .progress import printable


def print_metrics(result: Event) -> None:
    final, intervals, folds = result["final"], result.get("intervals", {}), result.get("folds", {})
    print(f"On the {'validation' if final['validation'] else 'train'} rows:")
    for name, value in (final["validation"] or final["train"]).items():
        interval = "95%: {:.5g} to {:.5g}".format(*intervals[name]) if name in intervals else ""
        mean = f"folds: {folds['mean'][name]:.5g} ± {folds['std'][name]:.2g}" if name in folds.get("mean", ()) else ""
        print(f"  {name:<18} {value:<11.5g} {interval:<28} {mean}".rstrip())


def print_evaluation(found: Outline) -> None:
    print(f"Run {found['run']} on {found['rows']:,} rows, of which {found['labelled']:,} could be measured")
    if found["learned_share"]:
        print(f"The model learned from about {found['learned_share']:.0%} of them, so these metrics flatter it")
    intervals, trained = found["intervals"], found["training"]["metrics"]
    for name, value in found["metrics"].items():
        interval = "95%: {:.5g} to {:.5g}".format(*intervals[name]) if name in intervals else ""
        before = f"at training: {trained[name]:.5g}" if name in trained else ""
        verdict = ", clearly worse now" if name in found["degraded"] else ""
        print(f"  {name:<18} {value:<11.5g} {interval:<28} {before}{verdict}")
    moved = [*found["drifted"], *([PREDICTION] if found["has_prediction_drifted"] else [])]
    drifted = ", ".join(f"{name} (PSI {found['drift'][name]:.2f})" for name in moved)
    print(printable(f"Drifted: {drifted or 'nothing'}"))


def print_forecast(found: ForecastDocument) -> None:
    print(f"{found['series']:,} series by {found['frequency']}, from {found['first_period']} to {found['last_period']}")
    print(f"In {len(found['backtests'])} backtest(s):  model       seasonal naive")
    for name, value in found["by_method"]["model"].items():
        print(f"  {name:<16} {value:<11.4g} {found['by_method']['seasonal_naive'][name]:.4g}")
    if "coverage" in found["metrics"]:
        print(f"The {found['wanted_coverage']:.0%} range held {found['metrics']['coverage']:.0%} of the actual values")
    if count := found["seasonal_naive_series"]:
        print(f"{count:,} series have the seasonal naive forecast, which the model did not beat there")


def runs_table(runs: list[ListedRun], promotions: list[PromotionRecord]) -> str:
    names = list(next((run["metrics"] for run in runs if run["metrics"]), {}))[:3]
    rows = [["", "RUN", "TRAINED ON", *(name.upper() for name in names), "ON THE SAME ROWS", "CHANGES"]]
    for run in runs:
        mark = "" if run["is_comparable"] else "*"
        metrics = (f"{run['metrics'][name]:.5g}{mark}" if name in run["metrics"] else "" for name in names)
        notes = [*run["changes"], *([] if run["is_held_out"] else ["measured on training rows"])]
        rows.append(
            [
                "in use" if run["in_use"] else "held back" if run["held_back"] else "",
                run["id"],
                f"{run['rows']:,}",
                *metrics,
                _on_the_same_rows(run["same_rows"]),
                run["problem"] or "; ".join(notes),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if any(run["metrics"] and not run["is_comparable"] for run in runs):
        lines.append("* Measured on other rows than the unmarked figures, so it cannot be compared with them.")
    for run in (run for run in runs if run["held_back"]):
        lines += ["", f"{run['id']}: {run['held_back']}"]
    for number, one in enumerate(promotions):
        lines += [] if number else ["", "Put in use (UTC):"]
        when, reason = one["time"][:19].replace("T", " "), " ".join(one["reason"].split())
        lines.append(f"{when}  {one['kind']:<9}  {one['run']}  by {one['user'] or 'an unknown user'}: {reason}")
    return "\n".join(map(printable, lines))


def _on_the_same_rows(found: SameRows | None) -> str:
    if not found:
        return ""
    seen = ", which may have learned from them" if found["may_have_seen"] else ""
    return f"{found['metric']} {found['own']:.5g} against {found['other']:.5g} for {found['run']}{seen}"
