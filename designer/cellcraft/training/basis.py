"""What a figure was measured on, to tell later whether it is out of date."""

from typing import NamedTuple

from cellcraft.design.editor import DesignEditor
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.graph import Weight


class Basis(NamedTuple):
    """Two are equal if the network computes the same. Settings, notes and places do not count."""

    structure: object
    weights: list[tuple[Weight, int]]
    """Each with its version."""
    encoding: Encoding

    @classmethod
    def of(cls, design: DesignEditor) -> "Basis":
        with design.lock:
            document = design.document
            weights = [parameter.value for _, parameter in design.held_weights().values()]
            return cls(
                (document.blocks, document.frozen, document.ties),
                [(weight, weight.version) for weight in weights],
                design.encoding,
            )
