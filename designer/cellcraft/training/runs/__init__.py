"""The history of training runs, on disk."""

from cellcraft.training.runs.folder import Run, Runs, folder_for
from cellcraft.training.runs.record import RunRecord

__all__ = ["Run", "RunRecord", "Runs", "folder_for"]
