"""One run of a PyTorch module as a Program."""

from __future__ import annotations

import builtins
import functools
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

import torch
from torch.distributions import Distribution

from cellcraft import ops
from cellcraft.design.tracing.programs.program import Module, Program, Return, Scope, like
from cellcraft.nn.cell import Cell
from cellcraft.ops.tensor import Tensor
from cellcraft.pytorch.examples import Examples, identifier, named_arguments
from cellcraft.pytorch.places import Place, here, raised_at
from cellcraft.pytorch.running import borrowed, generator_states
from cellcraft.pytorch.structures import items_in, named_tensors, tensors_in
from cellcraft.pytorch.transcript import Constants, Transcript
from cellcraft.pytorch.tree import Tree
from cellcraft.pytorch.watcher import NeedsOpening, Watcher
from cellcraft_kernel.errors import TraceError
from cellcraft_kernel.graph import Value

Forward = Callable[..., Any]


@dataclass
class Recording:
    program: Program
    remarks: list[str]
    """What the module does and the program does not."""
    size_branches: dict[str, set[str]]
    """The places at which larger sizes would go another way, each with the symbols."""
    is_general: bool
    """False if it made constants of sizes, or of draws from NumPy's or Python's generator."""


class Recorder:
    """Its recordings share members, scopes, inputs and constants, so that they can be merged.

    `forward` calls the module. `exporting` tells it that it is being compiled, upon which
    libraries leave out the shortcuts that they choose by looking at values.
    """

    def __init__(
        self, module: Any, forward: Forward, tree: Tree, examples: Examples, exporting: bool
    ) -> None:
        self._module, self._forward, self._tree = module, forward, tree
        self._examples, self._exporting = examples, exporting
        self._inputs = [Tensor.wrap(Value(desc)) for desc in examples.descs]
        names = dict(zip((tensor.value for tensor in self._inputs), examples.names, strict=True))
        self._root = Scope(tree.root, None, names)
        self._scopes: dict[tuple[Scope, Module, int], Scope] = {}
        self._constants = Constants()
        self._paths = {each: path for path, each in module.named_modules()}

    def record(self, training: bool) -> Recording:
        examples = self._examples.resized({})
        transcript = self._transcript = Transcript(self._root, self._constants)
        # What only training does is not worth the loss of a symbol.
        watcher = self._watcher = Watcher(transcript, self._tree, examples.sizes, not training)
        self._visits: Counter[tuple[Scope, Module]] = Counter()
        watcher.module_name = type(self._module).__name__
        for at, (theirs, ours) in enumerate(zip(examples.tensors, self._inputs, strict=True)):
            if at in examples.pinned:  # A design runs on other sizes than it declares, if it can.
                with transcript.listening(Place()):
                    ours = ops.reshape(ours, ours.shape)
            watcher.bind(theirs, ours, varies=True)
        failure, has_drawn = None, False
        try:
            with borrowed(self._module, training):
                held, states = self._held(), generator_states()
                with self._intercepted(), watcher:
                    result = self._forward(*examples.args, **examples.kwargs)
                for name, tensor in named_tensors(result):
                    self._give_back(name, tensor)
                self._note_carried(held)
                self._note_hooks()
                has_drawn = generator_states() != states
        except Exception as error:
            known, failure, where = watcher.failure or (None, None, "")
            if error is not known or failure is None:
                where = where if error is known else watcher.where(raised_at(error))
                raise TraceError(
                    f"{where} fails on the example inputs, with {type(error).__name__}: {error}"
                ) from error
            transcript.scope = self._root
            transcript.add(Return("output"), {"x": failure.results[0]}, [like(failure.results[0])])
        finally:
            watcher.sizes.close()
        if not any(
            c.scope is self._root and isinstance(c.target, Return) for c in transcript.calls
        ):
            raise TraceError(f"{watcher.module_name} returns no tensor, so nothing can be drawn.")
        buffers, names = self._tree.buffers, self._constants.names
        program = Program(self._root, self._inputs, transcript.calls, buffers, names, failure)
        if has_drawn and not training:
            watcher.remark(
                f"{watcher.module_name} draws from Python's or NumPy's random numbers. The design "
                "has the draws of one run, every time."
            )
        is_general = watcher.sizes.are_followed and not has_drawn
        return Recording(program, list(watcher.remarks), watcher.size_branches, is_general)

    def _held(self) -> dict[str, list[Any]]:
        """The tensors in each of the modules' attributes and buffers, by its path."""
        return {
            f"{path}.{name}".lstrip("."): [
                each
                for each in (value if isinstance(value, tuple | list) else [value])
                if torch.is_tensor(each)
            ]
            for module, path in self._paths.items()
            for name, value in (*vars(module).items(), *module.named_buffers(recurse=False))
        }

    def _note_carried(self, before: dict[str, list[Any]]) -> None:
        """Remark on each attribute that the run read, and then replaced with a result."""
        watcher = self._watcher
        for path, tensors in self._held().items():
            old = set(map(id, before.get(path, ())))
            new = [watcher.twins.get(key) for key in set(map(id, tensors)) - old]
            if old & watcher.used and any(twin and twin.varies for twin in new):
                watcher.remark(
                    f"{watcher.module_name} carries {path} from one call to the next. The design "
                    "always starts from its present values."
                )

    def _note_hooks(self) -> None:
        holders = (*self._module.named_modules(), *self._module.named_parameters())
        if hooked := [path for path, each in holders if getattr(each, "_backward_hooks", None)]:
            self._watcher.remark(
                f"{hooked[0] or self._watcher.module_name} has a hook on its gradient. The "
                "design's gradients have no hooks."
            )

    @contextmanager
    def _intercepted(self) -> Iterator[None]:
        """Replace each `forward`, since hooks would miss the code that calls it directly."""
        with ExitStack() as stack:
            for module, member in self._tree.members.items():
                held = {**vars(module), **dict(module.named_buffers(recurse=False))}
                held |= dict(module.named_parameters(recurse=False))
                self._watcher.names |= {id(v): k for k, v in held.items() if torch.is_tensor(v)}
                if isinstance(member, Module):
                    self._count_lengths(module, stack)
                    _gather_experts(module, stack)
                if member is not self._tree.root:
                    stand_in = self._call_layer if isinstance(member, Cell) else self._call_block
                    call = functools.partial(self._call, stand_in, module, module.forward)
                    vars(module)["forward"] = functools.update_wrapper(call, module.forward)
            for name in ("is_compiling", "is_exporting") if self._exporting else ():
                stack.enter_context(patch.object(torch.compiler, name, lambda: True))
            stack.enter_context(patch.object(torch.jit.ScriptFunction, "__call__", _unscripted))
            # Its checks of arguments read their values.
            stack.enter_context(patch.object(Distribution, "_validate_args", False))
            yield

    def _count_lengths(self, module: Any, stack: ExitStack) -> None:
        """Python makes a plain number of whatever `__len__` gives, so `len` gets a stand-in."""
        names = getattr(type(module).forward, "__globals__", {"len": len})
        if "len" not in names:
            names["len"] = _length
            stack.callback(names.pop, "len")

    def _call(
        self, stand_in: Forward, module: Any, forward: Forward, /, *args: Any, **kwargs: Any
    ) -> Any:
        watcher = self._watcher
        if watcher.is_paused:
            return forward(*args, **kwargs)
        outer = watcher.module_name
        watcher.module_name = f"{self._paths[module]} ({type(module).__name__})".strip()
        with watcher.paused():
            result = stand_in(module, forward, args, kwargs)
        watcher.module_name = outer
        return result

    def _call_layer(self, module: Any, forward: Forward, args: Any, kwargs: Any) -> Any:
        layer = self._tree.members[module]
        assert isinstance(layer, Cell)
        (_, first), *others = named_arguments(forward, args, kwargs).items()
        ports = [port.name for port in layer.node_type.ports]
        # `is_causal` only tells PyTorch what kind of mask it was given.
        given = {k: v for k, v in others if v is not None and not k.endswith("is_causal")}
        if given.keys() - set(ports):
            raise NeedsOpening(module)
        self._watcher.meet(items_in((first, given)))
        if isinstance(module, torch.nn.RNNBase) and self._are_zeros(given.get("hx")):
            given.pop("hx", None)  # The layer's own zeros follow its hidden_size.
        if isinstance(module, torch.nn.RNNCellBase) and "hx" not in given:
            with self._watcher.paused(False):
                zeros = first.new_zeros(first.shape[0], module.hidden_size)
            given["hx"] = (zeros, zeros) if isinstance(module, torch.nn.LSTMCell) else zeros
        given = {ports[0]: first} | {port: given[port] for port in ports if port in given}
        if "use_batch_statistics" in layer.attributes and self._module.training > module.training:
            layer.use_batch_statistics = False
        if "use_batch_statistics" in layer.attributes and module.training and _is_frozen(module):
            self._watcher.remark(
                "A frozen BatchNorm keeps its statistics while the design trains. In PyTorch it "
                "does so only in eval mode."
            )
        return self._watcher.translate(
            type(module).__name__,
            functools.partial(forward, *args, **kwargs),
            lambda convert: layer(**convert(given)),
            items_in(given),
            first if getattr(module, "inplace", False) else None,
            layer_of=module,
        )

    def _are_zeros(self, state: Any) -> bool:
        """Whether these tensors are zeros on any input, and are not saved with the weights."""
        twins = self._watcher.twins
        return not any(
            each in self._tree.parameters
            or (id(each) in twins and twins[id(each)].varies)
            or each.any()
            for each in tensors_in(state)
        )

    def _call_block(self, module: Any, forward: Forward, args: Any, kwargs: Any) -> Any:
        watcher, transcript = self._watcher, self._transcript
        outer, member = transcript.scope, self._tree.members[module]
        assert isinstance(member, Module)
        self._visits[outer, member] += 1
        key = outer, member, self._visits[outer, member]
        scope = transcript.scope = self._scopes.setdefault(key, Scope(member, outer))
        for name, tensor in named_tensors(named_arguments(forward, args, kwargs)):
            if twin := watcher.twins.get(id(tensor)):
                scope.names.setdefault(twin.ours.value, identifier(name))
        start = len(transcript.calls)
        try:
            with watcher.paused(False):
                result = forward(*args, **kwargs)
            twin = watcher.twins.get(id(result))
            if twin and twin.born <= start:
                # It hands on what it was given, and is drawn on the wire all the same.
                with transcript.listening(here()):
                    ours = watcher.ours(result)
                result = result.clone()
                watcher.bind(result, ours, twin.varies, is_cut=twin.is_cut)
                self._give_back("", result)
                return result
            for name, tensor in named_tensors(result):
                if id(tensor) in watcher.twins and watcher.twins[id(tensor)].born > start:
                    self._give_back(name, tensor)
            return result
        finally:
            transcript.scope = outer

    def _give_back(self, name: str, tensor: Any) -> None:
        with self._transcript.listening(here()):
            ours = self._watcher.ours(tensor)
        returned = like(ours)
        self._transcript.add(Return(identifier(name) or "output"), {"x": ours}, [returned])
        twin = self._watcher.twins.get(id(tensor))
        varies, is_cut = (twin.varies, twin.is_cut) if twin else (False, False)
        self._watcher.bind(tensor, returned, varies, is_cut=is_cut)


def _gather_experts(module: Any, stack: ExitStack) -> None:
    """Of the ways in which `transformers` runs a mixture of experts, choose the one whose steps
    and shapes do not depend on the routing."""
    config, setting = vars(module).get("config"), "_experts_implementation_internal"
    if hasattr(module, "num_experts") and hasattr(config, setting):
        stack.enter_context(patch.object(config, setting, "batched_mm"))


_scripted = torch.jit.ScriptFunction.__call__


def _unscripted(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """TorchScript makes its calls unseen, so the Python that it was made from runs in its place."""
    source = getattr(function, "_torchdynamo_inline", None)
    return source(*args, **kwargs) if source else _scripted(function, *args, **kwargs)


def _length(sized: Any) -> int:
    return sized.shape[0] if torch.is_tensor(sized) and sized.ndim else builtins.len(sized)


def _is_frozen(module: Any) -> bool:
    return not any(parameter.requires_grad for parameter in module.parameters())


def outputs_of(module: Any, forward: Forward, examples: Examples) -> list[Any]:
    """The tensors that the module gives in eval mode."""
    examples = examples.resized({})
    with borrowed(module, training=False):
        return [each.detach() for each in tensors_in(forward(*examples.args, **examples.kwargs))]
