"""GE operator graphs."""
