"""The Jupyter views of a design."""

from cellcraft_widgets.designer import Designer

__all__ = ["Designer"]
