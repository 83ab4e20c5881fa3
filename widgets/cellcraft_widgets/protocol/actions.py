"""What a view may ask.

A request is `{"id", "view", "action", "arguments"}`. Its action is a method marked with `@action`,
whose annotations its arguments must match exactly. Whatever else arrives changes nothing.
"""

import inspect
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, TypeAlias, TypedDict, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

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
    """Files for the browser. Their contents travel as the reply's binary parts."""

    files: dict[str, bytes] = field(default_factory=dict)
    message: str = ""


class Downloaded(TypedDict):
    """The reply that stands for a Download."""

    names: list[str]
    message: str


def action(method: Method) -> Method:
    """Let views call this method. A parameter named `buffers` gets the request's binary parts."""
    method.is_action = True  # type: ignore[attr-defined]
    return method


@cache
def arguments_of(function: Callable[..., Any]) -> type[Message]:
    """The model that checks a request's arguments, made from the action's signature."""
    parameters = inspect.signature(function, eval_str=True).parameters
    fields: Json = {
        name: (
            parameter.annotation,
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for name, parameter in parameters.items()
        if name not in ("self", "buffers")
    }
    return create_model(function.__name__, __base__=Message, **fields)


def actions_of(owner: type) -> dict[str, Callable[..., Any]]:
    return {name: each for name, each in vars(owner).items() if getattr(each, "is_action", False)}


class Actions:
    def __init__(self, owners: Iterable[object]) -> None:
        self.methods = {
            name: getattr(owner, name) for owner in owners for name in actions_of(type(owner))
        }

    def perform(self, request: Json, buffers: list[bytes]) -> Any:
        name = request.get("action")
        if not isinstance(name, str) or name not in self.methods:
            raise InvalidValueError(f"The designer has no action {name!r:.80}.")
        method = self.methods[name]
        try:
            text = json.dumps(request.get("arguments"))
            arguments = dict(arguments_of(method.__func__).model_validate_json(text))
        except ValidationError as error:
            first = error.errors()[0]
            where = ".".join(map(str, first["loc"])) or "arguments"
            raise InvalidValueError(
                f"The request to {name} is malformed: {where!r:.80}: {first['msg']}."
            ) from None
        if "buffers" in inspect.signature(method).parameters:
            arguments["buffers"] = buffers
        return method(**arguments)
