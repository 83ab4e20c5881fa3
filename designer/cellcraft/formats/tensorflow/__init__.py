"""TensorFlow's frozen GraphDefs, binary and text, as GE operators."""

from cellcraft.formats.tensorflow.graph import read

__all__ = ["read"]
