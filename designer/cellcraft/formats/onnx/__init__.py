"""ONNX: what its operators mean in the kernel, and how its files are read and written."""
