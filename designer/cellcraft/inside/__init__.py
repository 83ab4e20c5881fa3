"""Seeing what a network does: its tensors and gradients, its mistakes, and what ails it."""

from cellcraft.inside.answers import forecasts, overlays, scores
from cellcraft.inside.diagnoses import Diagnosis, diagnose
from cellcraft.inside.explaining import grad_cam, saliency
from cellcraft.inside.maps import embedding_map
from cellcraft.inside.modalities import samples
from cellcraft.inside.passes import NodeValues, Pass, look
from cellcraft.inside.reading import read
from cellcraft.inside.results import (
    confusion,
    decision_boundary,
    mistakes,
    reconstructions,
    regression_fit,
)
from cellcraft.inside.timing import timings
from cellcraft.inside.what_if import bypass, mute

__all__ = [
    "Diagnosis", "NodeValues", "Pass", "bypass", "confusion", "decision_boundary", "diagnose",
    "embedding_map", "forecasts", "grad_cam", "look", "mistakes", "mute", "overlays", "read",
    "reconstructions", "regression_fit", "saliency", "samples", "scores", "timings",
]  # fmt: skip
