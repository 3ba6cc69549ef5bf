"""A chart of shares over a few stages, as SVG that reads on a light or a dark page."""

from html import escape
from itertools import cycle

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c6bb1")
GREY = "#808890"
WIDTH, HEIGHT = 720, 330
LEFT, RIGHT, TOP, BOTTOM = 70, 650, 70, 290


def line_chart(title: str, stages: list[str], lines: dict[str, tuple[list[float], int]]) -> str:
    """Each line has its shares, and the stage from which it is solid."""

    def x(stage: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * stage / (len(stages) - 1), 1)

    def y(share: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * share, 1)

    def text(left: float, top: float, words: str, anchor: str, colour: str = GREY) -> str:
        style = f'text-anchor="{anchor}" fill="{colour}"'
        return f'<text x="{left}" y="{top}" {style}>{escape(words)}</text>'

    parts = [text(LEFT, 20, title, "start")]
    for share in 0, 0.25, 0.5, 0.75, 1:
        parts.append(f'<path d="M{LEFT} {y(share)}H{RIGHT}" stroke="{GREY}" opacity="0.3"/>')
        parts.append(text(LEFT - 12, y(share) + 5, f"{share:.0%}", "end"))
    parts += [text(x(index), BOTTOM + 26, it, "middle") for index, it in enumerate(stages)]
    for index, (name, colour) in enumerate(zip(lines, cycle(COLOURS))):
        shares, start = lines[name]
        points = [f"{x(stage)},{y(share)}" for stage, share in enumerate(shares)]
        for part, dashes in (points[: start + 1], "4 5"), (points[start:], "none"):
            style = f'fill="none" stroke="{colour}" stroke-width="2.5" stroke-dasharray="{dashes}"'
            parts.append(f'<polyline points="{" ".join(part)}" {style}/>')
        for stage, share in enumerate(shares):
            parts.append(f'<circle cx="{x(stage)}" cy="{y(share)}" r="4" fill="{colour}"/>')
        parts.append(text(LEFT + 88 * index, 46, f"\N{BLACK CIRCLE} {name}", "start", colour))
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}"'
    return "\n".join([f'<svg {frame} font-family="sans-serif" font-size="14">', *parts, "</svg>\n"])
