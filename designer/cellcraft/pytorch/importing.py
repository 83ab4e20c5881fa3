"""From a PyTorch module to a design that is known to compute the same."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from cellcraft.catalogue import NodeType
from cellcraft.design.editor import DesignEditor
from cellcraft.design.history import State
from cellcraft.design.probe import leaves
from cellcraft.design.tracing.programs.modes import merge_modes
from cellcraft.design.tracing.programs.program import Call, Program, Unknown
from cellcraft.design.tracing.programs.replay import design_of
from cellcraft.nn.cell import Cell
from cellcraft.ops.tensor import Tensor
from cellcraft.pytorch import ImportRemark
from cellcraft.pytorch.examples import LENGTHS, Examples
from cellcraft.pytorch.recording import Forward, Recorder, Recording, outputs_of
from cellcraft.pytorch.running import restored, usable
from cellcraft.pytorch.sizes import BATCH, NeedsFixedSizes
from cellcraft.pytorch.tree import Tree
from cellcraft.pytorch.watcher import NeedsOpening, ReadsValues
from cellcraft_kernel.errors import CellcraftError, TraceError

TOLERANCE = 1e-3
"""How far an output may be from PyTorch's, as a share of the largest of its elements."""


def remark(text: str) -> None:
    """Tell the user of something that the module does and its design does not."""
    warnings.warn(text, ImportRemark, stacklevel=5)


def from_torch(module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> State:
    module = usable(module)
    with torch.inference_mode(False), restored(module.parameters()):
        return Import(module, module, Examples.of(module, args, kwargs)).state()


class Import:
    """Records a module again, with more caution each time, until its design is right."""

    def __init__(self, module: Any, forward: Forward, examples: Examples) -> None:
        self._module, self._forward = module, forward
        self._outputs: dict[tuple[Any, ...], list[Any] | None] = {}
        self._examples = examples.with_symbols(self._runs)
        if not self._examples.symbols and not self._runs(examples):
            self._examples = examples.with_usual_batch()
        self._knows_batch = False
        self._fixed: list[str] = []
        """A remark on each symbol that was given up."""
        self._differing: tuple[State, list[str]] | None = None
        """The first attempt that failed its check."""
        self._opened: set[type] = set()
        self._exporting = False

    def _runs(self, examples: Examples) -> bool:
        return self._expected(examples) is not None

    def _expected(self, examples: Examples) -> list[Any] | None:
        """The module's outputs, unless it refuses examples of these sizes."""
        shapes = tuple(tensor.shape for tensor in examples.tensors)
        if shapes not in self._outputs:
            try:
                self._outputs[shapes] = outputs_of(self._module, self._forward, examples)
            except Exception:  # Each module has its own way of refusing.
                self._outputs[shapes] = None
        return self._outputs[shapes]

    def state(self) -> State:
        while True:
            try:
                state, remarks = self._attempt()
                break
            except NeedsFixedSizes as need:
                self._examples = self._examples.without(need.symbols)
                size = "batch size" if BATCH in need.symbols else "length"
                self._fixed.append(
                    f"The design has the examples' {size}, since what the module does{need.place} "
                    "depends on it."
                )
            except NeedsOpening as need:
                self._opened.add(type(need.module))
            except ReadsValues as reading:
                if self._exporting:
                    raise TraceError(
                        f"{reading} cannot be drawn. It branches on, or reads, a tensor's values, "
                        "and a design has one fixed structure. torch.where can choose between two "
                        "results."
                    ) from None
                self._exporting = True
        for text in dict.fromkeys(remarks):
            remark(text)
        return state

    def _attempt(self) -> tuple[State, list[str]]:
        tree, examples = Tree(self._module, self._opened), self._examples.for_recording()
        recorder = Recorder(self._module, self._forward, tree, examples, self._exporting)
        recording = recorder.record(training=False)
        if recording.size_branches and not self._exporting:
            raise ReadsValues
        program = recording.program
        program.drop_dead_calls()
        if not self._knows_batch and (batch := _batch_of_sequences(program)):
            self._examples, self._knows_batch = self._examples.with_batch_as(batch), True
            return self._attempt()
        is_exact = not any(map(_is_noise, program.calls))
        remarks = recording.remarks + [
            f"{where} goes another way at other values of {' and '.join(sorted(symbols))}. The "
            "design always goes the examples' way."
            for where, symbols in recording.size_branches.items()
        ]
        if program.failure is None:
            remarks += self._add_training(recorder, recording)
        state = design_of(program)
        if program.failure or any(isinstance(call.target, Unknown) for call in program.calls):
            return state, [*remarks, *self._fixed]
        if difference := self._difference(state, is_exact, self._examples):
            said = f"On inputs like the examples, the design {difference}."
            self._differing = self._differing or (state, [*remarks, *self._fixed, said])
            if symbols := set(self._examples.symbols.values()):
                raise NeedsFixedSizes([self._at_fault(symbols, state, is_exact)])
            return self._differing  # The symbols were not the cause.
        return state, [*remarks, *self._fixed]

    def _add_training(self, recorder: Recorder, evaluating: Recording) -> list[str]:
        rest = "In the design only its layers, such as Dropout and BatchNorm, follow the mode."
        try:
            training = recorder.record(training=True)
        except TraceError as error:
            return [f"In training, {str(error).rstrip('.')}. {rest}"]
        except ReadsValues as reading:
            if not self._exporting:
                raise
            return [f"In training, {reading} reads a tensor's values. {rest}"]
        program: Program = training.program
        program.drop_dead_calls()
        if program.failure:
            return [f"In training, the module fails on the example inputs. {rest}"]
        is_known = not any(isinstance(call.target, Unknown) for call in program.calls)
        with_branches = is_known and training.is_general
        if merge_modes(evaluating.program, program, with_branches):
            return training.remarks
        return [
            *training.remarks,
            "In training the module has further steps or outputs, which the design leaves out. It "
            "keeps the dropout and the batch statistics.",
        ]

    def _at_fault(self, symbols: set[str], state: State, is_exact: bool) -> str:
        """The last of the symbols that makes the design differ when it alone changes."""
        *later, first = sorted(symbols, reverse=True)
        recorded = self._examples.for_recording()
        alone = ((name, recorded.without(symbols - {name})) for name in later)
        return next((n for n, each in alone if self._difference(state, is_exact, each)), first)

    def _difference(self, state: State, is_exact: bool, given: Examples) -> str | None:
        """How the design differs from the module, at other sizes than it was recorded at."""
        examples = next(filter(self._runs, given.for_checking()), given)
        expected = self._expected(examples) or []
        if not examples.symbols:  # On the recorded values, a result that was baked in would pass.
            with suppress(Exception):
                expected = outputs_of(self._module, self._forward, shuffled := examples.shuffled())
                examples = shuffled
        try:
            cell = DesignEditor.from_state(state).cell
            found = leaves(
                cell(*(Tensor(each.numpy(), each.numpy().dtype) for each in examples.tensors))
            )
        except CellcraftError as error:
            return f"fails: {str(error).rstrip('.')}"
        if [each.size for each in found] != [each.numel() for each in expected]:
            return "gives other shapes than the module"
        for ours, theirs in zip(found, expected, strict=True) if is_exact else ():
            mine, wanted = (np.asarray(each, np.float64).ravel() for each in (ours, theirs.numpy()))
            allowed = TOLERANCE * np.abs(wanted[np.isfinite(wanted)]).max(initial=1e-6)
            if not np.allclose(mine, wanted, 0, allowed, equal_nan=True):
                return f"is up to {np.nanmax(np.abs(mine - wanted)):.2g} from the module's outputs"
        return None


def _batch_of_sequences(program: Program) -> str | None:
    """The symbol that the first layer of sequences takes as its batch, if N is its steps."""
    for call in program.calls:
        if isinstance(call.target, Cell) and "batch_first" in call.target.attributes:
            batch, steps = map(
                str, call.reads[0].shape[:2][:: 1 if call.target.batch_first else -1]
            )
            return batch if steps == BATCH and batch in LENGTHS else None
    return None


def _is_noise(call: Call) -> bool:
    """Whether a call draws random numbers in eval mode, as a plain `F.dropout(x)` does too."""
    if not isinstance(call.target, NodeType):
        return False
    given = call.arguments
    if call.target.name == "DropoutFunction":
        return bool(given.get("training", True) and given.get("p", 0.5))
    return "seed" in call.target.attributes or bool(given.get("dropout_p"))
