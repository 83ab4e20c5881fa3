"""The family, and so the colour, of nodes whose types are not filed under one of the layers'."""

import re
from functools import lru_cache

from cellcraft.design.document.instances import NodeInfo

BY_NAME = {
    "attention": r"attention",
    "recurrent": r"lstm|gru|rnn",
    "convolution": r"conv(?!ert)",
    "pooling": r"pool|^spp$",
    "normalization": r"\wnorm(?!al$|allike)|^(normalize|bninference|lrn|mvn|scale)$",
    "regularization": r"dropout",
    "dense": r"dense|gemm|fullyconnect|embed$",
    "activation": r"^(?!.*(loss|entropy)).*(elu|sigmoid|\btanh|[mw]ish|silu|glu|soft[mps])",
}
"""Operators of all namespaces, and functions, are called much alike. The first match counts."""


@lru_cache(maxsize=1024)
def _named(name: str) -> str | None:
    plain = name.rpartition(".")[2].lower()
    return next((family for family, pattern in BY_NAME.items() if re.search(pattern, plain)), None)


def family_of(info: NodeInfo) -> str:
    if info.is_scope:
        return _named(info.name.rpartition("/")[2]) or info.family
    if info.kind != "function":
        return info.family
    # A product with a matrix of weights is a dense layer, and any other is plain arithmetic.
    is_dense = "MatMul" in info.type and bool(info.slots)
    return "dense" if is_dense else _named(info.type) or info.family
