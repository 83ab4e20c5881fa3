"""The errors that users' input can cause.

Each message names the node or file, what was found, what was expected, and the remedy. Each class
is also the built-in exception that Python habit expects.
"""


class CellcraftError(Exception):
    """Something about the input is wrong, and the message says what."""

    origin: object = None
    """The user's node in which this happened. A message in lower case continues its name."""

    def __str__(self) -> str:
        message = super().__str__()
        if self.origin is None:
            return message
        return f"{self.origin}{' ' if message[:1].islower() else ': '}{message}"


class InvalidValueError(CellcraftError, ValueError):
    """An argument has the right type and a wrong value."""


class InvalidTypeError(CellcraftError, TypeError):
    """An argument, or a tensor's dtype, has the wrong type."""


class InvalidIndexError(CellcraftError, IndexError):
    """An index or a label is out of range."""


class ShapeError(InvalidValueError):
    """Shapes do not fit together."""


class UnsupportedError(InvalidValueError):
    """The request is meaningful, and Cellcraft does not implement it."""


class LimitError(InvalidValueError):
    """The input is past a stated limit."""


class FileError(InvalidValueError):
    """A file cannot be read or written."""


class TraceError(InvalidTypeError):
    """Code asked for values or sizes that are not known while a graph is being recorded."""
