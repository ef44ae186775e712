"""The chart of time and memory."""

from collections.abc import Mapping


def draw(medians: Mapping[str, tuple[float, float]]) -> str:
    """Bars of each contender's seconds and gigabytes. Ours comes first."""
    shapes = []
    for column, (title, layout) in enumerate((("Time (s)", "{:.0f}"), ("Peak memory (GB)", "{:.1f}"))):
        left, longest = 120 + 300 * column, max(values[column] for values in medians.values())
        shapes.append(f'<text x="{left}" y="20" font-weight="bold">{title}</text>')
        for row, (name, values) in enumerate(medians.items()):
            top, width = 32 + 26 * row, 240 * values[column] / longest
            shapes.append(
                f'<rect x="{left}" y="{top}" width="{width:.0f}" height="18" fill="{"#9aa7b5" if row else "#2166c0"}"/>'
            )
            shapes.append(f'<text x="{left + width + 6:.0f}" y="{top + 14}">{layout.format(values[column])}</text>')
            shapes += [] if column else [f'<text x="112" y="{top + 14}" text-anchor="end">{name}</text>']
    frame = (
        f'xmlns="http://www.w3.org/2000/svg" width="720" height="{40 + 26 * len(medians)}" font-family="sans-serif" '
        'font-size="13"'
    )
    return "\n".join([f"<svg {frame}>", '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])
