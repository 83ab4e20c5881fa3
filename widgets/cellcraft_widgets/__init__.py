"""The Jupyter views."""
