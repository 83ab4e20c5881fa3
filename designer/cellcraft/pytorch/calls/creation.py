"""Making tensors of sizes that are symbols, and drawing random ones. Others are constants."""

from functools import partial
from typing import Any

from cellcraft import ops
from cellcraft.ops.tensor import Tensor
from cellcraft.pytorch.calls.table import READERS, number, reads, refuse_if, sizes
from cellcraft_kernel.graph import Symbolic


def _dtype(name: Any) -> Any:
    return None if name == "float32" else name


def _filled(function: Any, *given: Any, size: Any = None, dtype: Any = None) -> Any:
    return function(sizes(given or (size,)), dtype=_dtype(dtype))


def _new(function: Any, x: Tensor, *given: Any, dtype: Any = None, **named: Any) -> Any:
    return function(*given, dtype=dtype or x.value.dtype.name, **named)


@reads("full")
def _full(size: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    return ops.full(sizes((size,)), number(fill_value), dtype=dtype)


for _name, _function in {"zeros": ops.zeros, "empty": ops.zeros, "ones": ops.ones}.items():
    reads(_name)(partial(_filled, _function))
    reads(f"new_{_name}")(partial(_new, READERS[_name]))


@reads("arange")
def _arange(*given: Any, dtype: Any = None, **named: Any) -> Tensor:
    bounds = [*given, *(named[key] for key in ("start", "end", "step") if key in named)]
    whole = [int(n) if isinstance(n, float) and n.is_integer() else number(n) for n in bounds]
    return ops.arange(*whole, dtype=None if dtype == "int64" else dtype)


@reads("as_tensor asarray scalar_tensor")
def _tensor(data: Any, dtype: Any = None) -> Tensor:
    if isinstance(data, list | tuple):
        return ops.stack([_tensor(item) for item in data])
    return ops.full((), data) if isinstance(data, Symbolic | int | float) else data


@reads("tensor")
def _copy(data: Any, dtype: Any = None) -> Tensor:
    return ops.stop_gradient(data) if isinstance(data, Tensor) else _tensor(data)


@reads("new")
def _blank(x: Tensor, *given: Any) -> Any:
    refuse_if(not given or isinstance(given[0], list | Tensor), "values, and not sizes")
    return READERS["new_zeros"](x, *given)


@reads("bernoulli")
def _bernoulli(x: Tensor, p: Any = None) -> Any:
    return ops.rand_like(x) < (x if p is None else p)


@reads("normal")
def _normal(first: Any, *given: Any, **named: Any) -> Any:
    """`torch.normal(mean, std)` of tensors."""
    (deviation,) = *given, *named.values()
    return first + ops.randn_like(first + deviation) * deviation


READERS.update(
    new_full=partial(_new, _full),
    new_tensor=lambda x, data, dtype=None: _copy(data),
    empty_like=READERS["zeros_like"],
    full_like=lambda x, fill_value, dtype=None: ops.full_like(x, number(fill_value), dtype=dtype),
    eye=lambda n, m=None, dtype=None: ops.eye(n, m, _dtype(dtype)),
    rand=partial(_filled, ops.rand),
    randn=partial(_filled, ops.randn),
    rand_like=lambda x, dtype=None: ops.rand_like(x),
    randn_like=lambda x, dtype=None: ops.randn_like(x),
    uniform=lambda x, low=0.0, high=1.0: ops.rand_like(x) * (high - low) + low,
    normal_method=lambda x, mean=0.0, std=1.0: ops.randn_like(x) * std + mean,
    exponential=lambda x, lambd=1.0: ops.log(ops.rand_like(x)) / -lambd,
)
