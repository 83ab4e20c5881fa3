"""Training a design as the Training tab does: with pauses, edits, diagnoses and a record."""

from cellcraft.experiments.trainer import Trainer

__all__ = ["Trainer"]
