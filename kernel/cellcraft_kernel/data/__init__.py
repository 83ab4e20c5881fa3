"""Samples and batches, and the steps that turn raw inputs into numbers."""
