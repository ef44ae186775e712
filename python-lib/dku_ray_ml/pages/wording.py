"""Small parts of a report's sentences."""

from ..metrics.plan import label_of


def spoken(name: str) -> str:
    label = label_of(name)
    return label.lower() if label[1:].islower() and not name.endswith("deviance") else label


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(names: list[str], word: str = "and") -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]
