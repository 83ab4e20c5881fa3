"""Operator nodes, those of GE graphs and imported files, and the values that they hold."""
