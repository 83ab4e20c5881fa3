"""The trained network that lessons 9 and 14 adapt, and the new tasks that they give it."""

from typing import Any

import numpy as np

from cellcraft import data
from cellcraft.api.design import Design
from cellcraft.bundled import MODELS
from cellcraft.files.checkpoints import load_checkpoint, load_param_into_net
from cellcraft.lessons import checks
from cellcraft.lessons.exercise import Check, Exercise
from cellcraft.lessons.starts import chain

WARDROBE_PICTURES = 9000
"""It learned from so many of the training pictures. The new tasks take theirs from the rest."""
MOST_TRAINABLE = 1500


def untrained_wardrobe() -> Design:
    stages: list[tuple[str, str, dict[str, Any]]] = []
    for number, channels in enumerate((8, 16, 16), 1):
        stages += [
            ("Conv2d", f"conv{number}", {"out_channels": channels, "has_bias": True}),
            ("ReLU", f"relu{number}", {}),
            ("MaxPool2d", f"pool{number}", {}),
        ]
    return chain(
        "Wardrobe",
        (1, 28, 28),
        *stages,
        ("Flatten", "flatten", {}),
        ("Dense", "hidden", {"out_channels": 64}),
        ("ReLU", "relu4", {}),
        ("Dense", "scores", {"out_channels": 10}),
    )


def seasons(count: int = 30) -> tuple[Any, Any]:
    """The clothes as for summer, winter or all year: `count` to learn from, and the test part."""
    season_of = np.array([0, 2, 1, 0, 1, 0, 2, 2, 2, 1], np.int32)
    train, test = data.fashion_mnist()
    few, many = (
        data.Dataset(part.inputs, season_of[part.labels], ("summer", "winter", "all year"))
        for part in (train[WARDROBE_PICTURES:][:count], test)
    )
    return few, many


def upside_down() -> tuple[Any, Any]:
    """The clothes upside down: 1,000 pictures to learn from, and the test part."""
    train, test = data.fashion_mnist()
    few, many = (
        data.Dataset(part.inputs[:, :, ::-1].copy(), part.labels, part.classes)
        for part in (train[WARDROBE_PICTURES:], test)
    )
    return few, many


def _wardrobe() -> Design:
    design = untrained_wardrobe()
    load_param_into_net(design.cell, load_checkpoint(MODELS / "wardrobe.safetensors"))
    return design


def _keeps_the_weights(design: Design) -> bool:
    own = design.parameters
    return all(
        name in own and np.array_equal(own[name], weight)
        for name, weight in _wardrobe().parameters.items()
    )


def _learns_in_few_numbers(design: Design) -> tuple[bool, str]:
    design.require_runnable()
    count = design.summary().trainable
    return 0 < count <= MOST_TRAINABLE, f"it trains {count:,}"


def _fits_the_module(design: Design) -> bool:
    def shapes(network: Design) -> dict[str, Any]:
        return {name: weight.shape for name, weight in network.parameters.items()}

    merged = design.snapshot()
    merged.merge_adapters()
    return shapes(merged) == shapes(untrained_wardrobe())


ADAPTERS = Exercise(
    "A small change",
    "Teach it the pictures upside down, and leave every weight that it came with as it is.",
    [
        Check(
            "The weights that it came with are unchanged",
            _keeps_the_weights,
            "Only something new may learn. Undo, or start again.",
        ),
        Check(
            f"It trains at most {MOST_TRAINABLE:,} numbers",
            _learns_in_few_numbers,
            "An adapter has its rank times the layer's inputs and outputs together.",
        ),
        Check(
            "Exported, it has the PyTorch module's names and shapes",
            _fits_the_module,
            "A new layer has no place in the module. What can be merged into an old one?",
        ),
        checks.accuracy(lambda: upside_down()[1], 0.72, "Train it, at the highest rank that fits."),
    ],
    _wardrobe,
)
