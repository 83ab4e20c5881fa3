"""The JSON of a design file. Files live for ever: add to this, and change nothing.

Versions 1 and 2 have the same fields. Beside version 2, the weights file also holds the Encoding
and the loss, which a reader of version 1 would lose without a word.
"""

from typing import Annotated, Any, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

Id: TypeAlias = Annotated[str, Field(pattern=r"^#[0-9]{1,15}$")]
Output: TypeAlias = Annotated[str, Field(pattern=r"^#[0-9]{1,15}(:[0-9]{0,5})?$")]
"""A node's id, and after a colon the number of its output unless that is 0."""
Coordinate: TypeAlias = Annotated[float, Field(allow_inf_nan=False)]
Values: TypeAlias = dict[str, Any]


class Part(BaseModel):
    model_config = ConfigDict(strict=True)


class Fixed(Part):
    value: Any


def _names_its_outputs(metadata: Values) -> Values:
    outputs = metadata.get("outputs", [])
    if not isinstance(outputs, list) or not all(isinstance(name, str) for name in outputs):
        raise ValueError("outputs must be a list of names")
    return metadata


class Node(Part):
    id: Id
    type: str
    name: str | None = None
    parent: str | None = Field(None, alias="in")
    block: str = ""
    reuses: list[Id] = Field(default_factory=list)
    attributes: Values = Field(default_factory=dict)
    inputs: dict[str, list[Output | Fixed] | None] = Field(default_factory=dict)
    metadata: Annotated[Values, AfterValidator(_names_its_outputs)] = Field(default_factory=dict)


class Block(Part):
    id: Id
    name: str
    packing: str = "separate"
    arguments: Values = Field(default_factory=dict)
    nodes: list[Node]


class Note(Part):
    text: str
    x: Coordinate
    y: Coordinate
    inside: str = ""


class Header(Part):
    """Read first, since a later version may have other fields."""

    version: int


class Design(Header):
    weights: str | None = None
    blocks: list[Block]
    frozen: list[str] = Field(default_factory=list)
    ties: dict[str, str] = Field(default_factory=dict)
    positions: dict[str, Annotated[list[Coordinate], Field(min_length=2, max_length=2)]] = Field(
        default_factory=dict
    )
    notes: dict[Id, Note] = Field(default_factory=dict)
    settings: Values = Field(default_factory=dict)
    metadata: Values = Field(default_factory=dict)
