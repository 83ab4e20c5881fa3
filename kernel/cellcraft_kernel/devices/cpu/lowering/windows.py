"""Views of what a sliding window sees, which convolution and pooling share."""

from cellcraft_kernel.compiler.layout import Sizes, View, channels_last
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.packing import Arithmetic, Grid, packed
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.operators.windows import Window


def margins(window: Window, sizes: Sizes, positions: Sizes) -> list[tuple[int, int]]:
    """For every axis of N×C×…, the padding that the window reaches before and after the image."""
    geometry = zip(window.pads, sizes, positions, window.strides, window.spans, strict=False)
    return [(0, 0), (0, 0)] + [
        (before, max(0, (count - 1) * stride + span - before - size))
        for before, size, count, stride, span in geometry
    ]


def canvas(
    program: Program,
    x: View,
    window: Window,
    positions: Sizes,
    fill: float = 0,
    any_order: bool = False,
) -> View:
    """`x` with a border, which spares the kernels every check of bounds, and channels last."""
    if x in program.canvases:
        return program.canvases[x]
    pairs = margins(window, x.shape[2:], positions)
    if not any(map(any, pairs)) and (any_order or x.shape[1] == 1 or x.strides[1] == 1):
        return x
    is_planar = any_order and x.is_dense()
    order = tuple(range(len(x.shape))) if is_planar else channels_last(len(x.shape))
    return strided.padded(program, x, pairs, fill, order)


def _without_skipped(x: View, window: Window) -> tuple[View, Window]:
    """A window of one cell with a stride passes most cells over, so they need no packing."""
    if set(window.kernel) != {1} or any(window.pads):
        return x, window
    met = x.part(slice(None), slice(None), *[slice(None, None, step) for step in window.strides])
    return met, window._replace(strides=window.kernel)


def in_words(
    program: Program,
    x: View,
    window: Window,
    positions: Sizes,
    arithmetic: Arithmetic,
    grid: Grid | None = None,
) -> tuple[View, Window]:
    """A canvas whose channels are packed into words, and the window that slides over it."""
    x, window = _without_skipped(x, window)
    return packed(program, x, 1, arithmetic, grid, margins(window, x.shape[2:], positions)), window


def in_word_halves(
    program: Program, x: View, dy: View, window: Window, arithmetic: Arithmetic
) -> tuple[View, View, Window]:
    """The canvas and the gradient of a sum over positions, and the window, for words of two.

    Windows overlap, so neighbours cannot share a word. Instead the image is folded in half: a word
    holds a position, and the one half an axis further on.
    """
    x, window = _without_skipped(x, window)
    axes = range(2, len(dy.shape))
    axis = min(axes, key=lambda axis: dy.shape[axis] % 2 / dy.shape[axis])
    if dy.shape[axis] % 2:
        after = [(0, int(each == axis)) for each in range(len(dy.shape))]
        dy = strided.padded(program, dy, after, 0, dy.order)
    pairs = margins(window, x.shape[2:], dy.shape[2:])
    order = x.order if x.shape[1] <= 4 and x.is_dense() else channels_last(len(x.shape))
    if any(map(any, pairs)) or (x.strides[1] != 1 and x.shape[1] > 4):
        x = strided.padded(program, x, pairs, 0, order)

    def folded(image: View, gap: int, length: int) -> View:
        half = image.narrow(axis, 0, length)
        both = half.restride((*half.shape, 2), (*half.strides, gap * half.strides[axis]))
        words = packed(program, both, len(image.shape), arithmetic)
        return words.part(*[slice(None)] * len(image.shape), 0)

    count, stride = dy.shape[axis] // 2, window.strides[axis - 2]
    reach = (count - 1) * stride + window.spans[axis - 2]
    return folded(x, count * stride, reach), folded(dy, count, count), window


def blank_canvas(
    program: Program, model: View, shape: Sizes, window: Window, positions: Sizes
) -> tuple[View, View]:
    """Room for an image of `shape` with its border, and the view of the image in it."""
    pairs = margins(window, shape[2:], positions)
    sizes = strided.padded_shape(shape, pairs)
    whole = strided.allocate_like(program, model, sizes, channels_last(len(shape)))
    inside = [slice(before, before + n) for (before, _), n in zip(pairs, shape, strict=True)]
    return whole, whole.part(*inside)


def sliding(canvas: View, window: Window, positions: Sizes) -> View:
    """N × positions… × taps… × C."""
    samples, channels, *steps = canvas.strides
    by_position = [step * stride for step, stride in zip(steps, window.strides, strict=True)]
    by_tap = [step * gap for step, gap in zip(steps, window.dilations, strict=True)]
    return canvas.restride(
        (canvas.shape[0], *positions, *window.kernel, canvas.shape[1]),
        (samples, *by_position, *by_tap, channels),
    )


def overlaps(window: Window) -> bool:
    return any(span > stride for span, stride in zip(window.spans, window.strides, strict=True))


def covers(window: Window, canvas: View, positions: Sizes) -> bool:
    """Whether the window meets every cell of the canvas exactly once."""
    sizes = tuple(count * size for count, size in zip(positions, window.kernel, strict=True))
    return not overlaps(window) and sizes == canvas.shape[2:]


def pixels(image: View) -> View:
    """N×C×… as N × … × C."""
    return image.transpose(*channels_last(len(image.shape)))
