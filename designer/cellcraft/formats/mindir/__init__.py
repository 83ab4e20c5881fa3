"""MindSpore's `.mindir`: a graph of primitives with its weights, in one protobuf message."""
