"""Pictures, tables and histograms as the views draw them."""

from collections.abc import Iterable

import numpy as np

from cellcraft.inside.pictures import Gallery, Histogram, Picture
from cellcraft.inside.tables import Table
from cellcraft_kernel.graph import Array, format_shape
from cellcraft_kernel.numerals import decimal
from cellcraft_widgets.protocol.figures import Figure

SHOWN_SIDE = 5


def figure(title: str, shown: Picture | Gallery | Table | Histogram | str) -> Figure:
    match shown:
        case str():
            return {"title": title, "kind": "continuation", "given": "", "added": shown}
        case Picture():
            caption = "" if shown.caption == title else shown.caption
            source = shown.data_url()
            return {"title": title, "kind": "picture", "source": source, "caption": caption}
        case Gallery():
            rows = getattr(shown, "rows", [None] * len(shown))
            items = [(p.data_url(), p.caption, row) for p, row in zip(shown, rows, strict=True)]
            return {"title": title, "kind": "gallery", "items": items}
        case Table():
            cells = [list(map(str, row)) for row in shown.rows]
            return {"title": title, "kind": "table", "columns": list(shown.columns), "rows": cells}
        case Histogram():
            counts, ends = (
                shown.counts.tolist(),
                (decimal(shown.edges[0]), decimal(shown.edges[-1])),
            )
            return {"title": title, "kind": "histogram", "counts": counts, "ends": ends}


def bars(title: str, items: Iterable[tuple[str, float, str]], coloured: bool = False) -> Figure:
    """A bar chart.

    Each item has a name, a length from 0 to 1, and a figure. `coloured` is as classes' dots.
    """
    return {"title": title, "kind": "bars", "items": list(items), "coloured": coloured}


def numbers(title: str, array: Array) -> Figure:
    """A few of the first sample's numbers: of a map its middle, since its edge is mostly blank."""
    first = array[0] if array.ndim else array
    part, caption = np.atleast_1d(first), format_shape(first.shape)
    if first.ndim < 2 or not first.size:
        cells, most = [decimal(value) for value in part.ravel()[: SHOWN_SIDE**2]], SHOWN_SIDE**2
        lines = [cells[start : start + SHOWN_SIDE] for start in range(0, len(cells), SHOWN_SIDE)]
        index = [f":{most}"] * (first.size > most)
    else:
        starts = [max(side - SHOWN_SIDE, 0) // 2 * (first.ndim > 2) for side in first.shape[-2:]]
        window = [slice(start, start + SHOWN_SIDE) for start in starts]
        part = first[(0,) * (first.ndim - 2)][window[0], window[1]]
        lines = [[decimal(value) for value in line] for line in part]
        spans = [f"{at}:{at + side}" for at, side in zip(starts, part.shape, strict=True)]
        index = (["0"] * (first.ndim - 2) + spans) * (part.size < first.size)
    caption += f", showing [{', '.join(index)}]" * bool(index)
    return {"title": title, "kind": "numbers", "rows": lines, "caption": caption}
