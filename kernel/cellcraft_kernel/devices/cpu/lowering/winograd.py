"""3×3 convolutions of stride 1 by Winograd's F(4×4, 3×3); see the kernels of the same name."""

import math
from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.compiler.layout import Sizes, View, channels_last
from cellcraft_kernel.devices.cpu.calls import Access, Work, shared
from cellcraft_kernel.devices.cpu.lowering import bfloat16
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish, contract
from cellcraft_kernel.devices.cpu.lowering.packing import BFLOAT16, FLOAT32, Arithmetic, packed
from cellcraft_kernel.devices.cpu.lowering.strided import computed, sum_of
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.cpu.records import LINE
from cellcraft_kernel.devices.cpu.target import host
from cellcraft_kernel.graph import Array
from cellcraft_kernel.operators.windows import Window


class Variant(NamedTuple):
    """The transforms for one arithmetic."""

    arithmetic: Arithmetic
    points: tuple[float, float]
    """As in the kernels."""
    input: str
    output: str
    input_for_gradient: str
    gradient: str

    def room(self, channels: int) -> int:
        """The channels that each point of a transformed input has room for."""
        return channels if self.arithmetic is FLOAT32 else channels + -channels % host().lanes

    @property
    def filter_transform(self) -> Array:
        """g becomes G g Gᵀ, where G's rows evaluate a quadratic at 0, the points and infinity."""
        near, far = self.points
        finite = np.array([0, near, -near, far, -far])
        gaps = (finite[:, None] - finite + np.eye(5)).prod(axis=1, keepdims=True)
        g = np.vstack([np.vander(finite, 3, increasing=True) / gaps, [0, 0, 1]])
        return np.kron(g, g).astype(np.float32).reshape(36, 3, 3)


IN_FLOATS = Variant(
    FLOAT32, (1, 2), *[f"winograd_{each}" for each in ("input", "output", "input", "gradient")]
)
# Rounding to bfloat16 is magnified 4.8 times with these points, and 10.8 times with the usual ones.
IN_BFLOAT16 = Variant(
    BFLOAT16,
    (0.625, 1.5),
    *[f"winograd.bfloat16.{each}" for each in ("input", "output", "input_across", "gradient")],
)

# In multiply-adds of vectors: transforming one vector of a tile, and fetching one of the filters.
TRANSFORM_COST = 300
FILTER_COST = 24
BAND_FLOATS = 100_000


def variant_for(program: Program, filters: View) -> Variant:
    """bfloat16 is only for training, whose batches are far noisier than its 1% of error."""
    is_narrow = bfloat16.is_fast(program) and not filters.buffer.is_fixed
    return IN_BFLOAT16 if is_narrow else IN_FLOATS


def pays(program: Program, window: Window, shape: Sizes, filters: View) -> bool:
    if (window.kernel, window.strides, window.dilations) != ((3, 3), (1, 1), (1, 1)):
        return False
    samples, _, height, width = shape
    outputs, inputs = filters.shape[:2]
    vectors = [math.ceil(channels / host().lanes) for channels in (inputs, outputs)]
    tiles, weights = samples * math.ceil(height / 4) * math.ceil(width / 4), inputs * vectors[1]
    direct: float = 9 * weights * (samples * height * width + FILTER_COST)
    direct *= bfloat16.TIME_SHARE if bfloat16.is_fast(program) else 1
    fetching = FILTER_COST * (1 if filters.buffer.is_fixed else 2)
    products = 1.2 * tiles / variant_for(program, filters).arithmetic.per_word
    transformed = 36 * weights * (products + fetching) + TRANSFORM_COST * tiles * sum(vectors)
    return min(inputs, outputs) >= 8 and transformed < 0.9 * direct


def convolve(
    program: Program, x: View, filters: View, pads: Sizes, shape: Sizes, finish: Finish
) -> View:
    variant = variant_for(program, filters)
    with program.hoisted(filters.buffer.is_fixed):
        points = program.allocate((36, filters.shape[1], filters.shape[0]))
        transform = program.constant(variant.filter_transform)
        contract(program, ("pyx", "oiyx", "pio"), transform, filters, points)
    points = points if variant is IN_FLOATS else packed(program, points, 1, variant.arithmetic)
    y = program.allocate(shape, channels_last(4))
    finish = finish.laid_out(program, y)
    for band in _bands(program, x, y, BAND_FLOATS):
        room = variant.room(x.shape[1]) // variant.arithmetic.per_word
        tiles = band.allocate(program, room).narrow(2, 0, points.shape[1])
        _transform(program, variant.input, x, tiles, band, pads)
        products = band.allocate(program, shape[1])
        labels = "tpi", "pio", "tpo"
        contract(program, labels, tiles, points, products, arithmetic=variant.arithmetic)
        work, step, geometry = _strips(program, products, y, band)
        program.call(
            variant.output, work, **geometry,
            image=Access(y, step, writes=True),
            transformed=Access(products, products.buffer.size // work.items),
            bias=shared(finish.bias), addend=finish.addend and Access(finish.addend, step),
            gate=finish.gate and Access(finish.gate, step), low=finish.low, high=finish.high,
        )  # fmt: skip
    return y


def filter_gradient(program: Program, x: View, dy: View, pads: Sizes, result: View) -> None:
    variant, parts = variant_for(program, result), []
    # Each band passes through the whole gradient, which in bfloat16 soon costs more than its sums.
    size = BAND_FLOATS if variant is IN_FLOATS else max(2 * BAND_FLOATS, 28 * result.size)
    for band in _bands(program, x, dy, size):
        in_words = band._replace(across=math.ceil(band.across / variant.arithmetic.per_word))
        tiles, upstream = (
            in_words.allocate(program, variant.room(channels)).narrow(2, 0, channels)
            for channels in (x.shape[1], dy.shape[1])
        )
        _transform(program, variant.input_for_gradient, x, tiles, band, pads)
        _transform(program, variant.gradient, dy, upstream, band, (0, 0))
        parts.append(program.allocate((36, x.shape[1], dy.shape[1])))
        labels = "tpi", "tpo", "pio"
        contract(program, labels, tiles, upstream, parts[-1], arithmetic=variant.arithmetic)
    points = computed(program, sum_of(program, parts), parts[0])
    transform = program.constant(variant.filter_transform)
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


def _bands(program: Program, x: View, y: View, size: int) -> list[Band]:
    """Cut large images so that their tiles, which take 2.25 times the room, stay in cache."""
    down, across = (math.ceil(size / 4) for size in y.shape[2:])
    floats = 36 * (x.shape[1] + y.shape[1]) * down * across
    room = max(size, 36 * x.shape[1] * y.shape[1]) * (1 if program.samples else program.threads)
    height = math.ceil(down / math.ceil(floats / room))
    starts = range(0, down, height)
    return [Band(y.shape[0], range(row, min(row + height, down)), across) for row in starts]


def _transform(
    program: Program, kernel: str, image: View, tiles: View, band: Band, pads: Sizes
) -> None:
    work, step, geometry = _strips(program, tiles, image, band)
    program.call(
        kernel, work, **geometry, image=Access(image, step), top=pads[0], left=pads[1],
        transformed=Access(tiles, tiles.buffer.size // work.items, writes=True),
    )  # fmt: skip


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
