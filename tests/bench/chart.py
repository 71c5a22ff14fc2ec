"""Usage: make bench BENCH=core | python3 tests/bench/chart.py >docs/performance.svg

Draws the table of the no-op handler."""

import re
import sys
from html import escape

PANELS = {
    "RECORDS/S": "Records a second",
    "CPU/RECORD": "CPU per record",
    "PEAK MEMORY": "Peak memory",
}
LABELS, PANEL, BAR, ROW, TOP = 150, 230, 140, 30, 40


def read_rows(output):
    table = output.split("\nNo-op handler (")[1].split("\n\n")[1]
    lines = [line.strip() for line in table.splitlines() if line.startswith(" ")]
    headings, *rows = (re.split(r"\s{2,}", line) for line in lines)
    return {name.split(":")[0]: dict(zip(headings, cells)) for name, *cells in rows}


def amount(cell):
    return float(re.sub(r"[^\d.]", "", cell))


def shapes(rows):
    for row, name in enumerate(rows):
        yield f'<text x="10" y="{TOP + ROW * row + 15}">{escape(name)}</text>'
    for panel, (heading, title) in enumerate(PANELS.items()):
        x = LABELS + PANEL * panel
        yield f'<text x="{x}" y="24" font-weight="bold">{title}</text>'
        most = max(amount(cells[heading]) for cells in rows.values())
        for row, (name, cells) in enumerate(rows.items()):
            y, width = TOP + ROW * row, round(BAR * amount(cells[heading]) / most, 1)
            colour = "#1a6fd4" if name == "weir" else "#9aa5b1"
            yield f'<rect x="{x}" y="{y}" width="{width}" height="20" fill="{colour}"/>'
            yield f'<text x="{x + width + 6}" y="{y + 15}">{escape(cells[heading])}</text>'


def main():
    rows = read_rows(sys.stdin.read())
    size = f'width="{LABELS + PANEL * len(PANELS)}" height="{TOP + ROW * len(rows) + 6}"'
    print(
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    )
    print(f'<rect {size} fill="white"/>', *shapes(rows), "</svg>", sep="\n")


if __name__ == "__main__":
    main()
