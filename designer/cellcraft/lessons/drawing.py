"""The exercise of lesson 13: from an autoencoder to a network that draws new pictures."""

import numpy as np

from cellcraft import data
from cellcraft.api.design import Design
from cellcraft.lessons import checks
from cellcraft.lessons.exercise import Check, Exercise
from cellcraft.lessons.starts import chain
from cellcraft.model import Model
from cellcraft_kernel.graph import Array

MOST_DISTANCE, LEAST_VARIETY = 0.17, 0.1
"""Speckles lie about 0.2 from the nearest real picture, and one blur for all varies by 0.03."""


def _autoencoder() -> Design:
    return chain(
        "Sketcher",
        (1, 28, 28),
        ("Flatten", "flatten", {}),
        ("Dense", "encoder", {"out_channels": 128, "activation": "relu"}),
        ("Dense", "mean", {"out_channels": 16}),
        ("Dense", "decoder", {"out_channels": 128, "activation": "relu"}),
        ("Dense", "pixels", {"out_channels": 784, "activation": "sigmoid"}),
        ("Reshape", "picture", {"shape": (-1, 1, 28, 28)}),
    )


def distance_from_real(pictures: Array) -> float:
    """The root mean square difference from the nearest test picture, as a mean over pictures."""
    real = data.fashion_mnist()[1].inputs
    return float(
        np.mean([np.square(real - each).mean((1, 2, 3)).min() ** 0.5 for each in pictures])
    )


def _draws_clothes(design: Design) -> tuple[bool, str]:
    pictures = design.encoding.unscaled(Model(design).sample(48, seed=0))
    if pictures.shape[1:] != (1, 28, 28):
        return False, "they have another size"
    if not distance_from_real(pictures) <= MOST_DISTANCE:
        return False, "they are far from any real picture"
    is_varied = bool(pictures.std(0).mean() >= LEAST_VARIETY)
    return is_varied, "" if is_varied else "they are all alike"


VAE = Exercise(
    "Make it draw",
    "Turn this autoencoder into a VAE, and train it.",
    [
        checks.has("GaussianLatent", hint="It goes between the code and the decoder."),
        checks.runs("It needs a second input, of the same size as the mean."),
        checks.score(
            lambda: data.fashion_mnist()[1].reconstruction(),
            "RMSE",
            0.18,
            "Train it. If that is not enough, the penalty leaves the codes too little room.",
        ),
        Check(
            "Its new pictures look like clothes, and differ",
            _draws_clothes,
            "Speckles want a higher divergence_weight, and one blur for all a lower one.",
            is_slow=True,
        ),
    ],
    _autoencoder,
)
