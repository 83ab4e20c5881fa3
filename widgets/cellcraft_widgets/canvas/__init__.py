"""What the canvas draws of a design, and where."""
