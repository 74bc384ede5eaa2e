"""Draws how many times as fast as llama.cpp chaski is, as an SVG that reads on light and dark pages."""
from html import escape

WIDTH, LABELS, ROW, TOP = 720, 290, 24, 34
BAR, GREY = "#2f81f7", "#848d97"


def bars(title: str, ratios: list[tuple[str, float]]) -> str:
    unit = (WIDTH - LABELS - 50) / max(1, *(ratio for _, ratio in ratios))
    bottom, peer = TOP + ROW * len(ratios), LABELS + unit
    shapes = [f'<text x="0" y="16" font-weight="bold">{escape(title)}</text>']
    for index, (label, ratio) in enumerate(ratios):
        y, length = TOP + ROW * index, unit * ratio
        shapes += [
            f'<text x="{LABELS - 8}" y="{y + 13}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LABELS}" y="{y}" width="{length:.0f}" height="17" fill="{BAR}"/>',
            f'<text x="{LABELS + length + 6:.0f}" y="{y + 13}">{ratio:.2f}×</text>',
        ]
    shapes += [
        f'<path d="M{peer:.0f} {TOP - 4}V{bottom}" stroke="{GREY}" stroke-dasharray="4 3"/>',
        f'<text x="{peer:.0f}" y="{bottom + 14}" text-anchor="middle">llama.cpp</text>',
    ]
    size = f'width="{WIDTH}" height="{bottom + 20}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13" fill="{GREY}">'
    return "\n".join([opening, *shapes, "</svg>\n"])
