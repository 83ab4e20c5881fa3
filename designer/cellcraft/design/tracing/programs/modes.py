"""One program for both modes, from one that was recorded in each."""

from difflib import SequenceMatcher

from cellcraft.catalogue import NodeType, find
from cellcraft.design.document.structure import Mode
from cellcraft.design.tracing.programs.program import Call, Program, Return, like, map_tensors
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.graph import Value


def merge_modes(program: Program, training: Program, with_branches: bool) -> bool:
    """Make `program`, recorded in eval mode, do in training what `training` does.

    The two share their scopes, members, inputs and equal constants. Calls that have a `training`
    attribute follow the mode. `with_branches` also adds what only training does, and an IfTraining
    wherever the two part. Returns whether the result is all that `training` does.
    """
    program.drop_dead_calls()
    training.drop_dead_calls()
    keys, twin_keys = ([_key(call) for call in each.calls] for each in (program, training))
    same: dict[Value, Tensor] = {}
    choices: dict[tuple[Value, Value], Tensor] = {}
    merged: list[Call] = []
    is_whole = True

    def translated(tensor: Tensor) -> Tensor:
        return same.get(tensor.value, tensor)

    def chosen(call: Call, in_training: Tensor, otherwise: Tensor) -> Tensor:
        nonlocal is_whole
        if in_training.value is otherwise.value:
            return otherwise
        if not with_branches or in_training.value.desc != otherwise.value.desc:
            is_whole = False
            return otherwise
        if (pair := (in_training.value, otherwise.value)) not in choices:
            choices[pair] = like(otherwise)
            arguments = {"in_training": in_training, "otherwise": otherwise, "training": Mode()}
            merged.append(Call(find("IfTraining"), arguments, [choices[pair]], call.scope))
        return choices[pair]

    def join(call: Call, twin: Call) -> None:
        theirs = map(translated, twin.reads)
        if _literals(call) != _literals(twin):
            mine = iter(call.reads)
            call.arguments = map_tensors(lambda _: next(mine), twin.arguments)
            call.arguments["training"] = Mode()
        call.replace_reads(lambda tensor: chosen(call, next(theirs), tensor))
        same.update(zip((result.value for result in twin.results), call.results, strict=True))
        merged.append(call)

    for tag, start, end, first, last in SequenceMatcher(None, keys, twin_keys, False).get_opcodes():
        calls, twins = program.calls[start:end], training.calls[first:last]
        if tag == "equal":
            for call, twin in zip(calls, twins, strict=True):
                join(call, twin)
            continue
        merged += calls
        for twin in twins:
            if twin.scope is program.root and isinstance(twin.target, Return):
                is_whole = False
            else:
                twin.replace_reads(translated)
                merged.append(twin)
    program.calls = merged
    return is_whole


def _literals(call: Call) -> str:
    return repr(map_tensors(lambda _: Tensor, call.arguments))


def _key(call: Call) -> tuple[object, ...]:
    """The same for calls that are one node of a design."""
    shapes = tuple(result.value.desc for result in call.results)
    if isinstance(call.target, Return):
        return call.scope, shapes
    follows_mode = isinstance(call.target, NodeType) and "training" in call.target.attributes
    target = call.target if isinstance(call.target, tuple) else id(call.target)
    return call.scope, target, call.place, shapes, len(call.reads), follows_mode or _literals(call)
