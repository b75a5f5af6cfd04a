"""A line chart as an image in Markdown, which is what the Prefect UI can show."""

import base64
import html
import math

import numpy as np
import pandas as pd

WIDTH, HEIGHT = 780, 300
LEFT, RIGHT, TOP, BOTTOM = 60, 610, 16, 270
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
MAX_POINTS = 200


def line_chart(lines: pd.DataFrame, title: str) -> str:
    """Markdown for a line per column, over an index of dates or steps."""
    lines = lines.where(np.isfinite(lines))
    low, high = lines.min().min(), lines.max().max()
    first, last = lines.index[[0, -1]].astype("int64")
    parts = [f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>']
    for level, y in zip(np.linspace(low, high, 5), np.linspace(BOTTOM, TOP, 5), strict=True):
        parts += [f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#ddd"/>', _text(LEFT - 6, y + 4, f"{level:.4g}", "end")]
    ends = lines.index[[0, -1]].astype(str)
    parts += [_text(LEFT, BOTTOM + 20, ends[0], "start"), _text(RIGHT, BOTTOM + 20, ends[1], "end")]
    for number, name in enumerate(lines):
        line, colour = lines[name].dropna(), COLOURS[number % len(COLOURS)]
        line = line.iloc[:: -max(math.ceil(len(line) / MAX_POINTS), 1)]
        xs = np.interp(line.index.astype("int64"), [first, last], [LEFT, RIGHT])
        points = " ".join(
            f"{x:.0f},{y:.1f}" for x, y in zip(xs, np.interp(line, [low, high], [BOTTOM, TOP]), strict=True)
        )
        parts.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(_text(RIGHT + 12, TOP + 8 + 18 * number, str(name), "start", colour))
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{HEIGHT}" '
        f'font-family="sans-serif" font-size="12">{"".join(parts)}</svg>'
    )
    return f"**{title}**\n\n![{title}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"


def _text(x: float, y: float, text: str, anchor: str, colour: str = "#333") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{html.escape(text)}</text>'
