"""What a view may ask, and how the state reaches it. `frontend/src/protocol.ts` is the twin.

A request is `{"id", "action", "arguments"}`. Its action is a method marked with `@action`, whose
annotations its arguments must match exactly. Whatever else arrives changes nothing.
"""

import inspect
import json
import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from cellcraft.design.analysis.problems import Problem
from cellcraft_kernel.errors import InvalidValueError

Json: TypeAlias = dict[str, Any]
Send: TypeAlias = Callable[[Json, list[bytes]], None]
Coordinate: TypeAlias = Annotated[float, Field(ge=-1e8, le=1e8)]
Point: TypeAlias = tuple[Coordinate, Coordinate]
Index: TypeAlias = Annotated[int, Field(ge=0)]
Method = TypeVar("Method", bound=Callable[..., Any])


class Message(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


@dataclass
class Outcome:
    """What an edit tells the view that asked for it."""

    select: list[str] | None = None
    message: str | None = None


@dataclass
class Download:
    files: dict[str, bytes] = field(default_factory=dict)
    message: str = ""


def action(method: Method) -> Method:
    """Let views call this method. A parameter named `buffers` gets the request's binary parts."""
    method.is_action = True  # type: ignore[attr-defined]
    return method


@cache
def _arguments_of(function: Callable[..., Any]) -> type[Message]:
    parameters = inspect.signature(function, eval_str=True).parameters
    fields: Json = {
        name: (parameter.annotation, ...)
        for name, parameter in parameters.items()
        if name not in ("self", "buffers")
    }
    return create_model(function.__name__, __base__=Message, **fields)


class Actions:
    def __init__(self, owners: Iterable[object]) -> None:
        self.methods = {
            name: getattr(owner, name)
            for owner in owners
            for name, member in vars(type(owner)).items()
            if getattr(member, "is_action", False)
        }

    def perform(self, request: Json, buffers: list[bytes]) -> Any:
        name = request.get("action")
        if not isinstance(name, str) or name not in self.methods:
            raise InvalidValueError(f"The designer has no action {name!r:.80}.")
        method = self.methods[name]
        try:
            text = json.dumps(request.get("arguments"))
            arguments = dict(_arguments_of(method.__func__).model_validate_json(text))
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "arguments"
            raise InvalidValueError(
                f"The request to {name} is malformed: {where!r:.80}: {first['msg']}."
            ) from None
        if "buffers" in inspect.signature(method).parameters:
            arguments["buffers"] = buffers
        return method(**arguments)


class SharedState:
    """What every view shows. Each change goes out as a numbered patch of only what differs."""

    TABLES = ("cards", "boxes", "wires", "trainCurve", "testCurve")
    """The parts that are compared entry by entry. A part is never changed in place."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._lock = threading.Lock()
        self._parts: Json = {name: {} for name in self.TABLES}
        self._serial = 0
        self.is_watched = False

    def update(self, **parts: Any) -> None:
        with self._lock:
            values, tables = {}, {}
            for name, new in parts.items():
                if name not in self._parts or new != self._parts[name]:
                    if name in self.TABLES:
                        tables[name] = _difference(self._parts[name], new)
                    else:
                        values[name] = new
            self._parts |= parts
            if self.is_watched and (values or tables):
                self._serial += 1
                patch = {
                    "type": "patch",
                    "serial": self._serial,
                    "values": values,
                    "tables": tables,
                }
                self._send(patch, [])

    @action
    def state(self) -> Json:
        with self._lock:
            self.is_watched = True
            return {"serial": self._serial, "state": dict(self._parts)}


def _difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> Json:
    changed = {key: value for key, value in new.items() if old.get(key) != value}
    return dict.fromkeys(old.keys() - new.keys()) | changed


def describe_problem(problem: Problem, with_fixes: bool) -> Json:
    return {
        "node": problem.node_id or None,
        "severity": problem.severity,
        "message": problem.message,
        "fixes": [fix.label for fix in problem.fixes if with_fixes],
    }
