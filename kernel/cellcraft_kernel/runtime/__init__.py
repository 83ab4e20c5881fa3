"""Sessions, the training loop, callbacks and metrics."""
