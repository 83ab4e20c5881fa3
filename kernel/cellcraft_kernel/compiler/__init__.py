"""Passes that turn one graph into another, a file each."""
