"""Turns each operator into launches."""
