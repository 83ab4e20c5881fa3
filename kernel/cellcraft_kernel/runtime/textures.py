"""OpenGL textures as a network's inputs and outputs. Their pixels are copied, at each run.

A texture holds images as MindSpore Lite packs them: four channels in a pixel, further channels in
the pixels that follow, and the samples of a batch one after another. So one RGB image is itself.
"""

import ctypes
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.errors import InvalidValueError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import Array, Shape, TensorDesc, format_shape

TEXTURE_2D, BINDING_2D, WIDTH, HEIGHT, FORMAT = 0x0DE1, 0x8069, 0x1000, 0x1001, 0x1003
RGBA, FLOAT, RGBA32F, RGBA16F = 0x1908, 0x1406, 0x8814, 0x881A
PIXEL_BUFFERS = {0x88EB: 0x88ED, 0x88EC: 0x88EF}
"""For packing and unpacking, the target and the name under which its buffer is asked for."""
PIXEL_STORE = (0x0CF0, 0x0CF2, 0x0CF3, 0x0CF4, 0x0D00, 0x0D02, 0x0D03, 0x0D04)
"""Swapped bytes, row length, skipped rows and skipped pixels, for unpacking and for packing."""
_WHOLE, _ADDRESS = ctypes.c_uint, ctypes.c_void_p
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "glIsTexture": (ctypes.c_ubyte, _WHOLE),
    "glGetError": (_WHOLE,),
    "glGetIntegerv": (None, _WHOLE, _ADDRESS),
    **dict.fromkeys(("glBindTexture", "glBindBuffer", "glPixelStorei"), (None, _WHOLE, _WHOLE)),
    "glGetTexLevelParameteriv": (None, *[_WHOLE] * 3, _ADDRESS),
    "glGetTexImage": (None, *[_WHOLE] * 4, _ADDRESS),
    "glTexSubImage2D": (None, *[_WHOLE] * 8, _ADDRESS),
}


class Gl:
    """The context that is current in the calling thread. Its state is left as it was found."""

    def __init__(self) -> None:
        try:
            from _moderngl import DefaultLoader
        except ImportError:
            raise UnsupportedError(
                "Binding GL textures needs the extra gl. Run `pip install moderngl`."
            ) from None
        try:
            address = DefaultLoader().load_opengl_function
        except (RuntimeError, OSError):
            raise InvalidValueError(
                "No OpenGL context is current in this thread. Make the textures' own current."
            ) from None
        self._functions = {
            name: ctypes.CFUNCTYPE(*types)(address(name)) for name, types in _SIGNATURES.items()
        }

    def _call(self, function: str, *arguments: Any) -> Any:
        return self._functions[function](*arguments)

    def _number(self, function: str, *arguments: int) -> int:
        found = ctypes.c_int()
        self._call(function, *arguments, ctypes.byref(found))
        return found.value

    @contextmanager
    def _bound(self, texture: int, name: str) -> Iterator[tuple[int, int]]:
        """Make a texture the one that is read or written. Gives its height and width."""
        if not self._call("glIsTexture", texture):
            raise InvalidValueError(
                f"{name} is bound to texture {texture}, which this thread's current OpenGL context "
                "does not have."
            )
        settings = [("glPixelStorei", each, each) for each in PIXEL_STORE]
        settings += [("glBindBuffer", *pair) for pair in PIXEL_BUFFERS.items()]
        settings += [("glBindTexture", TEXTURE_2D, BINDING_2D)]
        former = [self._number("glGetIntegerv", asked) for _, _, asked in settings]
        try:
            for function, target, _ in settings:
                self._call(function, target, 0)
            self._call("glBindTexture", TEXTURE_2D, texture)
            is_flat = self._number("glGetIntegerv", BINDING_2D) == texture
            format, height, width = (
                self._number("glGetTexLevelParameteriv", TEXTURE_2D, 0, each)
                for each in (FORMAT, HEIGHT, WIDTH)
            )
            if not is_flat:
                self._call("glGetError")  # The failed binding's, which is not the caller's.
            if not is_flat or format not in (RGBA32F, RGBA16F):
                raise InvalidValueError(f"{name} needs a 2D texture of RGBA32F or RGBA16F.")
            yield height, width
        finally:
            for (function, target, _), value in zip(settings, former, strict=True):
                self._call(function, target, value)

    def size(self, texture: int, name: str) -> tuple[int, int]:
        with self._bound(texture, name) as size:
            return size

    def read(self, texture: int, name: str) -> Array:
        with self._bound(texture, name) as size:
            pixels = np.empty((*size, 4), np.float32)
            self._call("glGetTexImage", TEXTURE_2D, 0, RGBA, FLOAT, pixels.ctypes.data)
        return pixels

    def write(self, texture: int, name: str, pixels: Array) -> None:
        with self._bound(texture, name) as (height, width):
            _check_size(name, (height, width), pixels.shape[:2])
            place = 0, 0, width, height
            self._call("glTexSubImage2D", TEXTURE_2D, 0, *place, RGBA, FLOAT, pixels.ctypes.data)


def _check_size(name: str, found: tuple[int, int], wanted: tuple[int, ...]) -> None:
    if found != wanted:
        raise ShapeError(
            f"{name} needs a texture that is {wanted[1]} wide and {wanted[0]} high, but the one "
            f"bound to it is {found[1]} wide and {found[0]} high."
        )


def _has_channels_last(shape: Shape) -> bool:
    """Images are NCHW, unless only their last axis is short enough to be a pixel's."""
    second, last = (isinstance(shape[axis], int) and int(shape[axis]) <= 4 for axis in (1, -1))
    return last and not second


def _as_images(name: str, shape: Shape) -> tuple[Shape, tuple[int, ...]]:
    """A tensor's sizes as NHWC, and the order of axes that brings four of them so."""
    if len(shape) == 2:
        return (shape[0], 1, 1, shape[1]), (0, 1, 2, 3)
    if len(shape) != 4:
        raise ShapeError(f"{name} is {format_shape(shape)}. A texture holds images or vectors.")
    order = (0, 1, 2, 3) if _has_channels_last(shape) else (0, 2, 3, 1)
    return tuple(shape[axis] for axis in order), order


def unpacked(pixels: Array, name: str, desc: TensorDesc) -> Array:
    """The input in a texture. Free sizes follow from the texture's, with one sample if need be."""
    (batch, height, width, channels), order = _as_images(name, desc.shape)
    channels = channels if isinstance(channels, int) else 4
    rows, columns, groups = *pixels.shape[:2], math.ceil(channels / 4)
    width = width if isinstance(width, int) else max(columns // groups, 1)
    if not isinstance(batch, int):
        batch = max(rows // height, 1) if isinstance(height, int) else 1
    height = height if isinstance(height, int) else max(rows // batch, 1)
    _check_size(name, (rows, columns), (batch * height, width * groups))
    images = pixels.reshape(batch, height, width, -1)[..., :channels].transpose(np.argsort(order))
    return np.ascontiguousarray(images[:, 0, 0] if desc.rank == 2 else images, desc.dtype)


def packed(array: Array, name: str, declared: Shape) -> Array:
    """An output as a texture's pixels. Spare channels are 0, but an alpha that is spare is 1."""
    _, order = _as_images(name, declared)
    images = array[:, None, None] if array.ndim == 2 else array.transpose(order)
    batch, height, width, channels = images.shape
    pixels = np.zeros((batch, height, width, math.ceil(channels / 4) * 4), np.float32)
    pixels[..., 3] = 1
    pixels[..., :channels] = images
    return pixels.reshape(batch * height, -1, 4)


class Textures:
    """The textures that are bound to a session, each beside its input's or output's description."""

    def __init__(
        self,
        inputs: Mapping[str, tuple[Any, TensorDesc]],
        outputs: Mapping[str, tuple[Any, TensorDesc]],
    ) -> None:
        self._gl = Gl()
        self._inputs, self._outputs = (
            {name: (self._checked(given, name, desc), desc) for name, (given, desc) in side.items()}
            for side in (inputs, outputs)
        )

    def _checked(self, given: Any, name: str, desc: TensorDesc) -> int:
        """A texture's id, which moderngl keeps as `glo`."""
        texture = check_count(f"The texture for {name}", getattr(given, "glo", given), 1, 2**31 - 1)
        _as_images(name, desc.shape)
        self._gl.size(texture, name)
        return texture

    def read(self) -> dict[str, Array]:
        return {
            name: unpacked(self._gl.read(texture, name), name, desc)
            for name, (texture, desc) in self._inputs.items()
        }

    def write(self, results: Mapping[str, Array]) -> None:
        for name, (texture, desc) in self._outputs.items():
            self._gl.write(texture, name, packed(results[name], name, desc.shape))
