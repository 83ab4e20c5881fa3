"""Branches that meet, at an Add or a Concat, with shapes that do not go together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile

from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.review.network import Feed, feeds, upstream
from cellcraft.design.review.remedies import Remedy, inserting, setting
from cellcraft_kernel.graph import Shape, format_shape

ELEMENTWISE = ("Add", "AddV2", "Sum", "Sub", "Mul", "Div", "Maximum", "Minimum")
"""Of any namespace. They stretch a size of 1, which a Concat does not."""
LONGEST_STRIDE = 8


def mismatch(info: NodeInfo) -> "Mismatch | None":
    """The first two tensors that a merge cannot combine, if they have as many axes."""
    operation, given = info.type.rpartition(".")[2], feeds(info)
    joined = (info.resolved or {}).get("axis") if operation == "Concat" else None
    if operation not in ELEMENTWISE and joined is None:
        return None
    for first, second in pairwise(given):
        if first.desc.rank != second.desc.rank:
            return None
        axes = [
            axis
            for axis, sizes in enumerate(zip(first.desc.shape, second.desc.shape, strict=True))
            if sizes[0] != sizes[1]
            and (1 not in sizes if joined is None else axis != joined % first.desc.rank)
        ]
        if axes:
            return Mismatch(info, first, second, axes)
    return None


def padding_to_same(info: NodeInfo) -> Remedy:
    return setting(
        info, pad_mode="same", **{"padding": 0} if info.attributes.get("padding") else {}
    )


def _shape(signal: Signal) -> Shape:
    return signal.desc.shape if signal.desc else ()


@dataclass
class Mismatch:
    merge: NodeInfo
    first: Feed
    second: Feed
    axes: list[int]
    """Where the shapes differ."""

    def _along(self, shape: Shape) -> Shape:
        return tuple(shape[axis] for axis in self.axes)

    def _branch(self, feed: Feed) -> list[Signal]:
        """The tensors on the way to one input, back to where the two branches part."""
        other = self.second if feed is self.first else self.first
        shared = {signal.source.id for signal in upstream(other.signal)}
        return list(takewhile(lambda each: each.source.id not in shared, upstream(feed.signal)))

    def _causes(self, feed: Feed) -> list[tuple[NodeInfo, Shape, Shape]]:
        """The nodes of a branch that change the sizes in question, each from and to what."""
        steps = list(pairwise(upstream(feed.signal)))[: len(self._branch(feed))]
        return [
            (made.source, self._along(_shape(read)), self._along(_shape(made)))
            for made, read in steps
            if len(_shape(made)) == len(_shape(read)) == feed.desc.rank
            and self._along(_shape(made)) != self._along(_shape(read))
        ]

    @cached_property
    def _width_axis(self) -> int:
        """The last axis in a sequence of features, and otherwise that of the channels."""
        nodes = [s.source for feed in (self.first, self.second) for s in upstream(feed.signal)]
        layer = next((info for info in nodes if "out_channels" in info.node_type.attributes), None)
        return self.first.desc.rank - 1 if layer and layer.type == "Dense" else 1

    @property
    def message(self) -> str:
        sides = self.first, self.second
        tensors = [f"the {format_shape(f.desc.shape)} of {f.source.address}" for f in sides]
        width = "features" if self._width_axis == self.first.desc.rank - 1 else "channels"
        what = [width] * (self._width_axis in self.axes)
        what += ["sizes"] * (self.axes != [self._width_axis])
        causes = [
            f"{node.address}{_window(node) * ('sizes' in what)} turns {format_shape(before)} into "
            f"{format_shape(after)}"
            for feed in sides
            for node, before, after in self._causes(feed)[:1]
        ]
        return (
            f"{self.merge} cannot combine {' with '.join(tensors)}. Their {' and '.join(what)} "
            f"differ{', because ' * bool(causes)}{' and '.join(causes)}."
        )

    def remedies(self) -> Iterator[Remedy]:
        if self.merge.is_operator:
            return
        shortcut, main = sorted((self.first, self.second), key=lambda f: len(self._branch(f)))
        if self.merge.type != "Concat":
            yield from self._projection(shortcut, main)
        for feed, other in ((main, shortcut), (shortcut, main)):
            yield from self._undoing(feed, other)
        if self.first.desc.rank == 4 and min(self.axes) > 1:
            small, large = sorted((main, shortcut), key=lambda f: _area(f.desc.shape))
            size = large.desc.shape[2:]
            label = f"Resize the output of {small.source.address} to {format_shape(size)}"
            yield self._on(small, "Interpolate", label, size=size, scale_factor=None)

    def _on(self, feed: Feed, type: str, label: str, **values: object) -> Remedy:
        label = f"{label}, on its way to {self.merge.address}"
        return inserting(type, self.merge, feed.port, feed.position, label, **values)

    def _projection(self, shortcut: Feed, main: Feed) -> Iterator[Remedy]:
        """A layer on the shortcut, or on the larger image, that makes it like the other branch."""
        rank, axis = main.desc.rank, self._width_axis
        if axis == rank - 1 and self.axes == [axis]:
            width = main.desc.shape[axis]
            label = f"Add a Dense projection after {shortcut.source.address}, to {width} features"
            yield self._on(shortcut, "Dense", label, out_channels=width)
        elif axis == 1 and rank in (3, 4):
            large, small = sorted((shortcut, main), key=lambda f: -_area(f.desc.shape))
            if stride := _stride_between(large.desc.shape, small.desc.shape):
                width = small.desc.shape[1]
                label = (
                    f"Add a {'1×1' if rank == 4 else 'pointwise'} projection after "
                    f"{large.source.address}, to {width} channels"
                ) + f" with stride {stride}" * (stride > 1)
                values = {"out_channels": width, "kernel_size": 1, "stride": stride}
                yield self._on(large, f"Conv{rank - 2}d", label, **values)

    def _undoing(self, feed: Feed, other: Feed) -> Iterator[Remedy]:
        """Changes to the layer that gives one branch its width or its size."""
        if self.axes == [self._width_axis]:
            layers = (signal.source for signal in upstream(feed.signal))
            if layer := next((n for n in layers if "out_channels" in (n.resolved or ())), None):
                yield setting(layer, out_channels=other.desc.shape[self._width_axis])
            return
        for node, _, _ in self._causes(feed)[:2]:
            values = node.resolved or {}
            if values.get("stride", 1) != 1:
                yield setting(node, stride=1)
            if values.get("pad_mode", "same") != "same":
                yield padding_to_same(node)


def _window(info: NodeInfo) -> str:
    """What makes a layer's output smaller, as in ", with stride 2,"."""
    values = info.resolved or {}
    if values.get("stride") not in (None, 1):
        return f", with stride {values['stride']},"
    mode = values.get("pad_mode", "same")
    if mode == "pad":
        return f", with padding {values.get('padding')},"
    return "" if mode == "same" else ", with no padding,"


def _area(shape: Shape) -> int:
    return sum(size for size in shape[2:] if isinstance(size, int))


def _stride_between(large: Shape, small: Shape) -> int | None:
    for stride in range(1, LONGEST_STRIDE + 1):
        if tuple(-(-size // stride) for size in large[2:]) == small[2:]:
            return stride
    return None
