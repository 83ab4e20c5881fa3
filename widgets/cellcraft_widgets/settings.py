"""What the designer keeps in `design.settings`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.kinds import Choice, Flag, Integer, Number, one_or, optional
from cellcraft.data import TOYS
from cellcraft.data.texts import MOST_WORDS
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators.registry import Text
from cellcraft.training.settings import OF_THE_MACHINE, SETTINGS
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_widgets import fields
from cellcraft_widgets.protocol.panels import Field, Origin

DATA_OF_TEMPLATES = {
    "gpt": "python_manual",
    "llama": "python_manual",
    "text_classifier": "opinions",
    "forecaster": "visitors",
}
"""What a template that cannot read pictures starts on, unless other data has been chosen."""
TRAINING = {name: each for name, each in SETTINGS.items() if name not in OF_THE_MACHINE}
_PER_CHANNEL = optional(one_or(3, Number()))
DATA = {
    "data": Attribute(
        Choice("fashion_mnist", *TOYS, "file", "notebook", "given"),
        "What to learn.",
        "fashion_mnist",
    ),
    "data_path": Attribute(Text(), "A table, a workbook, a text, an array file, or a folder.", ""),
    "variable": Attribute(Text(), "An array, a DataFrame or a Dataset of the notebook.", ""),
    "read_as": Attribute(
        Choice("automatic", "running text", "series"),
        "Running text learns the next token, and a series the next values of a table over time.",
        "automatic",
    ),
    "label": Attribute(Text(), "The labels' column, array, file, variable or folder of masks.", ""),
    "window": Attribute(Integer(1), "How many past rows the network sees.", 30),
    "horizon": Attribute(Integer(1), "How many steps it forecasts.", 1),
    "time": Attribute(Text(), "The column that orders the rows, or several with commas.", ""),
    "text": Attribute(Text(), "Columns that hold text, separated by commas.", ""),
    "tokens": Attribute(Choice(None, "characters", "words"), "What one token is.", None),
    "context": Attribute(optional(Integer(1)), "How many tokens the network sees at once.", None),
    "vocabulary": Attribute(Integer(3), "How many different words are told apart.", MOST_WORDS),
    "void": Attribute(optional(Integer(-1)), "The masks' value for pixels without a class.", None),
    "picture_size": Attribute(optional(Integer(1, 4096)), "The side of each picture.", None),
    "test_share": Attribute(Number(0, 1), "The part that is kept back for testing.", 0.2),
    "split_seed": Attribute(Integer(0), "Decides which samples are kept back.", 0),
    "normalize": Attribute(Flag(), "Scales by the training part's mean and deviation.", False),
    "mean": Attribute(_PER_CHANNEL, "For all channels or each, from 0 to 1. None measures.", None),
    "deviation": Attribute(_PER_CHANNEL, "It goes with the mean.", None),
    "flip": Attribute(Flag(), "Mirrors half of the pictures in training.", False),
    "crop": Attribute(Integer(0, 4096), "Moves each picture by up to this many pixels.", 0),
    "task": Attribute(
        Choice(None, "classification", "regression"), "Whether labels are classes or numbers.", None
    ),
    "categories": Attribute(Text(), "Columns that hold categories, separated by commas.", ""),
    "ignore": Attribute(Text(), "Columns to leave out, separated by commas.", ""),
    "missing": Attribute(
        Choice("error", "drop", "fill"), "What becomes of a row with a gap.", "error"
    ),
    "header": Attribute(
        Choice(None, True, False), "Whether the first row names the columns.", None
    ),
    "sheet": Attribute(Text(), "The name of the workbook's sheet, if not the first.", ""),
    "day_first": Attribute(Choice(None, True, False), "Whether 01/02/2024 is in February.", None),
    "decimal": Attribute(Choice(None, ".", ","), "The decimal mark, where it is unclear.", None),
    "encoding": Attribute(Text(), "Of a table that is not UTF-8, such as cp1252.", ""),
}
_OF_TABLES = (
    "sheet", "categories", "ignore", "missing", "header", "decimal", "day_first", "encoding",
)  # fmt: skip
TOKEN_OPTIONS = ("tokens", "context", "vocabulary")
TABLE_OPTIONS = ("task", "text", *_OF_TABLES)
SERIES_OPTIONS = ("window", "horizon", "time", *_OF_TABLES)
_SOURCE_NAMES = {"file": "data_path", "notebook": "variable"}
OF_ONE_SOURCE = (
    "read_as", "label", "picture_size", "void", "mean", "deviation", "flip", "crop",
    *TOKEN_OPTIONS, *TABLE_OPTIONS, *SERIES_OPTIONS,
)  # fmt: skip
_LENGTHS = ("epochs", "steps")
"""A run's length is given by one of them."""
TEACHING = {"fixes": Attribute(Flag(), "Whether problems offer one-click fixes.", True)}
_TITLES = {"final_learning_rate": "Final rate", "warmup_steps": "Warm-up"}
_WORDS: dict[object, str] = {None: "automatic", True: "yes", False: "no"}
_ALL = TRAINING | DATA | TEACHING


def named(name: str) -> Attribute:
    if name not in _ALL:
        raise InvalidValueError(f"There is no setting {name!r:.80}.")
    return replace(_ALL[name], name=name)


def read(design: DesignEditor, name: str) -> Any:
    attribute = named(name)
    if name not in design.settings:
        return attribute.default
    return attribute.parse(design.settings[name], design.name)


def _options(attribute: Attribute) -> dict[str, Any]:
    """The values in a setting's list, by the words that it shows for them."""
    options = attribute.kind.options if isinstance(attribute.kind, Choice) else ()
    return {word(option): option for option in options}


def from_text(design: DesignEditor, name: str, text: str) -> Any:
    """A path or a column's name is taken as it is typed, and anything else as a literal."""
    attribute = named(name)
    if isinstance(attribute.kind, Text):
        return text.strip()
    if text in (options := _options(attribute)):
        return options[text]
    return fields.parse(attribute, text, design.name)


def changes(design: DesignEditor, name: str, value: Any) -> dict[str, Any]:
    """The settings that change with this one: another source starts without the last's options."""
    outdated: tuple[str, ...] = ()
    if name in _SOURCE_NAMES.values() and design.settings.get(name) not in (None, "", value):
        outdated = OF_ONE_SOURCE
    elif name == "data" and value in _SOURCE_NAMES:
        (other,) = (own for source, own in _SOURCE_NAMES.items() if source != value)
        outdated = OF_ONE_SOURCE if design.settings.get(other) else ()
    elif name in _LENGTHS and value:
        outdated = _LENGTHS
    return dict.fromkeys(outdated) | {name: value}


def word(value: Any) -> str:
    """A choice as a setting's list shows it."""
    return _WORDS[value] if value is None or isinstance(value, bool) else str(value)


def title(name: str) -> str:
    """What a setting's field is called."""
    return _TITLES.get(name) or name.replace("_", " ").capitalize()


def offers_fixes(design: DesignEditor) -> bool:
    try:
        return bool(read(design, "fixes"))
    except CellcraftError:
        return False


def describe(design: DesignEditor, defaults: Mapping[str, Any]) -> list[Field]:
    described = []
    for name, default in defaults.items():
        value = design.settings.get(name, default)
        origin: Origin = "set" if name in design.settings else "default"
        attribute = named(name)
        field = fields.describe(attribute, value, origin, title(name))
        if isinstance(attribute.kind, Text):
            field["text"] = str(value)
        elif options := _options(attribute):
            field["options"], field["help"] = list(options), attribute.help
            field["text"] = word(value)
        described.append(field)
    return described


def replace_network(design: DesignEditor, other: DesignEditor) -> None:
    """A teacher's settings outlast the network that they were made with, and so does the data."""
    lasting = TEACHING if "data" in other.settings else TEACHING | DATA
    kept = {name: design.settings[name] for name in lasting if name in design.settings}
    with design.editing():
        design.replace(other)
        design.configure(**kept)
