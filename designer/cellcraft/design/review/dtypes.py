"""Tensors and weights of different dtypes that meet at one node."""

from collections.abc import Iterator

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.review.network import Feed, Network, feeds, upstream
from cellcraft.design.review.remedies import Finding, Remedy, inserting, setting


def _weights_dtype(info: NodeInfo) -> str | None:
    dtypes = (slot.desc.dtype for slot in (info.reuses or info).slots.values())
    return next((dtype.name for dtype in dtypes if dtype.kind == "f"), None)


def mixed_dtypes(network: Network, info: NodeInfo) -> Iterator[Finding]:
    """A layer converts its input to the dtype of its weights, which is seldom what was meant."""
    if info.slots and info.is_cell and (wanted := _weights_dtype(info)):
        for feed in feeds(info)[:1]:
            if feed.desc.dtype.kind == "f" and feed.desc.dtype != wanted:
                yield Finding(
                    info,
                    f"{info} has {wanted} weights, but {feed.source.address} gives "
                    f"{feed.desc.dtype}, which it converts in every call.",
                    lambda: remedies(info),
                )


def remedies(info: NodeInfo) -> Iterator[Remedy]:
    """Ways to give a node's inputs the dtype of its weights, or else that of its first input."""
    given = feeds(info)
    wanted = _weights_dtype(info) or (given[0].desc.dtype.name if given else "")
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
