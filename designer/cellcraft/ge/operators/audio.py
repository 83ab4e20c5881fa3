"""TensorFlow's audio front end. Each step is a product with a fixed matrix."""

import numpy as np

from cellcraft.catalogue.kinds import Integer
from cellcraft.design.operators.registry import operator
from cellcraft.ge.operators.conventions import one_integer, relayout, reshape, whole
from cellcraft.ge.operators.elementwise import square
from cellcraft.ge.operators.indexing import window
from cellcraft.nn.layer import attribute
from cellcraft_kernel.errors import InvalidValueError, LimitError
from cellcraft_kernel.graph import Array, Value, constant
from cellcraft_kernel.operators.activations import Clip
from cellcraft_kernel.operators.convolution import Conv
from cellcraft_kernel.operators.elementary import Log, Sqrt
from cellcraft_kernel.operators.matrix import MatMul

MAX_WINDOW = 4096


@operator("ge.AudioSpectrogram", outputs=("spectrogram",))
def spectrogram(
    x: Value,
    *,
    window_size: int = attribute(
        Integer(2, MAX_WINDOW), "Samples a frame.", palette=480, common=True
    ),
    stride: int = whole("Samples from one frame to the next.", palette=160, least=1),
    magnitude_squared: bool = False,
) -> Value:
    """From samples × channels, channels × frames × frequencies, under a Hann window."""
    sound = relayout(x, "TC", "CT")
    sound = reshape(sound, (sound.shape[0], 1, sound.shape[1]))
    length, times = 1 << (window_size - 1).bit_length(), np.arange(window_size)
    angles = 2 * np.pi / length * np.outer(np.arange(length // 2 + 1), times)[:, None]
    hann = 0.5 - 0.5 * np.cos(2 * np.pi * times / window_size)
    frames = Conv((stride,), (0, 0), (1,))
    real, imaginary = (
        frames(sound, constant(wave(angles) * hann, x.dtype)) for wave in (np.cos, np.sin)
    )
    power = relayout(square(real) + square(imaginary), "CFT", "CTF")
    return power if magnitude_squared else Sqrt()(power)


@operator("ge.RfftMagnitude", static=("fft_length",))
def rfft_magnitude(x: Value, fft_length: Value) -> Value:
    """The magnitudes of the Fourier transform of the last axis, which is cut or padded with 0."""
    length = one_integer(fft_length, "fft_length")
    if x.desc.rank < 2 or not isinstance(length, int) or not 0 < length <= MAX_WINDOW:
        raise LimitError(f"takes a batch of frames, and an fft_length of 1 to {MAX_WINDOW:,}.")
    times = np.arange(min(int(x.shape[-1]), length))
    frames = window(x, (0,) * x.desc.rank, (*x.shape[:-1], len(times)))
    angles = 2 * np.pi / length * np.outer(times, np.arange(length // 2 + 1))
    real, imaginary = (
        MatMul()(frames, constant(wave(angles), x.dtype)) for wave in (np.cos, np.sin)
    )
    return Sqrt()(square(real) + square(imaginary))


def _mel_filters(bins: int, rate: int, lowest: float, highest: float, bands: int) -> Array:
    """bins × bands: triangles that are evenly spaced on the mel scale."""

    def mel(hertz: Array) -> Array:
        return np.asarray(1127 * np.log1p(hertz / 700))

    spacing, positions = rate / 2 / (bins - 1), np.arange(bins)
    edges = np.linspace(*mel(np.array([lowest, highest])), bands + 2)  # type: ignore[call-overload]
    distances = np.abs(mel(positions * spacing)[:, None] - edges[1:-1]) / (edges[1] - edges[0])
    used = (positions >= int(1.5 + lowest / spacing)) & (positions <= int(highest / spacing))
    return np.asarray(np.maximum(1 - distances, 0) * used[:, None])


@operator("ge.Mfcc", static=("sample_rate",))
def mel_cepstrum(
    spectrogram: Value,
    sample_rate: Value,
    *,
    upper_frequency_limit: float = 4000.0,
    lower_frequency_limit: float = 20.0,
    filterbank_channel_count: int = attribute(Integer(1, 1024), "The mel bands.", default=40),
    dct_coefficient_count: int = whole("How many coefficients are kept.", 13, least=1),
) -> Value:
    """Mel-frequency cepstral coefficients, from a spectrogram of squared magnitudes."""
    bins, bands = int(relayout(spectrogram, "CTF", "CTF").shape[2]), filterbank_channel_count
    rate, limits = (
        one_integer(sample_rate, "sample_rate"),
        (lower_frequency_limit, upper_frequency_limit),
    )
    if bins > MAX_WINDOW:
        raise LimitError(f"takes at most {MAX_WINDOW:,} frequencies, but got {bins:,}.")
    if bins < 2 or not 0 <= limits[0] < limits[1] <= rate / 2 or dct_coefficient_count > bands:
        raise InvalidValueError(
            "needs frequency limits in order up to half the sample rate, and no more coefficients "
            "than bands."
        )
    filters = constant(_mel_filters(bins, rate, *limits, bands), spectrogram.dtype)
    energies = Log()(Clip(1e-12, None)(MatMul()(Sqrt()(spectrogram), filters)))
    angles = np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(dct_coefficient_count))
    return MatMul()(energies, constant(np.sqrt(2 / bands) * np.cos(angles), spectrogram.dtype))
