"""Turns a graph into calls of kernels, with a file for each family of operators."""
