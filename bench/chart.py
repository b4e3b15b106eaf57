"""Draws the first table of docs/performance.md: python3 bench/chart.py > docs/img/performance.svg"""

import math
import re
from html import escape
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
ROW, LABELS, WIDTH, TOP = 22, 470, 900, 44
TICKS = 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 500


def x_of(ratio: float) -> float:
    return round(LABELS + (WIDTH - LABELS - 20) * math.log(ratio / TICKS[0]) / math.log(1000 / TICKS[0]), 1)


def chart() -> str:
    rows = re.findall(r"^\| \[(.+?)\]\(.+?\) \| (.+?) \| ([\d.]+)× \|$", PAGE.read_text(), re.MULTILINE)
    bottom = TOP + ROW * len(rows)
    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 10}" font-family="sans-serif" '
             'font-size="13"><rect width="100%" height="100%" fill="white"/>',
             f'<text x="{x_of(1)}" y="16" font-weight="bold">times as good as the peer</text>']
    for tick in TICKS:
        parts.append(f'<path d="M{x_of(tick)} {TOP - 4}V{bottom}" stroke="{"#333" if tick == 1 else "#ddd"}"/>'
                     f'<text x="{x_of(tick)}" y="{TOP - 9}" text-anchor="middle" fill="#555">{tick}</text>')
    for n, (what, peer, figure) in enumerate(rows):
        y, (left, right) = TOP + ROW * n, sorted((x_of(1), x_of(float(figure))))
        parts.append(f'<text x="{LABELS - 10}" y="{y + 15}" text-anchor="end">{escape(what.replace("`", ""))} '
                     f'<tspan fill="#666">beside {escape(peer.replace("`", ""))}</tspan></text>'
                     f'<rect x="{left}" y="{y + 4}" width="{right - left + 1:.1f}" height="14" '
                     f'fill="{"#2a7f62" if float(figure) >= 1 else "#c8553d"}"/>'
                     f'<text x="{right + 6}" y="{y + 15}">{figure}</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    print(chart(), end="")
