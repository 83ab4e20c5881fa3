"""Tensors and weights of different dtypes that meet at one node."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cellcraft.design.analysis.problems import first_signal
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.review.network import Feed, Network, feeds, upstream
from cellcraft.design.review.remedies import Finding, Remedy, inserting, setting


def _weights_dtype(info: NodeInfo) -> np.dtype[Any] | None:
    for slot in (info.reuses or info).slots.values():
        if slot.desc.dtype.kind == "f":
            return slot.desc.dtype
    return None


def mixed_dtypes(network: Network, info: NodeInfo) -> Iterator[Finding]:
    """A layer converts its input to the dtype of its weights, which is seldom what was meant."""
    signal = first_signal(info) if info.slots and info.is_cell else None
    if not signal or not signal.desc or signal.desc.dtype.kind != "f":
        return
    if (wanted := _weights_dtype(info)) is not None and signal.desc.dtype != wanted:
        yield Finding(
            info,
            f"{info} has {wanted} weights, but {signal.source.address} gives {signal.desc.dtype}, "
            "which it converts in every call.",
            lambda: remedies(info),
        )


def remedies(info: NodeInfo) -> Iterator[Remedy]:
    """Ways to give a node's inputs the dtype of its weights, or else that of its first input."""
    given = feeds(info)
    if info.type == "Embedding" and given and given[0].source.kind == "input":
        # An empty canvas starts with an Input for pictures, and an Embedding takes rows of tokens.
        tokens = {"shape": ("N", "T")} if given[0].desc.rank > 2 else {}
        yield setting(given[0].source, **tokens, dtype="int32")
        return
    dtypes = [_weights_dtype(info), *(feed.desc.dtype for feed in given)]
    wanted = next((dtype.name for dtype in dtypes if dtype is not None), "")
    for feed in [feed for feed in given if feed.desc.dtype != wanted][:1]:
        if origin := _origin(feed):
            yield setting(origin, dtype=wanted)
        label = f"Insert a Cast to {wanted} between {feed.source.address} and {info.address}"
        yield inserting("Cast", info, feed.port, feed.position, label, dtype=wanted)


def _origin(feed: Feed) -> NodeInfo | None:
    """The node whose `dtype` attribute gives a tensor its dtype, such as the network's Input."""
    for signal in upstream(feed.signal):
        if signal.desc is None or signal.desc.dtype != feed.desc.dtype:
            break
        if "dtype" in signal.source.attributes and not signal.source.is_operator:
            return signal.source
    return None
