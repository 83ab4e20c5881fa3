"""Watching a module run on real tensors, and noting our own call for each of PyTorch's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch.overrides import TorchFunctionMode, redispatch_function

from cellcraft import ops
from cellcraft.design.probe import leaves
from cellcraft.design.tracing.programs.program import Call, Unknown
from cellcraft.ops.tensor import Tensor
from cellcraft.pytorch import calls
from cellcraft.pytorch.calls.indexing import set_data, set_item
from cellcraft.pytorch.places import Place, here
from cellcraft.pytorch.sizes import Side, Size, Sizes
from cellcraft.pytorch.structures import items_in, map_items, tensors_in
from cellcraft.pytorch.transcript import Transcript, Twin, Twins, version_of
from cellcraft.pytorch.tree import BATCH_COUNT, Tree, dtype_name
from cellcraft_kernel.errors import CellcraftError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import Symbolic, TensorDesc, Value, product, substitute
from cellcraft_kernel.graph.dims import symbols_in

_UNTRANSLATED = (CellcraftError, TypeError, ValueError, LookupError, AttributeError, OverflowError)
"""What a translation raises when it meets arguments that it was not written for."""

Translation = Callable[[Callable[[Any], Any]], Any]
"""Makes our calls, given what turns PyTorch's arguments into ours."""


class ReadsValues(BaseException):
    """The module has a tensor's values read into Python, as a branch on them does."""


class NeedsOpening(BaseException):
    """A standard module is used in a way that its layer cannot be."""

    def __init__(self, module: Any) -> None:
        self.module = module


class Watcher(TorchFunctionMode):  # type: ignore[misc]
    """A tensor that has no Twin is a constant, so what is computed from such alone is folded."""

    def __init__(
        self, transcript: Transcript, tree: Tree, sizes: Mapping[str, int], may_fix_sizes: bool
    ) -> None:
        super().__init__()
        self.transcript, self._tree = transcript, tree
        self.sizes = Sizes(sizes, self._note_branch, may_fix_sizes)
        self.twins = Twins()
        for theirs, ours in tree.parameters.items():
            self.twins.add(Twin(theirs, ours, None, ours.value not in tree.buffers))
        self.used: set[int] = set()
        """The ids of the tensors that calls were given."""
        self.names: dict[int, str] = {}
        """What the module calls its constants and buffers, by their ids."""
        self.module_name = ""
        self.remarks: dict[str, None] = {}
        self.size_branches: dict[str, set[str]] = {}
        self.failure: tuple[BaseException, Call | None, str] | None = None
        """The latest error in a call, our call that failed alike, and where that was."""
        self._parts: dict[int, tuple[Any, Any, Any]] = {}
        """For each result of `whole[index]`: itself, the whole and the index."""
        self._folded: dict[int, Any] = {}
        self._entered: list[Any] = []
        self.is_paused = False

    @contextmanager
    def paused(self, is_paused: bool = True) -> Iterator[None]:
        before, self.is_paused = self.is_paused, is_paused
        try:
            yield
        finally:
            self.is_paused = before

    def where(self, place: Place | None = None) -> str:
        return f"{self.module_name}{place or here()}"

    def _note_branch(self, symbols: set[str]) -> None:
        if not self.is_paused and not ((place := here()).only_checks or place.is_in_probe):
            self.size_branches.setdefault(self.where(place), set()).update(symbols)

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.is_paused:
            return function(*args, **kwargs)
        spelling = calls.spelling_of(function, kwargs)
        items = items_in((args, kwargs))
        counted = spelling.operands(items)
        self.meet(counted)
        if spelling.name == "register_hook":
            self.remark(f"{self.where()} hooks a gradient. The design's gradients have no hooks.")
        if not spelling.is_random and not any(
            isinstance(item, Size) or id(item) in self.twins for item in counted
        ):
            return self._fold(spelling, function, args, kwargs)
        is_known = spelling.reader or spelling.is_query
        if not is_known and inspect.isfunction(function) and function not in self._entered:
            return self._enter(function, types, args, kwargs)
        with self.paused():
            if spelling.is_query:
                return self._query(spelling.name, function, args, kwargs)
            if spelling.name in ("view", "reshape") and not any(isinstance(i, Size) for i in items):
                args = self._with_batch(*args)
            changed = kwargs.get("out", args[0] if spelling.is_in_place else None)
            result = self.translate(
                spelling.name,
                partial(function, *args, **kwargs),
                partial(spelling.translate, args, kwargs),
                items,
                changed,
                spelling.is_random,
            )
            if spelling.name == "getitem":
                self._parts[id(result)] = result, *args
            return result

    def meet(self, items: list[Any]) -> None:
        """Note the tensors among a call's arguments."""
        for tensor in filter(torch.is_tensor, items):
            self.used.add(id(tensor))
            self.twins.recognise(tensor)

    def _with_batch(self, x: Any, *shape: Any) -> tuple[Any, ...]:
        sizes = items_in(shape)
        if not (self.sizes.has_lost_batch and sizes and x.ndim):
            return x, *shape
        return x, (self.sizes.with_batch(sizes[0], self.twins[id(x)].ours.shape[0]), *sizes[1:])

    def _fold(self, spelling: calls.Spelling, function: Any, args: Any, kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if isinstance(result, torch.Tensor):
            sources = [item for item in items_in(args) if isinstance(item, torch.Tensor)]
            if len(sources) == 1 and id(sources[0]) in self.names:
                self.names[id(result)] = self.names[id(sources[0])]
            self._folded[id(result)] = result
            if spelling.name == "getitem":
                self._parts[id(result)] = result, *args
        return result

    def _enter(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """A function that PyTorch writes in Python counts as the calls that it makes."""
        self._entered.append(function)
        try:
            with self:
                return redispatch_function(function, types, args, kwargs)
        finally:
            self._entered.pop()

    # Questions about a tensor

    def _query(self, name: str, function: Any, args: Any, kwargs: Any) -> Any:
        answer = function(*args, **kwargs)
        twins = [self.twins[id(item)] for item in items_in(args) if id(item) in self.twins]
        if name in calls.VALUE_READS:
            return self._values(twins, answer) if any(twin.varies for twin in twins) else answer
        if not twins or twins[0].theirs is not args[0] or args[0] in self._tree.parameters:
            return answer
        shape = twins[0].ours.shape
        if name in ("numel", "nelement"):
            return self.sizes.of(product(shape))
        if name not in ("shape", "size"):
            return answer
        sizes = torch.Size(
            Side(dim)
            if len(shape) > 3 and axis > 1 and isinstance(dim, int)
            else self.sizes.of(dim)
            for axis, dim in enumerate(shape)
        )
        return sizes if isinstance(answer, torch.Size) else sizes[[*args[1:], *kwargs.values()][0]]

    def _values(self, twins: list[Twin], answer: Any) -> Any:
        place = here()
        if place.only_checks or place.is_in_probe:
            return answer
        if isinstance(answer, bool) and all(twin.is_random for twin in twins):
            last = self.transcript.calls[-1]
            if [*last.arguments.values()][1:] != [0]:  # Nothing that is drawn is less than 0.
                self.remark(
                    f"{self.where(place)} takes a branch at random, which the design never does."
                )
            return False
        raise ReadsValues(self.where(place))

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    # Calls

    def translate(
        self,
        name: str,
        run: Callable[[], Any],
        translation: Translation,
        items: list[Any],
        changed: Any = None,
        is_random: bool = False,
        layer_of: Any = None,
    ) -> Any:
        """Make one of PyTorch's calls and our own for it. It changes `changed` in place."""
        place, transcript = here(), self.transcript
        tensors = [item for item in items if isinstance(item, torch.Tensor)]
        early = None if changed is None else self._operands(tensors, place)
        try:
            result = run()
        except Exception as error:
            transcript.failure = None
            with suppress(*_UNTRANSLATED), transcript.listening(place):
                translation(self._converter(early or self._operands(tensors, place)))
            self.failure = error, transcript.failure, self.where(place)
            raise
        may_drop = changed is None and (is_random or layer_of is not None)
        if may_drop and any(result is tensor for tensor in tensors):
            result = result.clone()  # In eval mode a dropout gives the very tensor that it got.
        outputs = tensors_in(result if changed is None else changed)
        if not outputs:
            return result
        operands = self._operands(tensors, place) if early is None else early
        try:
            with transcript.listening(place):
                ours = self._agreeing(translation(self._converter(operands)), outputs)
        except _UNTRANSLATED as error:
            self._fix_sizes_if_that_helps(translation, operands, items, outputs)
            if layer_of is not None:
                raise NeedsOpening(layer_of) from None
            ours = self._unknown(name, list(operands.values()), outputs, place, error)
        sources = [self.twins[id(tensor)] for tensor in tensors if id(tensor) in self.twins]
        varying = [twin for twin in sources if twin.varies]
        varies = is_random or layer_of is not None or bool(varying)
        is_drawn = varies and layer_of is None and all(twin.is_random for twin in varying)
        weights = () if layer_of is None else layer_of.parameters()
        learns = any(each.requires_grad for each in (*tensors, *weights))
        is_cut = learns or any(twin.is_cut for twin in sources)
        for theirs, mine in zip(outputs, ours, strict=True):
            self.bind(theirs, mine, varies, is_drawn, is_cut)
        if changed is not None:
            self._spread_change(changed, place)
        return result

    def bind(
        self, theirs: Any, ours: Tensor, varies: bool, is_random: bool = False, is_cut: bool = False
    ) -> None:
        """Make a Twin. `is_cut` counts where gradients are off, as under `torch.no_grad`."""
        known = self.twins.get(id(theirs))
        if known is None or known.ours is not ours or known.version is not None:
            born = len(self.transcript.calls)
            is_cut = is_cut and not torch.is_grad_enabled() and theirs.is_floating_point()
            self.twins.add(Twin(theirs, ours, version_of(theirs), varies, is_random, born, is_cut))

    def _operands(self, tensors: list[Any], place: Place) -> dict[int, Tensor]:
        with self.transcript.listening(place):
            return {id(tensor): self.ours(tensor) for tensor in tensors}

    def ours(self, tensor: Any) -> Tensor:
        """Our tensor for the values that one of PyTorch's has now."""
        self.twins.recognise(tensor)
        twin = self.twins.get(id(tensor))
        if tensor in self._tree.holders:
            raise NeedsOpening(self._tree.holders[tensor])
        if twin is None and tensor.grad_fn is not None and id(tensor) not in self._folded:
            cause = UnsupportedError("Compiled code made it from the weights, unseen.")
            return self._unknown("tensor", [], [tensor], here(), cause)[0]
        if twin is None:
            try:
                return self.transcript.constant(tensor, self.names.get(id(tensor)))
            except _UNTRANSLATED as error:
                return self._unknown("tensor", [], [tensor], here(), error)[0]
        if twin.version not in (None, version_of(tensor)):
            if id(tensor) not in self._parts:
                cause = UnsupportedError("Its values were changed through another view of them.")
                return self._unknown("view", [twin.ours], [tensor], here(), cause)[0]
            _, whole, index = self._parts[id(tensor)]
            part = calls.READERS["getitem"](self.ours(whole), map_items(self._convert, index))
            self.bind(tensor, part, varies=True, is_cut=True)
            return self.ours(tensor)
        if isinstance(tensor.grad_fn, torch.autograd.function.BackwardCFunction):
            name = type(tensor.grad_fn).__name__.removesuffix("Backward")
            self.remark(f"{name} has its own backward. The design takes its forward's gradient.")
        # An autograd.Function's forward also runs without gradients, but its result gets a grad_fn.
        is_cut = twin.is_cut and tensor.grad_fn is None and tensor not in self._tree.parameters
        return ops.stop_gradient(twin.ours) if is_cut and torch.is_grad_enabled() else twin.ours

    def _convert(self, item: Any) -> Any:
        if isinstance(item, torch.Tensor):
            return self.ours(item)
        if isinstance(item, torch.dtype):
            return dtype_name(item)
        return item.dim if isinstance(item, Size) else item

    def _converter(self, operands: Mapping[int, Tensor]) -> Callable[[Any], Any]:
        return partial(
            map_items,
            lambda item: operands[id(item)] if id(item) in operands else self._convert(item),
        )

    def _agreeing(self, result: Any, outputs: list[Any]) -> list[Tensor]:
        """Our results, in the dtypes of PyTorch's, whose shapes they must have."""
        agreeing = []
        for ours, theirs in zip(leaves(result), outputs, strict=True):
            if substitute(ours.shape, self.sizes.values) != tuple(theirs.shape):
                raise ShapeError(f"Our own would give {ours.shape}, and not {tuple(theirs.shape)}.")
            dtype = dtype_name(theirs.dtype)
            agreeing.append(ours if ours.dtype == dtype else ops.cast(ours, dtype))
        return agreeing

    def _fix_sizes_if_that_helps(
        self,
        translation: Translation,
        operands: Mapping[int, Tensor],
        items: list[Any],
        outputs: list[Any],
    ) -> None:
        given = tuple(item.dim for item in items if isinstance(item, Size))
        symbols = symbols_in((given, *(tensor.shape for tensor in operands.values())))
        for names in [*({name} for name in sorted(symbols, reverse=True)), symbols]:
            values = {name: self.sizes.values[name] for name in names}

            def fixed(item: Any, values: Mapping[str, int] = values) -> Any:
                if isinstance(item, Tensor) and symbols_in(item.shape):
                    shape = substitute(item.shape, values)
                    return Tensor.wrap(Value(TensorDesc(shape, item.value.dtype)))
                return substitute(item, values) if isinstance(item, Symbolic) else item

            convert = self._converter(operands)
            with suppress(*_UNTRANSLATED), self.transcript.listening(Place()):
                self._agreeing(translation(lambda v: map_items(fixed, convert(v))), outputs)  # noqa: B023
                self.sizes.fix(names)
                return

    def _unknown(
        self, name: str, given: list[Tensor], outputs: list[Any], place: Place, error: Exception
    ) -> list[Tensor]:
        """Its results are taken to have the sizes of its first input wherever they look so."""
        shape = given[0].shape if given else ()
        results = []
        for output in outputs:
            sizes = [
                shape[axis] if substitute(shape[axis:][:1], self.sizes.values) == (size,) else size
                for axis, size in enumerate(output.shape)
            ]
            is_usual = not output.is_complex() and output.dtype is not torch.bfloat16
            dtype = dtype_name(output.dtype) if is_usual else "float32"
            results.append(Tensor.wrap(Value(TensorDesc(sizes, dtype))))
        if name in calls.READERS and not all(t.is_complex() for t in outputs):
            cause = str(error.args[0]) if isinstance(error, CellcraftError) else ""
            problem = f"Cellcraft cannot translate it with these arguments. {cause[:1].upper()}"
            problem = f"{problem}{cause[1:]}".strip()
        else:
            problem = "Cellcraft has no translation for it."
        target = Unknown(f"torch.{name}", f"is used by {self.where(place)}. {problem}")
        self.transcript.add(target, {"tensors": tuple(given)}, results)
        return results

    def _spread_change(self, changed: Any, place: Place) -> None:
        """A change in place is also one of the tensor that the changed one is a part of."""
        base = changed._base  # noqa: SLF001  (None for a copy, as an index of arrays gives)
        first = self.twins.original(changed)
        if base is None and first and first.theirs is not changed and not changed.requires_grad:
            with self.transcript.listening(place):
                new = set_data(first.ours, self.twins[id(changed)].ours)
            self.bind(first.theirs, new, varies=True)
            changed = first.theirs
        name = self.names.get(id(changed))
        if changed in self._tree.parameters and name != BATCH_COUNT:
            self.remark(f"{self.where(place)} changes {name} as it runs, and the design does not.")
        if base is not None and id(changed) in self._parts:
            _, whole, index = self._parts[id(changed)]
            twin = self.twins.get(id(whole))
            with suppress(*_UNTRANSLATED), self.transcript.listening(place):
                old = twin.ours if twin else self.ours(whole)
                new = set_item(old, map_items(self._convert, index), self.twins[id(changed)].ours)
                self.bind(whole, new, varies=True, is_cut=True)
                self._spread_change(whole, place)
        if base is not None and id(base) not in self.twins:
            self.twins[id(base)] = Twin(base, self.twins[id(changed)].ours, -1, True)
