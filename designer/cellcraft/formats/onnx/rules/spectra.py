"""The short-time Fourier transform, as a convolution with sines and cosines."""

import numpy as np

from cellcraft.formats.onnx.rules.declaring import rule
from cellcraft.formats.onnx.rules.operands import fixed_integers, reshaped
from cellcraft_kernel.errors import InvalidValueError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import Value, constant, format_shape
from cellcraft_kernel.operators.convolution import Conv
from cellcraft_kernel.operators.shape import Transpose

LONGEST_FRAME = 4096
"""The filters grow with its square."""


@rule("STFT", static="frame_step frame_length", statistics="window")
def spectrogram(
    signal: Value,
    frame_step: Value,
    window: Value | None = None,
    frame_length: Value | None = None,
    *,
    onesided: int = 1,
) -> Value:
    """PyTorch leaves out the last axis of a real signal, and onnxruntime accepts that."""
    if signal.desc.rank < 2 or signal.shape[2:] not in ((), (1,), (2,)):
        raise ShapeError(f"expects batch×samples×(1 or 2), not {format_shape(signal.shape)}.")
    batch, samples, parts = (*signal.shape, 1)[:3]
    (step,) = fixed_integers(frame_step, "frame_step")
    if frame_length:
        (length,) = fixed_integers(frame_length, "frame_length")
    else:
        length = int(window.shape[0] if window else samples)
    if min(step, length) < 1:
        raise InvalidValueError(f"cannot take frames of {length} samples in steps of {step}.")
    if length > LONGEST_FRAME:
        raise UnsupportedError(f"has frames of over {LONGEST_FRAME:,} samples.")
    bins = length // 2 + 1 if onesided else length
    # Rounding makes the zeros exact, and the sign of one decides a phase.
    circle = np.exp(-2j * np.pi * np.arange(length) / length).round(15)
    waves = circle[np.outer(np.arange(bins), np.arange(length)) % length]
    products = np.array([[waves.real, -waves.imag], [waves.imag, waves.real]], signal.dtype)
    filters = constant(products[:, : int(parts)].swapaxes(1, 2))
    filters = reshaped(filters * window if window else filters, 2 * bins, parts, length)
    channels = Transpose((0, 2, 1))(reshaped(signal, batch, samples, parts))
    spectra = Conv((step,), (0, 0), (1,))(channels, filters)
    return Transpose((0, 3, 2, 1))(reshaped(spectra, batch, 2, bins, spectra.shape[2]))
