"""The training step and its loop, with callbacks, metrics and schedules."""
