"""What a step computes, for a session to record and compile."""

from collections.abc import Hashable

from cellcraft_kernel.graph import Array, Graph, TensorDesc, Weight
from cellcraft_kernel.runtime.compiled_steps import CompiledStep
from cellcraft_kernel.runtime.network import Network
from cellcraft_kernel.runtime.stepwise import Step


class Recipe:
    """Runs the network in eval mode. Its subclasses add a loss, gradients and an update."""

    def key(self) -> Hashable:
        """Tells this recipe's steps from others in the cache. It is read at every step."""
        return None

    def check(self, batch: list[Array]) -> None:
        """Refuse a batch that no step can be recorded for."""

    def count_inputs(self, arrays: int) -> int:
        """How many of a batch's arrays go to the network."""
        return arrays

    def step(self, network: Network, arrays: int) -> tuple[Step, list[TensorDesc]]:
        """The function to record, and the inputs that it takes after the batch."""
        return lambda inputs: network.apply(inputs, False), []

    def adjust(self, graph: Graph) -> None:
        """Change the recorded graph before it is compiled."""

    def changing_weights(self, network: Network) -> list[Weight]:
        """The weights to put back if an eager step fails halfway."""
        return list(network.weights().values())

    def recorded(self, step: CompiledStep) -> None:
        """Called with each step that was newly recorded."""


PREDICT = Recipe()
