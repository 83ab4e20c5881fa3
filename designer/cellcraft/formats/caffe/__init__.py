"""Caffe's networks, current and V1, as GE operators."""

from cellcraft.formats.caffe.network import read

__all__ = ["read"]
