"""What a node type declares. The palette, the inspector, designs and code are derived from it."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field
from typing import Any

from cellcraft.catalogue.kinds import Kind
from cellcraft_kernel.errors import CellcraftError, InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Shape


@dataclass(frozen=True)
class Follows:
    """How an attribute such as `in_channels` follows from the shape of the node's first input."""

    rule: Callable[[Shape, Mapping[str, Any]], Any]
    """From that shape and the node's other attributes, the value that fits."""
    noun: str
    """What it counts, as in "expects 400 input features"."""


@dataclass(frozen=True)
class Attribute:
    kind: Kind
    help: str
    default: Any = field(default_factory=lambda: MISSING)
    """MindSpore's default. Without one, the attribute must be given."""
    palette: Any = field(default_factory=lambda: MISSING)
    """What a node starts with in a design, where that is not the default."""
    follows: Follows | None = None
    common: bool = False
    """Whether the inspector shows it first, and the node's caption mentions it."""
    initializes: str | None = None
    """The parameter whose starting values it chooses, or several with spaces between."""
    name: str = ""

    @property
    def is_inferred(self) -> bool:
        """Whether a design takes it from the input while it is not set."""
        return self.follows is not None and self.default is MISSING

    def parse(self, value: Any, owner: str) -> Any:
        try:
            return self.kind.parse(value)
        except CellcraftError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            failure = InvalidTypeError if isinstance(error, TypeError) else InvalidValueError
            raise failure(
                f"{owner}'s {self.name} must be {self.kind.expectation}, not {value!r:.80}."
            ) from None


@dataclass(frozen=True)
class Port:
    """A parameter of the call that takes a tensor, or a Python number in its place."""

    name: str
    optional: bool = False
    many: bool = False
    """Whether it takes a sequence of tensors, as Concat's does."""


@dataclass(frozen=True)
class NodeType:
    """A layer, which is a Cell class and makes a member, or a function, which is only called."""

    name: str
    family: str
    help: str
    python_name: str
    """Its spelling in Cellcraft and in MindSpore: `nn.Conv2d`, `ops.concat`."""
    target: Callable[..., Any]
    """The class, which takes the attributes, or the function, which takes ports and attributes.

    Both take all of them by keyword, as does a call of the class's instance with its ports.
    """
    is_layer: bool
    ports: tuple[Port, ...]
    attributes: Mapping[str, Attribute] = field(default_factory=dict)
    outputs: tuple[str, ...] = ("y",)
    """Names for the outputs, flattened. A node such as Split may give more than are named."""
    operator: str | None = None
    """The Python operator that code writes it with, if any, such as "+"."""
