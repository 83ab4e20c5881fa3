"""3×3 convolutions of stride 1 by Winograd's F(4×4, 3×3); see the kernels of the same name."""

import math
from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.compiler.layout import Sizes, View, channels_last
from cellcraft_kernel.devices.cpu.calls import Access, Work, shared
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish, contract
from cellcraft_kernel.devices.cpu.lowering.strided import computed, sum_of
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.cpu.records import LINE
from cellcraft_kernel.devices.cpu.target import host
from cellcraft_kernel.operators.windows import Window

# A filter g becomes G g Gᵀ. The rows of G evaluate a quadratic at 0, 1, −1, 2, −2 and infinity.
G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
FILTER_TRANSFORM = np.kron(G, G).astype(np.float32).reshape(36, 3, 3)

# In multiply-adds of vectors: transforming one vector of a tile, and fetching one of the filters.
TRANSFORM_COST = 300
FILTER_COST = 24
BAND_FLOATS = 100_000


def pays(window: Window, shape: Sizes, filters: View, rival: float = 1) -> bool:
    """Whether it beats a direct convolution that takes `rival` times its time in float32."""
    if (window.kernel, window.strides, window.dilations) != ((3, 3), (1, 1), (1, 1)):
        return False
    samples, _, height, width = shape
    outputs, inputs = filters.shape[:2]
    vectors = [math.ceil(channels / host().lanes) for channels in (inputs, outputs)]
    tiles, weights = samples * math.ceil(height / 4) * math.ceil(width / 4), inputs * vectors[1]
    direct = 9 * weights * (samples * height * width + FILTER_COST)
    fetching = FILTER_COST * (1 if filters.buffer.is_fixed else 2)
    transformed = 36 * weights * (1.2 * tiles + fetching) + TRANSFORM_COST * tiles * sum(vectors)
    return min(inputs, outputs) >= 8 and transformed < 0.9 * rival * direct


def convolve(
    program: Program, x: View, filters: View, pads: Sizes, shape: Sizes, finish: Finish
) -> View:
    with program.hoisted(filters.buffer.is_fixed):
        points = program.allocate((36, filters.shape[1], filters.shape[0]))
        transform = program.constant(FILTER_TRANSFORM)
        contract(program, ("pyx", "oiyx", "pio"), transform, filters, points)
    y = program.allocate(shape, channels_last(4))
    finish = finish.laid_out(program, y)
    for band in _bands(program, x, y):
        tiles = _transform(program, "winograd_input", x, band, pads)
        products = band.allocate(program, shape[1])
        contract(program, ("tpi", "pio", "tpo"), tiles, points, products)
        work, step, geometry = _strips(program, products, y, band)
        program.call(
            "winograd_output", work, **geometry,
            image=Access(y, step, writes=True),
            transformed=Access(products, products.buffer.size // work.items),
            bias=shared(finish.bias), addend=finish.addend and Access(finish.addend, step),
            gate=finish.gate and Access(finish.gate, step), low=finish.low, high=finish.high,
        )  # fmt: skip
    return y


def filter_gradient(program: Program, x: View, dy: View, pads: Sizes, result: View) -> None:
    parts = []
    for band in _bands(program, x, dy):
        tiles = _transform(program, "winograd_input", x, band, pads)
        upstream = _transform(program, "winograd_gradient", dy, band, (0, 0))
        parts.append(program.allocate((36, x.shape[1], dy.shape[1])))
        contract(program, ("tpi", "tpo", "pio"), tiles, upstream, parts[-1])
    points = computed(program, sum_of(program, parts), parts[0])
    transform = program.constant(FILTER_TRANSFORM)
    contract(program, ("pyx", "pio", "yxio"), transform, points, result.transpose(2, 3, 1, 0))


class Band(NamedTuple):
    """The same rows of tiles in every sample."""

    samples: int
    rows: range
    across: int

    def allocate(self, program: Program, channels: int) -> View:
        """tile × 36 × channels. A spare line puts neighbours in different sets of the cache."""
        count = self.samples * len(self.rows) * self.across
        room = program.allocate((count, 36 * channels + LINE))
        return room.restride((count, 36, channels), (room.strides[0], channels, 1))


def _bands(program: Program, x: View, y: View) -> list[Band]:
    """Cut large images so that their tiles, which take 2.25 times the room, stay in cache."""
    down, across = (math.ceil(size / 4) for size in y.shape[2:])
    floats = 36 * (x.shape[1] + y.shape[1]) * down * across
    room = max(BAND_FLOATS, 36 * x.shape[1] * y.shape[1]) * (
        1 if program.samples else program.threads
    )
    height = math.ceil(down / math.ceil(floats / room))
    starts = range(0, down, height)
    return [Band(y.shape[0], range(row, min(row + height, down)), across) for row in starts]


def _transform(program: Program, kernel: str, image: View, band: Band, pads: Sizes) -> View:
    tiles = band.allocate(program, image.shape[1])
    work, step, geometry = _strips(program, tiles, image, band)
    program.call(
        kernel, work, **geometry, image=Access(image, step), top=pads[0], left=pads[1],
        transformed=Access(tiles, tiles.buffer.size // work.items, writes=True),
    )  # fmt: skip
    return tiles


def _strips(
    program: Program, tiles: View, image: View, band: Band
) -> tuple[Work, int, dict[str, Any]]:
    """A transform's work, the image's step, and the arguments that all the kernels take."""
    samples, channels, height, width = image.shape
    strips = samples * len(band.rows)
    by_sample = samples == program.samples and (tiles.buffer.is_batched or image.buffer.is_batched)
    work = Work(samples, by_sample=True) if by_sample else Work.of(strips, tiles.size)
    geometry = {
        "first_strip": 0 if by_sample else work.start(strips),
        "strips": work.portion(strips),
        "first_tile_row": band.rows.start,
        "tiles_down": len(band.rows),
        "tiles_across": band.across,
        "tile_stride": tiles.strides[0],
        "height": height,
        "width": width,
        "channels": channels,
    }
    return work, image.size // samples if by_sample else 0, geometry
