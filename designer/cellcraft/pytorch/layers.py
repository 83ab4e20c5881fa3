"""PyTorch's standard modules as our layers: code export's table read backward, and the rest."""

import inspect
from collections.abc import Callable
from dataclasses import MISSING
from functools import partial
from typing import Any

import torch

from cellcraft import nn
from cellcraft.catalogue import find
from cellcraft.codegen.torch_layers import LAYERS, short
from cellcraft.codegen.torch_spelling import Like
from cellcraft.nn.cell import Cell
from cellcraft_kernel.errors import CellcraftError

_OF_NO_CONSEQUENCE = ("self", "inplace", "device", "dtype", "sparse", "args", "kwargs", "bias")
"""A missing bias shows in the weights."""
_MAY_OVERRIDE = ("__init__", "reset_parameters", "extra_repr", "train", "_load_from_state_dict")


class _Settings:
    """The arguments that a module was made with, as far as it shows them."""

    def __init__(self, module: Any, kind: type) -> None:
        self._module, self._derived = module, _DERIVED.get(kind.__name__, lambda _: {})(module)
        parameters = inspect.signature(kind).parameters
        self.names = list(parameters)
        self._unread = {k: p.default for k, p in parameters.items() if k not in _OF_NO_CONSEQUENCE}

    def __getitem__(self, name: str) -> Any:
        self._unread.pop(name, None)
        value = self._derived[name] if name in self._derived else getattr(self._module, name)
        return value is not None and value is not False if name == "bias" else value

    def are_read(self) -> bool:
        """Whether those that nothing asked for have their defaults."""
        found = {name: getattr(self._module, name, usual) for name, usual in self._unread.items()}
        return found == self._unread


def _transformer(module: Any) -> dict[str, Any]:
    functions = {torch.nn.functional.relu: "relu", torch.nn.functional.gelu: "gelu"}
    modules = {"ReLU()": "relu", "GELU(approximate='none')": "gelu"}
    return {
        "d_model": module.linear1.in_features,
        "nhead": module.self_attn.num_heads,
        "dim_feedforward": module.linear1.out_features,
        "dropout": module.dropout.p,
        "activation": functions.get(module.activation) or modules.get(repr(module.activation)),
        "layer_norm_eps": module.norm1.eps,
        "batch_first": module.self_attn.batch_first,
    }


_DERIVED: dict[str, Callable[[Any], dict[str, Any]]] = {
    "TransformerEncoderLayer": _transformer,
    "TransformerDecoderLayer": _transformer,
    "MultiheadAttention": lambda module: {
        "bias": module.in_proj_bias,
        "kdim": None if module.kdim == module.embed_dim else module.kdim,
        "vdim": None if module.vdim == module.embed_dim else module.vdim,
    },
    "RMSNorm": lambda module: {
        "eps": torch.finfo(torch.float32).eps if module.eps is None else module.eps
    },
}
"""The arguments that a class does not keep under their own names."""

Reader = Callable[[_Settings], tuple[str, dict[str, Any]]]
"""Gives the name of our layer, and its attributes."""


def _reverse(name: str, spelling: Like, given: _Settings) -> tuple[str, dict[str, Any]]:
    named = zip(spelling.by_position, [*given.names, *spelling.by_position], strict=False)
    values = {ours: given[ours if key in ("args", "kwargs") else key] for ours, key in named}
    return name, values | {ours: given[key] for key, (ours, _) in spelling.by_keyword.items()}


def _convolution(name: str, given: _Settings) -> tuple[str, dict[str, Any]]:
    values = {key: given[key] for key in ("in_channels", "out_channels")}
    values |= {key: short(given[key]) for key in ("kernel_size", "stride", "dilation")}
    values |= {"group": given["groups"], "has_bias": given["bias"]}
    padding = given["padding"]
    if "Transpose" in name and any(given["output_padding"]):
        values["output_padding"] = short(given["output_padding"])
    if isinstance(padding, str):
        return name, values | {"pad_mode": padding}
    if not any(padding) and "Transpose" not in name:
        return name, values | {"pad_mode": "valid"}
    sides = tuple(amount for amount in padding for _ in ("before", "after"))
    return name, values | {"pad_mode": "pad", "padding": short(sides)}


def _pool(name: str, given: _Settings) -> tuple[str, dict[str, Any]]:
    keys = ("kernel_size", "stride", "padding", *["dilation"] * name.startswith("Max"))
    values = {k: short(tuple(v)) if isinstance(v := given[k], tuple | list) else v for k in keys}
    values["ceil_mode"] = given["ceil_mode"]
    if name.startswith("Avg"):
        values["count_include_pad"] = given["count_include_pad"]
    is_plain = not values["padding"] and not values["ceil_mode"] and values.get("dilation", 1) == 1
    return name, values | {"pad_mode": "valid" if is_plain else "pad"}


def _batch_norm(name: str, given: _Settings) -> tuple[str, dict[str, Any]]:
    values = {key: given[key] for key in ("num_features", "eps")}
    return name, values | {"momentum": round(1 - given["momentum"], 12)}


def _layer_norm(given: _Settings) -> tuple[str, dict[str, Any]]:
    shape = tuple(given["normalized_shape"])
    axes = dict.fromkeys(("begin_norm_axis", "begin_params_axis"), -len(shape))
    return "LayerNorm", {"normalized_shape": shape, "epsilon": given["eps"], **axes}


def _embedding(given: _Settings) -> tuple[str, dict[str, Any]]:
    row = given["padding_idx"]
    sizes = {"vocab_size": given["num_embeddings"], "embedding_size": given["embedding_dim"]}
    return "Embedding", sizes | {"padding_idx": row, "padding_learns": row is None}


def _linear(given: _Settings) -> tuple[str, dict[str, Any]]:
    sizes = {"in_channels": given["in_features"], "out_channels": given["out_features"]}
    return "Dense", sizes | {"has_bias": given["bias"]}


READERS: dict[str, Reader] = {
    **{
        spelling.name.removeprefix("nn."): partial(_reverse, name, spelling)
        for name, spelling in LAYERS.items()
        if isinstance(spelling, Like)
    },
    **{f"Conv{n}d": partial(_convolution, f"Conv{n}d") for n in "123"},
    **{f"ConvTranspose{n}d": partial(_convolution, f"Conv{n}dTranspose") for n in "123"},
    **{f"BatchNorm{n}d": partial(_batch_norm, f"BatchNorm{n}d") for n in "123"},
    **{f"{k}Pool{n}d": partial(_pool, f"{k}Pool{n}d") for k in ("Max", "Avg") for n in "123"},
    "Linear": _linear,
    "Embedding": _embedding,
    "LayerNorm": _layer_norm,
    "Dropout": lambda given: ("Dropout", {"p": given["p"]}),
    "GELU": lambda given: ("GELU", {"approximate": given["approximate"] == "tanh"}),
}
"""By the name of PyTorch's class."""


def _standard_class(module: Any) -> type | None:
    """The class of PyTorch's own whose computation the module has, if there is one."""
    added = {name for name in vars(module) if name == "forward"}
    for kind in type(module).__mro__:
        if kind is getattr(torch.nn, kind.__name__, None) and kind.__name__ in READERS:
            overrides = [name for name in added - {*_MAY_OVERRIDE} if hasattr(kind, name)]
            return None if overrides else kind
        added |= {name for name, each in vars(kind).items() if inspect.isfunction(each)}
    return None


def layer_like(module: Any, dtype: str) -> Cell | None:
    """A new layer with the module's settings, if there is a layer that has them all."""
    if (kind := _standard_class(module)) is None:
        return None
    try:
        settings = _Settings(module, kind)
        name, values = READERS[kind.__name__](settings)
        node_type = find(name)
        declared = node_type.attributes
        values |= {
            key: each.palette
            for key, each in declared.items()
            if each.initializes and each.palette is not MISSING
        }
        values |= {"dtype": dtype} if "dtype" in declared else {}
        layer: nn.Cell = node_type.target(**values)
    except (CellcraftError, AttributeError, TypeError):  # A setting is past what ours can take.
        return None
    return layer if settings.are_read() else None
