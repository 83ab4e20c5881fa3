"""The course's notebooks, and the models and tables that they open."""

import os
import shutil
from pathlib import Path

FIRST_NOTEBOOK = "01-first-network.ipynb"

_PACKAGE = Path(__file__).parent
_IN_WHEEL, _IN_CHECKOUT = _PACKAGE / "notebooks", _PACKAGE.parents[1] / "notebooks"
NOTEBOOKS = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_CHECKOUT
MODELS, TABLES = NOTEBOOKS / "models", NOTEBOOKS / "tables"


def copy_notebooks(folder: Path) -> None:
    """Copy the files that `folder` lacks. The user's own copies are never touched."""
    for file in (*NOTEBOOKS.glob("*.ipynb"), *MODELS.iterdir(), *TABLES.iterdir()):
        copy = folder / file.relative_to(NOTEBOOKS)
        copy.parent.mkdir(parents=True, exist_ok=True)
        if not os.path.lexists(copy):
            shutil.copyfile(file, copy)
