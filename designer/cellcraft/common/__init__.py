"""MindSpore's import paths for initializers and dtypes."""

from cellcraft.common import initializer
from cellcraft.ops import dtypes as dtype
from cellcraft.ops.parameter import Parameter, ParameterTuple
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import set_seed

__all__ = ["Parameter", "ParameterTuple", "Tensor", "dtype", "initializer", "set_seed"]
