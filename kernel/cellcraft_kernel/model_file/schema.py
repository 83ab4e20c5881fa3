"""The JSON in a model file's metadata. Files live for ever: add to this, and change nothing."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from cellcraft_kernel.graph import MAX_NODES, Array

FORMAT = "cellcraft"
VERSION = 2

Count: TypeAlias = Annotated[int, Field(ge=0, lt=2**63)]
Amount: TypeAlias = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Reference: TypeAlias = Count | str
"""A tensor's key, or a number: 0 is the clock, then come the inputs, then each node's outputs."""


class Part(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Record(Part):
    """An operator, a schedule or a preprocessing step."""

    type: str
    fields: dict[str, Any]


class Input(Part):
    name: str
    shape: Annotated[list[Count | str], Field(max_length=32)]
    dtype: str


class Node(Record):
    inputs: list[Reference]
    origin: Annotated[list[str], Field(min_length=2, max_length=2)] | None


class Graph(Part):
    inputs: list[Input]
    nodes: Annotated[list[Node], Field(max_length=MAX_NODES)]
    outputs: Annotated[dict[str, Reference], Field(min_length=1)]
    updates: dict[str, Reference]


class Network(Part):
    weights: dict[str, str]
    fixed: list[str]
    eval: Annotated[list[Graph], Field(min_length=1)]
    train: list[Graph]
    class_axis: int | None = None


class StoredGroup(Part):
    rule: Record
    rate: Record
    centralize: bool
    state: dict[str, list[str]]
    """For each weight, the tensors that the rule keeps for it."""


class Optimizer(Part):
    groups: Annotated[list[StoredGroup], Field(min_length=1)]
    start_values: dict[str, Amount]
    loss_scale: Positive
    dampening: Amount
    clip_norm: Positive | None
    clip_value: Positive | None
    updates: Count


class Position(Part):
    seed: Count
    step: Annotated[int, Field(ge=0, lt=2**62)]
    epoch: Count
    step_in_epoch: Count
    steps_per_epoch: Count | None


class VirtualBatch(Part):
    multiplier: Annotated[int, Field(ge=1, lt=2**63)]
    rate: Amount | None
    momentum: Amount | None
    pending: Count
    sums: dict[str, str]


class Training(Part):
    loss: Network | None
    loss_name: str | None
    optimizer: Optimizer | None
    position: Position
    virtual_batch: VirtualBatch
    train_mode: bool


class Model(Part):
    trainable: dict[str, bool]
    """The tensors that are weights. The others are constants."""
    network: Network
    inputs: list[Input] | None
    preprocess: dict[str, list[Record]]
    training: Training | None
    design: str | None
    encoding: dict[str, Any] | None = None
    """As `encodings.py` writes it. Version 1 has in its place the two fields below, and the steps
    among `preprocess`."""
    classes: list[str] = []
    label_scale: Record | None = None
    design_loss: str | None = None
    """What the design notes of the loss that it was trained with."""


def checksum(model: str, tensors: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(model.encode())
    for key in sorted(tensors):
        tensor = tensors[key]
        digest.update(f"{key} {tensor.dtype.name} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).data)
    return digest.hexdigest()
