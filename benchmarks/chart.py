"""The bar chart of speed.py's ratios, as SVG that reads on light and on dark pages."""

from collections.abc import Sequence

from cellcraft_kernel.svg import document, element, text

COLOURS = ("#8ab4e8", "#2563c4", "#0f9d8a", "#c2761a")
PANEL, COLUMNS, LABELS, BAR, TOP = 400, 2, 90, 13, 62


def draw(bars: Sequence[tuple[str, str, int, float]]) -> str:
    """Each bar is a panel's title, a workload, a number of threads and a ratio."""
    modes, _, threads = (list(dict.fromkeys(bar[field] for bar in bars)) for field in range(3))
    scale, pitch = (PANEL - LABELS - 50) / max(bar[3] for bar in bars), BAR * (len(threads) + 1)
    parts, top, bottom = [], 0, 0
    for panel, mode in enumerate(modes):
        left, top = panel % COLUMNS * PANEL + LABELS, top if panel % COLUMNS else bottom
        workloads = list(dict.fromkeys(bar[1] for bar in bars if bar[0] == mode))
        start = top + TOP
        end = start + pitch * len(workloads) - BAR // 2
        parts.append(text(left, top + 24, mode, font_weight="bold", font_size=14))
        for row, workload in enumerate(workloads):
            middle = start + row * pitch + BAR * len(threads) / 2 + 4
            parts.append(text(left - 8, middle, workload, text_anchor="end"))
        for _, workload, count, ratio in (bar for bar in bars if bar[0] == mode):
            y = start + workloads.index(workload) * pitch + threads.index(count) * BAR
            colour = COLOURS[threads.index(count) % len(COLOURS)]
            parts.append(
                element("rect", x=left, y=y, width=ratio * scale, height=BAR - 1, fill=colour)
            )
            parts.append(text(left + ratio * scale + 5, y + BAR - 3, f"{ratio:.1f}×"))
        line = f"M{left + scale:.0f} {start - 8}V{end}"
        parts.append(element("path", d=line, stroke="#222", stroke_dasharray="3 3"))
        parts.append(text(left + scale, start - 14, "fastest peer", text_anchor="middle"))
        bottom = max(bottom, end)
    for place, count in enumerate(threads):
        x, colour = LABELS + 100 * place, COLOURS[place % len(COLOURS)]
        parts.append(element("rect", x=x, y=bottom + 12, width=12, height=12, fill=colour))
        parts.append(text(x + 18, bottom + 22, f"{count} thread{'s' * (count > 1)}"))
    width, height = PANEL * min(len(modes), COLUMNS), bottom + 40
    paper = element("rect", width=width, height=height, rx=8, fill="#fff")
    return document(width, height, [paper, *parts], ink="#222") + "\n"
