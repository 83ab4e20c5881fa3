"""The Parameters of a design, and what becomes of them when a layer changes size."""
