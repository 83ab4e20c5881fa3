"""The rarer circular and hyperbolic functions. Sin and Cos are elementary, Tanh an activation."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from cellcraft_kernel.graph import Array, Node, Value
from cellcraft_kernel.operators.arithmetic import FloatUnary
from cellcraft_kernel.operators.elementary import Sqrt


class Smooth(FloatUnary, abstract=True):
    function: ClassVar[Callable[..., Array]]

    def slope(self, x: Value, y: Value) -> Value:
        raise NotImplementedError

    def compute(self, x: Array) -> Array:
        return np.asarray(type(self).function(x))

    def gradient(self, node: Node, dy: Value) -> list[Value]:
        return [dy * self.slope(node.inputs[0], node.output)]


class Tan(Smooth):
    function = np.tan

    def slope(self, x: Value, y: Value) -> Value:
        return 1 + y * y


class Asin(Smooth):
    function = np.arcsin

    def slope(self, x: Value, y: Value) -> Value:
        return 1 / Sqrt()(1 - x * x)


class Acos(Smooth):
    function = np.arccos

    def slope(self, x: Value, y: Value) -> Value:
        return -1 / Sqrt()(1 - x * x)


class Atan(Smooth):
    function = np.arctan

    def slope(self, x: Value, y: Value) -> Value:
        return 1 / (1 + x * x)


class Sinh(Smooth):
    function = np.sinh

    def slope(self, x: Value, y: Value) -> Value:
        return Cosh()(x)


class Cosh(Smooth):
    function = np.cosh

    def slope(self, x: Value, y: Value) -> Value:
        return Sinh()(x)


class Asinh(Smooth):
    function = np.arcsinh

    def slope(self, x: Value, y: Value) -> Value:
        return 1 / Sqrt()(x * x + 1)


class Acosh(Smooth):
    function = np.arccosh

    def slope(self, x: Value, y: Value) -> Value:
        return 1 / Sqrt()(x * x - 1)


class Atanh(Smooth):
    function = np.arctanh

    def slope(self, x: Value, y: Value) -> Value:
        return 1 / (1 - x * x)
