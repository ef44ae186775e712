"""HTML pages. Everything put into a template is escaped."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..metrics.plan import label_of


def rounded(value: float) -> str:
    value = 0 if abs(value) < 1e-14 else value  # what rounding left of a 0
    return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.4f}" if 0.01 <= abs(value) <= 1 else f"{value:.4g}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


_PAGES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_PAGES.filters.update(
    rounded=rounded, duration=duration, count="{:,.0f}".format, percent="{:.1%}".format, label=label_of
)


def render(template: str, **values: Any) -> str:
    return _PAGES.get_template(template).render(**values)
