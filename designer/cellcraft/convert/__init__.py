"""Putting a network in other terms: simpler operators, GE operators, or layers."""
