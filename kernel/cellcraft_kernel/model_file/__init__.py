"""The `.cellcraft` file. `schema.py` says what is in it, and docs/runtime.md what that means."""

from cellcraft_kernel.model_file.reading import SavedModel, read_model
from cellcraft_kernel.model_file.writing import write_model

__all__ = ["SavedModel", "read_model", "write_model"]
