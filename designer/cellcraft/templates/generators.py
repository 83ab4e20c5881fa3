"""The templates that learn to draw new samples: a VAE and a diffusion model."""

import math
from typing import Any

from cellcraft import nn, ops
from cellcraft.ops.tensor import Tensor
from cellcraft.templates.networks import conv, dense

ERROR_VARIANCE = 0.3
"""The VAE's error in one number is taken to be normal with this variance. With less, it rebuilds
more sharply, but its codes leave gaps in which samples come out as noise."""


class VAE(nn.Cell):
    def __init__(self, shape: tuple[int, ...], code: int) -> None:
        super().__init__()
        self.shape, features = shape, math.prod(shape)
        self.encoder = nn.SequentialCell(nn.Flatten(), dense(features, 256), nn.ReLU())
        self.mean = nn.Dense(256, code)
        self.log_variance = nn.Dense(256, code)
        # With this weight, the mean squared error plus the penalty is in proportion to the ELBO.
        self.latent = nn.GaussianLatent(float(f"{2 * ERROR_VARIANCE / features:.2g}"))
        self.decoder = nn.SequentialCell(
            dense(code, 128), nn.ReLU(), dense(128, 256), nn.ReLU(), nn.Dense(256, features)
        )

    def construct(self, x: Tensor) -> Any:
        x = self.encoder(x)
        code = self.latent(self.mean(x), self.log_variance(x))
        return ops.reshape(self.decoder(code), (-1, *self.shape))


class ConvSiLU(nn.Cell):
    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__()
        self.conv = conv(in_channels, out_channels, 3, stride=stride, has_bias=True)
        self.silu = nn.SiLU()

    def construct(self, x: Tensor) -> Any:
        return self.silu(self.conv(x))


class Overview(nn.Cell):
    """Adds what two Dense layers make of the whole picture, which no small window sees."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.shape, features = shape, math.prod(shape)
        self.layers = nn.SequentialCell(
            nn.Flatten(), dense(features, 128), nn.SiLU(), nn.Dense(128, features)
        )

    def construct(self, x: Tensor) -> Any:
        return x + ops.reshape(self.layers(x), (-1, *self.shape))


class Rise(nn.Cell):
    def __init__(self, in_channels: int, out_channels: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.narrow = conv(in_channels, out_channels, 1)
        self.enlarge = nn.Upsample(size)
        self.mix = ConvSiLU(out_channels, out_channels)

    def construct(self, x: Tensor, skip: Tensor) -> Any:
        return self.mix(self.enlarge(self.narrow(x)) + skip)


class Diffusion(nn.Cell):
    """It gives the clean picture. It is not told how much noise there is, which it can see."""

    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        channels, rows, columns = shape
        half, quarter = ((math.ceil(rows / n), math.ceil(columns / n)) for n in (2, 4))
        self.noise = nn.DiffusionNoise()
        self.down1 = ConvSiLU(channels, width)
        self.down2 = ConvSiLU(width, 2 * width, 2)
        self.down3 = ConvSiLU(2 * width, 2 * width, 2)
        self.overview = Overview((2 * width, *quarter))
        self.up2 = Rise(2 * width, 2 * width, half)
        self.up1 = Rise(2 * width, width, (rows, columns))
        self.head = nn.Conv2d(width, channels, 3, has_bias=True)

    def construct(self, x: Tensor) -> Any:
        fine = self.down1(self.noise(x))
        coarse = self.down2(fine)
        x = self.overview(self.down3(coarse))
        return self.head(self.up1(self.up2(x, coarse), fine))
