"""GE operators."""
