"""Seeing what a network does: its tensors and gradients, its mistakes, and what ails it."""

from cellcraft.inside.diagnoses import Diagnosis, diagnose
from cellcraft.inside.explaining import grad_cam, saliency
from cellcraft.inside.passes import NodeValues, Pass, look
from cellcraft.inside.results import (
    confusion,
    decision_boundary,
    mistakes,
    reconstructions,
    regression_fit,
    samples,
)
from cellcraft.inside.timing import timings

__all__ = [
    "Diagnosis", "NodeValues", "Pass", "confusion", "decision_boundary", "diagnose", "grad_cam",
    "look", "mistakes", "reconstructions", "regression_fit", "saliency", "samples", "timings",
]  # fmt: skip
