"""Small parts of a report's sentences."""

from collections.abc import Iterator, Mapping

from ..metrics.plan import label_of
from ..metrics.records import SegmentGap


def spoken(name: str) -> str:
    label = label_of(name)
    return label.lower() if label[1:].islower() and not name.endswith("deviance") else label


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(names: list[str], word: str = "and") -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]


def largest_gap(gaps: Mapping[str, Mapping[str, SegmentGap]]) -> Iterator[str]:
    """A sentence on the largest gap between two segments that chance does not explain, if there is one."""
    clear = [
        (gap["gap"], column, rate)
        for column, by_rate in gaps.items()
        for rate, gap in by_rate.items()
        if gap["interval"] and gap["interval"][0] > 0
    ]
    if clear:
        size, column, rate = max(clear)
        what = "share that is flagged" if rate == "flagged" else rate.replace("_", "-", 1).replace("_", " ")
        yield (
            f"The largest gap between groups is in the {what}: {100 * size:.0f} points higher where {column} is "
            f"{gaps[column][rate]['highest']} than where it is {gaps[column][rate]['lowest']}."
        )
