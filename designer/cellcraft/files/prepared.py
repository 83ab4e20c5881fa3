"""An ONNX export that prepares its own inputs: what goes beside it, its check, and its report."""

import runpy
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator

from cellcraft.codegen.tokenizer_module import tokenizer_files
from cellcraft.design.editor import DesignEditor
from cellcraft.files import reference_run, verifying
from cellcraft.files.reference_run import BATCH_SIZES, Pinned, Trial
from cellcraft.files.side_files import Files
from cellcraft.files.verifying import Runner, Verdict
from cellcraft.formats.onnx.preparing.forms import Feeds
from cellcraft.formats.onnx.preparing.preparation import Preparation
from cellcraft.formats.onnx.preparing.wrapping import nodes_between
from cellcraft_kernel.data.preprocessing import make_batch
from cellcraft_kernel.data.tokenizers import Tokenize
from cellcraft_kernel.errors import CellcraftError, FileError, InvalidValueError
from cellcraft_kernel.graph import Array, TensorDesc
from cellcraft_kernel.runtime.ports import check_inputs

TOKENIZER = "_tokenizer"
"""What follows a model's stem in the names of its tokenizer's files."""
EXAMPLE_TOKENS = 8


class Prepared:
    def __init__(self, design: DesignEditor) -> None:
        """`design` is the one that is written."""
        self._inputs, self._encoding = design.inputs, design.encoding
        self.preparation = Preparation(design.encoding, design.inputs, design.outputs)
        self._tokenizer = design.encoding.tokenizer if design.inputs else None

    def side_files(self, name: str) -> Files:
        if not self._tokenizer:
            return {}
        files = tokenizer_files(self._encoding, *next(iter(self._inputs.items())))
        return {f"{Path(name).stem}{TOKENIZER}{end}": [content] for end, content in files.items()}

    def advice(self, beside: Sequence[str]) -> list[str]:
        raw, answer = self.preparation.raw, self.preparation.answer
        parts = [f"It takes {textwrap.shorten(raw.words, 300, placeholder=' …')}."] if raw else []
        if self._tokenizer:
            module = next(name for name in beside if name.endswith(".py"))
            needs = "NumPy and tokenizers" if isinstance(self._tokenizer, Tokenize) else "NumPy"
            parts.append(
                f"ONNX cannot hold a tokenizer: encode(texts) in {module} makes its input, and "
                f"needs only {needs}."
            )
        if answer:
            parts.append(
                f"It gives {' and '.join(self.preparation.after.declared)}: {answer.words}."
            )
        return parts or ["The design has no scaling or classes, so there was nothing to prepare."]

    def check(
        self, live: DesignEditor, given: Any, pinned: Pinned, rounds: bool
    ) -> Callable[[Path], Verdict]:
        """Run the live design from raw input now, and give what sets a file beside that."""
        try:
            live.require_runnable()
            cases = [self._case(live, feeds, pinned, rounds) for feeds in self._feeds(given)]
        except CellcraftError as error:
            if given is not None:
                raise
            verdict = Verdict(unchecked_because=f"made-up inputs do not suit it. {error}")
            return lambda _: verdict

        def check_file(path: Path) -> Verdict:
            self._check_tokenizer(path)
            loaders = {"Cellcraft": self._in_parts, "onnxruntime": self._in_onnxruntime}
            return verifying.check_outputs(path, None, cases, loaders)

        return check_file

    def _feeds(self, given: Any) -> Iterator[Feeds]:
        """Inputs for the file: the user's, or made-up ones for each size of batch."""
        raw, declared = self.preparation.raw, self.preparation.before.declared
        others = dict(list(self._inputs.items())[bool(raw) :])
        if given is not None:
            codes = {name: each.type.tensor_type.elem_type for name, each in declared.items()}
            dtypes = {name: helper.tensor_dtype_to_np_dtype(code) for name, code in codes.items()}
            yield _as_arrays(given, dtypes | {name: desc.dtype for name, desc in others.items()})
            return
        random, size = np.random.default_rng(0), next(iter(self._inputs.values())).shape[0]
        for batch in [size] if isinstance(size, int) else BATCH_SIZES:
            feeds = dict(raw.example(random, batch)) if raw else {}
            yield feeds | {name: _made_up(random, desc, batch) for name, desc in others.items()}

    def _case(self, live: DesignEditor, feeds: Feeds, pinned: Pinned, rounds: bool) -> Trial:
        """A run of the design, with the file's inputs and outputs in the place of its own."""
        inputs = {name: feeds.get(name) for name in self._inputs}
        if raw := self.preparation.raw:
            name, desc = next(iter(self._inputs.items()))
            batch = make_batch(raw.samples(feeds), self._encoding.steps, name).astype(desc.dtype)
            inputs[name] = batch[..., 0] if batch.shape[desc.rank :] == (1,) else batch
        arrays = {name: np.asarray(array) for name, array in inputs.items()}
        check_inputs(self._inputs, [TensorDesc(a.shape, a.dtype) for a in arrays.values()])
        trial = reference_run.run(live, arrays, pinned)
        outputs = trial.outputs
        if answer := self.preparation.answer:
            (_, first), *rest = outputs.items()
            numbers = answer.as_numbers(*answer.expected(first))
            outputs = dict([*zip(self.preparation.after.declared, numbers, strict=True), *rest])
        rounds = trial.rounds or rounds
        return replace(trial, inputs=dict(feeds), outputs=outputs, rounds=rounds, graph=None)

    def _as_numbers(self, results: Sequence[Any]) -> list[Array]:
        answer, count = self.preparation.answer, len(self.preparation.after.declared)
        return [*(answer.as_numbers(*results[:count]) if answer else ()), *results[count:]]

    def _in_onnxruntime(self, path: Path, key: bytes | None) -> Runner | None:
        runner = verifying.in_onnxruntime(path, key)
        return runner and Runner(lambda t: self._as_numbers(runner.outputs(t)), runner.everything)

    def _in_parts(self, path: Path, key: bytes | None) -> Runner:
        """The network in Cellcraft, which has no strings, and its ends in onnx's reference."""
        network, model = verifying.as_design(path, key), onnx.load(path, load_external_data=False)
        raw, answer, inner = self.preparation.raw, self.preparation.answer, self.preparation.inner

        def inward(trial: Trial) -> Trial:
            inputs = {name: trial.inputs.get(name) for name in self._inputs}
            if raw:
                first = next(iter(inputs))
                (inputs[first],) = _run_part(model, trial.inputs, [inner[first]])
            return replace(trial, inputs=inputs)  # type: ignore[arg-type]

        def outputs(trial: Trial) -> Sequence[Any]:
            first, *rest = network.outputs(inward(trial))
            if not answer:
                return [first, *rest]
            given, names = {list(inner.values())[-1]: first}, list(self.preparation.after.declared)
            return self._as_numbers([*_run_part(model, given, names), *rest])

        return Runner(outputs, lambda trial: network.everything(inward(trial)))

    def _check_tokenizer(self, path: Path) -> None:
        tokenizer = self._tokenizer
        if not tokenizer:
            return
        ids = np.random.default_rng(0).integers(tokenizer.size, size=EXAMPLE_TOKENS)
        if not tokenizer.encode(text := tokenizer.decode(ids)):
            return
        module = runpy.run_path(str(path.with_name(f"{path.stem}{TOKENIZER}.py")))
        goes_on = self._encoding.task == "next_token"
        wanted = tokenizer.prompts([text]) if goes_on else tokenizer.each([text])
        (found,) = module["encode"]([text]).values()
        if not np.array_equal(found, wanted):
            raise FileError(f"{path.name} was not written: its tokenizer is not the design's.")


def _made_up(random: np.random.Generator, desc: TensorDesc, batch: int) -> Array:
    shape = [
        size if isinstance(size, int) else EXAMPLE_TOKENS if axis else batch
        for axis, size in enumerate(desc.shape)
    ]
    drawn = (
        random.standard_normal(shape) if desc.dtype.kind == "f" else random.integers(2, size=shape)
    )
    return np.asarray(drawn, desc.dtype)


def _as_arrays(given: Any, dtypes: Mapping[str, Any]) -> dict[str, Array]:
    wanted = f"inputs must be a dict of an array for each of the file's inputs, {list(dtypes)}"
    if not isinstance(given, Mapping) or given.keys() != dtypes.keys():
        raise InvalidValueError(f"{wanted}.")
    try:
        return {name: np.asarray(given[name], dtype) for name, dtype in dtypes.items()}
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidValueError(f"{wanted}: {error}.") from error


def _run_part(model: onnx.ModelProto, given: Feeds, outputs: list[str]) -> list[Array]:
    nodes = nodes_between(model.graph, given, outputs) or []
    read = {name for node in nodes for name in node.input}
    ends = [list(map(helper.make_empty_tensor_value_info, names)) for names in (given, outputs)]
    held = [tensor for tensor in model.graph.initializer if tensor.name in read]
    graph = helper.make_graph(nodes, "part", ends[0], ends[1], held)
    part = helper.make_model(graph, opset_imports=model.opset_import)
    with np.errstate(all="ignore"):
        return list(ReferenceEvaluator(part).run(None, dict(given)))  # type: ignore[arg-type]
