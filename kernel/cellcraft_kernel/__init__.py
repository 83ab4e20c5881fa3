"""Runs graphs. Knows nothing of Cells, designs, foreign formats or Jupyter."""
