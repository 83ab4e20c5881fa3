"""What the designer keeps in `design.settings`."""

from dataclasses import replace
from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Flag, Integer
from cellcraft.codegen.recipe import SETTINGS
from cellcraft.design.editor import DesignEditor
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_widgets import fields
from cellcraft_widgets.protocol import Json

_NARROWER = {
    "loss": Choice("CrossEntropyLoss", "MSELoss"),
    "optimizer": Choice("Adam", "Momentum", "SGD"),
    "epochs": Integer(1, 10_000),
}
TRAINING = {
    name: replace(attribute, kind=_NARROWER.get(name, attribute.kind))
    for name, attribute in SETTINGS.items()
}
TEACHING = {"fixes": Attribute(Flag(), "Whether problems offer one-click fixes.", True)}


def named(name: str) -> Attribute:
    if name not in TRAINING | TEACHING:
        raise InvalidValueError(f"There is no setting {name!r:.80}.")
    return replace((TRAINING | TEACHING)[name], name=name)


def read(design: DesignEditor, name: str) -> Any:
    attribute = named(name)
    return attribute.parse(design.settings.get(name, attribute.default), design.name)


def offers_fixes(design: DesignEditor) -> bool:
    try:
        return bool(read(design, "fixes"))
    except CellcraftError:
        return False


def describe(design: DesignEditor, attributes: dict[str, Attribute]) -> list[Json]:
    return [
        fields.describe(
            named(name),
            design.settings.get(name, attribute.default),
            "set" if name in design.settings else "default",
            label=name.replace("_", " ").capitalize(),
        )
        for name, attribute in attributes.items()
    ]


def replace_network(design: DesignEditor, other: DesignEditor) -> None:
    """A teacher's settings outlast the network that they were made with."""
    kept = {name: design.settings[name] for name in TEACHING if name in design.settings}
    with design.editing():
        design.replace(other)
        design.configure(**kept)
