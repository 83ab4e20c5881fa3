"""3×3 convolutions of stride 1 by Winograd's F(4×4, 3×3); see the kernels of the same name."""

import math
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.layout import Sizes, View, channels_last
from cellcraft_kernel.devices.cpu.calls import Access, Work, shared
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish, contract
from cellcraft_kernel.devices.cpu.lowering.strided import LINE
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.cpu.target import host
from cellcraft_kernel.operators.windows import Window

# A filter g becomes G g Gᵀ. The rows of G evaluate a quadratic at 0, 1, −1, 2, −2 and infinity.
G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
FILTER_TRANSFORM = np.kron(G, G).astype(np.float32).reshape(36, 3, 3)

# In multiply-adds of vectors: transforming one vector of a tile, and fetching one of the filters.
TRANSFORM_COST = 300
FILTER_COST = 24


def pays(window: Window, shape: Sizes, filters: View) -> bool:
    if (window.kernel, window.strides, window.dilations) != ((3, 3), (1, 1), (1, 1)):
        return False
    samples, _, height, width = shape
    outputs, inputs = filters.shape[:2]
    vectors = [math.ceil(channels / host().lanes) for channels in (inputs, outputs)]
    tiles, weights = samples * math.ceil(height / 4) * math.ceil(width / 4), inputs * vectors[1]
    direct = 9 * weights * (samples * height * width + FILTER_COST)
    fetching = FILTER_COST * (1 if filters.buffer.is_fixed else 2)
    transformed = 36 * weights * (1.2 * tiles + fetching) + TRANSFORM_COST * tiles * sum(vectors)
    return min(inputs, outputs) >= 8 and transformed < 0.9 * direct


def convolve(
    program: Program, x: View, filters: View, pads: Sizes, shape: Sizes, finish: Finish
) -> View:
    with program.hoisted(filters.buffer.is_fixed):
        points = program.allocate((36, filters.shape[1], filters.shape[0]))
        contract(
            program, ("pyx", "oiyx", "pio"), program.constant(FILTER_TRANSFORM), filters, points
        )
    tiles = _transform(program, x, shape, pads)
    products = _allocate_tiles(program, shape, shape[1])
    contract(program, ("tpi", "pio", "tpo"), tiles, points, products)
    y = program.allocate(shape, channels_last(4))
    finish = finish.laid_out(program, y)
    work, step, geometry = _strips(program, products, y, shape)
    program.call(
        "winograd_output", work, **geometry,
        image=Access(y, step, writes=True),
        transformed=Access(products, products.buffer.size // work.items),
        bias=shared(finish.bias), addend=finish.addend and Access(finish.addend, step),
        gate=finish.gate and Access(finish.gate, step), low=finish.low, high=finish.high,
    )  # fmt: skip
    return y


def filter_gradient(program: Program, x: View, dy: View, pads: Sizes, result: View) -> None:
    tiles = _transform(program, x, dy.shape, pads)
    upstream = _transform(program, dy, dy.shape, (0, 0), is_gradient=True)
    points = program.allocate((36, x.shape[1], dy.shape[1]))
    contract(program, ("tpi", "tpo", "pio"), tiles, upstream, points)
    transform = program.constant(FILTER_TRANSFORM)
    contract(program, ("pyx", "pio", "yxio"), transform, points, result.transpose(2, 3, 1, 0))


def _allocate_tiles(program: Program, shape: Sizes, channels: int) -> View:
    """tile × 36 × channels. A spare line puts neighbours in different sets of the cache."""
    count = shape[0] * math.ceil(shape[2] / 4) * math.ceil(shape[3] / 4)
    room = program.allocate((count, 36 * channels + LINE))
    return room.restride((count, 36, channels), (room.strides[0], channels, 1))


def _transform(
    program: Program, image: View, shape: Sizes, pads: Sizes, is_gradient: bool = False
) -> View:
    tiles = _allocate_tiles(program, shape, image.shape[1])
    work, step, geometry = _strips(program, tiles, image, shape)
    program.call(
        "winograd_input", work, **geometry,
        image=Access(image, step),
        transformed=Access(tiles, tiles.buffer.size // work.items, writes=True),
        top=pads[0], left=pads[1], is_gradient=is_gradient,
    )  # fmt: skip
    return tiles


def _strips(
    program: Program, tiles: View, image: View, shape: Sizes
) -> tuple[Work, int, dict[str, Any]]:
    """A transform's work, the image's step, and the arguments that both kernels take."""
    samples, channels, height, width = image.shape
    down, across = math.ceil(shape[2] / 4), math.ceil(shape[3] / 4)
    by_sample = samples == program.samples and (tiles.buffer.is_batched or image.buffer.is_batched)
    work = Work(samples, by_sample=True) if by_sample else Work.of(samples * down, tiles.size)
    geometry = {
        "first_strip": 0 if by_sample else work.start(samples * down),
        "strips": work.count(samples * down),
        "tiles_down": down,
        "tiles_across": across,
        "tile_stride": tiles.strides[0],
        "height": height,
        "width": width,
        "channels": channels,
    }
    return work, image.size // samples if by_sample else 0, geometry
