"""Pictures, tables and histograms as the views draw them."""

from collections.abc import Iterable

import numpy as np

from cellcraft.inside.pictures import Gallery, Histogram, Picture
from cellcraft.inside.tables import Table
from cellcraft_kernel.graph import Array, format_shape
from cellcraft_widgets.protocol import Json

SHOWN_NUMBERS = (6, 8)


def figure(title: str, shown: Picture | Gallery | Table | Histogram) -> Json:
    content: Json
    match shown:
        case Picture():
            caption = "" if shown.caption == title else shown.caption
            content = {"kind": "picture", "source": shown.data_url(), "caption": caption}
        case Gallery():
            rows = getattr(shown, "rows", [None] * len(shown))
            items = [[p.data_url(), p.caption, row] for p, row in zip(shown, rows, strict=True)]
            content = {"kind": "gallery", "items": items}
        case Table():
            cells = [list(map(str, row)) for row in shown.rows]
            content = {"kind": "table", "columns": list(shown.columns), "rows": cells}
        case Histogram():
            ends = [f"{edge:.3g}" for edge in shown.edges[[0, -1]]]
            content = {"kind": "histogram", "counts": shown.counts.tolist(), "ends": ends}
    return {"title": title, **content}


def bars(title: str, items: Iterable[tuple[str, float, str]]) -> Json:
    """Each item has a name, a length from 0 to 1, and a figure."""
    return {"title": title, "kind": "bars", "items": [list(item) for item in items]}


def numbers(title: str, array: Array) -> Json:
    """The first sample's first numbers, as they lie along the last two axes."""
    first = array[0] if array.ndim else array
    plane = np.atleast_2d(first[(0,) * max(first.ndim - 2, 0)]) if first.size else np.empty((0, 0))
    rows, columns = SHOWN_NUMBERS
    if len(plane) == 1:
        cells = [f"{value:.3g}" for value in plane[0, : rows * columns]]
        lines = [cells[start : start + columns] for start in range(0, len(cells), columns)]
    else:
        lines = [[f"{value:.3g}" for value in line[:columns]] for line in plane[:rows]]
    return figure(f"{title} · {format_shape(first.shape)}", Table([], lines))
