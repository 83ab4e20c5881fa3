"""An Encoding as ONNX nodes around a network: raw samples in, and answers out."""
