"""Draws docs/speed.svg from the first table of docs/performance.md."""

import math
import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parent
WIDTH, LINE, LEVEL, PER_DOUBLING = 960, 24, 530, 70


def main() -> None:
    rows = re.findall(
        r"^\| (.+?) \| (.+?) \| ([\d.]+)x \|", (DOCS / "performance.md").read_text().split("\n## ")[1], re.M
    )
    bottom = LINE * (len(rows) + 1)
    shapes = [f'<rect width="{WIDTH}" height="{bottom + LINE}" fill="white"/>']
    for doublings in range(5):
        x = LEVEL + doublings * PER_DOUBLING
        shapes.append(f'<path d="M{x} 12V{bottom}" stroke="{"#ddd" if doublings else "#555"}"/>')
        shapes.append(f'<text x="{x}" y="{bottom + 15}" text-anchor="middle" fill="#555">{2**doublings}x</text>')
    for line, (job, peer, speed) in enumerate(rows, 1):
        y, length = LINE * line, round(math.log2(float(speed)) * PER_DOUBLING)
        shapes.append(f'<text x="8" y="{y + 5}">{escape(job)}</text>')
        shapes.append(
            f'<path d="M{LEVEL} {y}h{length}" stroke="{"#27a" if length >= 0 else "#c53"}" stroke-width="14"/>'
        )
        shapes.append(f'<text x="{LEVEL + max(length, 0) + 6}" y="{y + 5}">{speed}x {escape(peer)}</text>')
    style = "font: 13px sans-serif"
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + LINE}" style="{style}">'
    (DOCS / "speed.svg").write_text("\n".join([head, *shapes, "</svg>\n"]))


if __name__ == "__main__":
    main()
