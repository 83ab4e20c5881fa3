"""Everything that passes between a view and Python.

`python -m scripts.make_protocol` writes `frontend/src/protocol.ts` from the types here and from the
signature of every method marked with `@action`.
"""

from cellcraft_widgets.protocol.actions import (
    Actions,
    Download,
    Index,
    Json,
    Message,
    Outcome,
    Point,
    Send,
    action,
)
from cellcraft_widgets.protocol.panels import describe_problem
from cellcraft_widgets.protocol.state import SharedState

__all__ = [
    "Actions",
    "Download",
    "Index",
    "Json",
    "Message",
    "Outcome",
    "Point",
    "Send",
    "SharedState",
    "action",
    "describe_problem",
]
