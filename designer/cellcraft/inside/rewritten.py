"""A network that is another with its graph changed, on the same weights."""

from collections.abc import Callable, Collection, Hashable, Sequence

from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.graph import Graph, TensorDesc, Value, Weight, replay
from cellcraft_kernel.runtime.network import Network


class Rewritten(Network):
    """Another network, whose graph is changed each time that it is recorded."""

    def __init__(self, inner: Network, rewrite: Callable[[Graph], Graph]) -> None:
        self.inner, self._rewrite = inner, rewrite

    def apply(self, inputs: Sequence[Value], training: bool) -> dict[str, Value]:
        graph = self.inner.record([value.desc for value in inputs], training)
        return replay(self._rewrite(graph), inputs)

    def weights(self) -> dict[str, Weight]:
        return self.inner.weights()

    def input_names(self, count: int) -> list[str]:
        return self.inner.input_names(count)

    def input_descs(self) -> dict[str, TensorDesc] | None:
        return self.inner.input_descs()

    def fixed_weights(self) -> Collection[Weight]:
        return self.inner.fixed_weights()

    def encoding(self) -> Encoding | None:
        return self.inner.encoding()

    def revision(self) -> Hashable:
        return self.inner.revision()
