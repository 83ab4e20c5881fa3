"""PyTorch's functions and tensor methods in terms of `ops`.

A reader has the arguments of PyTorch's call, and gets our tensors, symbolic sizes and the names of
dtypes. One that meets arguments which it cannot follow raises, and the call becomes a problem.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from cellcraft.pytorch.calls import arithmetic, creation, indexing, networks, shaping  # noqa: F401
from cellcraft.pytorch.calls.table import READERS
from cellcraft_kernel.errors import UnsupportedError

__all__ = ["READERS", "VALUE_READS", "Spelling", "spelling_of"]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


VALUE_READS = _names(
    "item tolist numpy equal allclose is_nonzero __array__ __bool__ __int__ __float__ __index__ "
    "__complex__ __contains__ _nested_tensor_from_mask_left_aligned"
)
_QUERIES = VALUE_READS | _names(
    "shape size numel nelement dtype device dim ndim __len__ __repr__ __format__"
)
_IN_PLACE = _names("add sub mul div truediv floordiv mod pow and or xor")
"""The operators that have a form such as `+=`."""
_RANDOM = _names(
    "rand randn randint randperm rand_like randn_like randint_like bernoulli normal normal_method "
    "uniform multinomial exponential dropout dropout1d dropout2d dropout3d alpha_dropout rrelu"
)
_IGNORED = _names(
    "device requires_grad pin_memory layout memory_format non_blocking copy inplace out generator "
    "_stacklevel"
)
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


class Spelling(NamedTuple):
    """What a call is, however it was written: `x + y`, `x.add_(y)` and `torch.add` are "add"."""

    name: str
    is_in_place: bool
    is_query: bool = False
    """Whether it gives Python a size, a value or another fact, and no tensor."""

    @property
    def reader(self) -> Callable[..., Any] | None:
        return READERS.get(self.name)

    @property
    def is_random(self) -> bool:
        return self.name in _RANDOM

    def operands(self, items: list[Any]) -> list[Any]:
        """The arguments that matter for more than their dtype and device."""
        if self.name in ("to", "type_as"):
            return items[:1]
        return items[1:] if self.name.partition("_")[0] == "new" else items

    def translate(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], convert: Callable[[Any], Any]
    ) -> Any:
        if self.reader is None:
            raise UnsupportedError(f"There is no translation of {self.name}.")
        kept = {_KEYWORDS.get(k, k): v for k, v in kwargs.items() if k not in _IGNORED}
        if not args and kept:  # Every reader takes its first argument by position.
            first = next((k for k in ("input", "tensors", "query", "size") if k in kept), None)
            args = [kept.pop(first)] if first else []
        return self.reader(*convert(tuple(args)), **convert(kept))


def spelling_of(function: Any, kwargs: Mapping[str, Any]) -> Spelling:
    written: str = getattr(function, "__name__", "")
    if written == "__get__":
        written = getattr(function.__self__, "__name__", "")
    if written == "__set__" and getattr(function.__self__, "__name__", "") == "data":
        return Spelling("set_data", is_in_place=True)
    if written in _QUERIES:
        return Spelling(written, is_in_place=False, is_query=True)
    if written.startswith("__"):
        name = written.strip("_")
        if name[0] == "i" and name[1:] in _IN_PLACE:
            return Spelling(name[1:], is_in_place=True)
        return Spelling(written if written in READERS else name, name == "setitem")
    name = written.removesuffix("_").removeprefix("special_")
    if f"{name}_method" in READERS and "Tensor" in function.__qualname__:
        name += "_method"  # Its arguments are not those of the function of that name.
    changes = written.endswith("_") and name != "requires_grad"
    is_in_place = changes or bool(kwargs.get("inplace"))
    return Spelling(name, is_in_place)
