"""`cellcraft.Design`: the editable document, with its files, pictures and exports."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cellcraft import pytorch
from cellcraft.design.analysis.listing import Listing
from cellcraft.design.analysis.problems import Problem
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft.design.storage import DesignFile
from cellcraft.design.tracing.from_cell import trace
from cellcraft.nn.cell import Cell
from cellcraft.render.summary import Summary, summarise
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.files import write_atomically
from cellcraft_kernel.graph import Array, TensorDesc

if TYPE_CHECKING:
    from cellcraft.files.exporting import ExportReport
    from cellcraft.model import Model

PathLike = str | os.PathLike[str]

MAX_NODES_SHOWN = 400
"""A notebook shows a larger design with its blocks closed, and a still larger one as text."""


class Design(DesignEditor):
    """A network that can be drawn, edited, run, saved and exported.

    It may be unfinished or wrong and still open, draw and save: see `problems`.
    """

    _runner: tuple[Cell, Model] | None = None

    @classmethod
    def from_cell(cls, net: Cell, *inputs: Any) -> Self:
        """The design of a hand-written Cell, on its Parameters.

        `inputs` are the arguments of a call, as example arrays or TensorDescs. Without them, the
        design has what can be found without shapes, and a problem that asks for them.
        """
        return cls.from_state(trace(net, inputs))

    @classmethod
    def from_torch(cls, module: Any, /, *examples: Any, **named_examples: Any) -> Self:
        """The design of a PyTorch module, on copies of its weights.

        The examples are the arguments of one call. Their batch size and length become symbols.
        """
        pytorch.require("torch")
        from cellcraft.pytorch.importing import from_torch

        return cls.from_state(from_torch(module, examples, named_examples))

    @classmethod
    def from_pretrained(cls, name_or_folder: PathLike) -> Self:
        """A `transformers` model, by its name on the Hugging Face hub or from a folder.

        Its tokenizer or picture scaling and its class names become the design's Encoding. No code
        from the model's repository is run.
        """
        pytorch.require("torch", "transformers")
        from cellcraft.pytorch.pretrained import from_pretrained

        return cls.from_state(from_pretrained(name_or_folder))

    @classmethod
    def open(
        cls,
        source: PathLike | bytes,
        weights: PathLike | bytes | None = None,
        inputs: Mapping[str, Sequence[int | str]] | None = None,
        outputs: Sequence[str] | None = None,
        key: bytes | None = None,
    ) -> Self:
        """Open a design file or a model file, from its path or its bytes.

        `weights` names another weights file. `inputs` gives shapes for nodes that become the
        inputs, and `outputs` names those that become the outputs; what is not between them goes.
        `key` opens an encrypted model.
        """
        from cellcraft.files.opening import open_design

        return open_design(cls, source, weights, inputs, outputs, key)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the structure as JSON, and the weights beside it.

        If the design was opened from or saved to this file, and somebody else has changed it since,
        it is only replaced with `overwrite`.
        """
        file = DesignFile(path)
        if file.path.suffix.lower() != ".json":
            raise InvalidValueError(
                f"A design is saved as NAME.design.json, not as {file.path.name}. For other "
                "formats, use export or draw."
            )
        if self.file is not None and self.file.path == file.path:
            file = self.file
        file.save(self, overwrite or file is not self.file)
        self.file = file

    def run(self, inputs: Mapping[str, Any] | Any) -> dict[str, Array]:
        """The outputs by name, in eval mode. A network of one input also takes a bare array."""
        from cellcraft.model import Model

        with self.lock:
            cell, names, outputs = self.cell, list(self.inputs), list(self.outputs)
            if self._runner is None or self._runner[0] is not cell:
                self._runner = cell, Model(cell)
                # The inputs have their declared dtypes, but any sizes that the nodes can take.
                self._runner[1].session.inputs.resized = {
                    name: TensorDesc([f"size{at}_{axis}" for axis in range(desc.rank)], desc.dtype)
                    for at, (name, desc) in enumerate(self.inputs.items())
                }
            model = self._runner[1]
        given = inputs if isinstance(inputs, Mapping) else dict.fromkeys(names[:1], inputs)
        if set(given) != set(names):
            given = {self.input_called(name): array for name, array in given.items()}
        if set(given) != set(names):
            raise InvalidValueError(
                f"{self.name} takes the inputs {names}, but got {list(given)}. Pass a dict that "
                "has an array for each."
            )
        result = model.predict(*(given[name] for name in names))
        results = result if isinstance(result, tuple | list) else (result,)
        return {name: np.asarray(item) for name, item in zip(outputs, results, strict=True)}

    def input_called(self, name: str) -> str:
        """An imported input also goes by the name of its tensor, such as "x:0"."""
        starts = self.document.root.of_type("Input")
        return next((s.name for s in starts if name in s.metadata.get("outputs", ())), name)

    def summary(self) -> Summary:
        """A table of each node's output shape, parameters and multiply-adds."""
        return summarise(self)

    def picture(self, format: str = "svg", depth: int | None = None) -> bytes:
        """The picture as "svg", "png", "pdf" or "dot". Only `depth` levels of boxes are opened."""
        from cellcraft.render.picture import picture

        return picture(self, format, depth)

    def draw(self, path: PathLike, depth: int | None = None) -> None:
        """Write the picture, in the format that the suffix names."""
        write_atomically(path, self.picture(Path(path).suffix.lower().lstrip("."), depth))

    def to_code(self, target: str = "cellcraft", training: bool = False) -> Listing:
        """Python for "cellcraft", "mindspore", "torch" or "ge", with a training script if asked."""
        from cellcraft.codegen import generate

        return generate(self, target, training).listing

    def to_torch(self) -> Any:
        """A `torch.nn.Module` in eval mode, on copies of the weights: `to_code("torch")`, run."""
        pytorch.require("torch")
        from cellcraft.pytorch.exporting import to_torch

        return to_torch(self)

    def as_operators(self) -> Self:
        """The network in eval mode as a new design of GE operators, on copies of its weights."""
        from cellcraft.convert.to_ge import as_operators

        return self.from_state(as_operators(self))

    def as_layers(self, inputs: Mapping[str, Any] | None = None) -> Self:
        """An imported graph as a new design of layers and blocks, on copies of its weights.

        An operator that matches nothing stays. The result is run beside this design on seeded
        inputs, or on `inputs`, and there is a warning if it cannot be.
        """
        from cellcraft.files.layering import as_layers

        layered = as_layers(self, inputs)
        if layered.verdict.unchecked_because:
            warnings.warn(str(layered), stacklevel=2)
        return self.from_state(layered.design.state)

    def quantize(self, samples: Any) -> Self:
        """The network in eval mode as a new design of ONNX operators, whose products are int8.

        `samples` show what range each layer meets: a Dataset; raw rows, texts or files; or a
        prepared array, with a tuple or dict of them for several inputs. Up to 512 are used. It
        warns if the outputs change much on them.
        """
        from cellcraft.files.quantizing import quantize

        return self.from_state(quantize(self, samples))

    def name_map(self, target: str) -> dict[str, str]:
        """For each weight's name in `target`'s code, its name here: `{"bn.weight": "bn.gamma"}`.

        It is the `rename` with which `load_param_into_net` takes that framework's checkpoint.
        """
        from cellcraft.codegen import generate

        return generate(self, target, training=False).name_map()

    def export(
        self,
        path: PathLike,
        target: str | None = None,
        training: bool = False,
        *,
        key: bytes | None = None,
        encryption: str = "AES-GCM",
        inputs: Mapping[str, Any] | None = None,
        external_data: bool | None = None,
        check: bool = True,
        opset: int | None = None,
        prepare: bool = False,
        precision: str = "float32",
    ) -> ExportReport:
        """Write a file of the kind that the suffix names, and report what was checked.

        `.py` is code for `target` with its weights beside it. `.onnx`, `.mindir`, `.ms` and
        `.cellcraft` are model files, which are run beside the design on seeded inputs, or on
        `inputs`, unless `check` is off. `.ckpt` and `.safetensors` hold the weights, `.html` is a
        page, and `.svg`, `.png`, `.pdf` and `.dot` are pictures.

        An ONNX model has the lowest opset that serves, or `opset`. With `prepare` it takes raw
        inputs and gives answers, and with the `precision` "float16" it is half the size.
        """
        from cellcraft.files.exporting import Options, export

        for_onnx = opset, prepare, precision
        options = Options(
            target, training, key, encryption, inputs, external_data, check, *for_onnx
        )
        return export(self, Path(path), options)

    def export_problems(self) -> dict[str, Problem | None]:
        """What stands in the way, if anything, of each code target and each kind of model file.

        The keys are the targets, such as "torch", and the suffixes, such as ".mindir".
        """
        from cellcraft.files.exporting import obstacles

        return obstacles(self)

    def _repr_mimebundle_(self, most: int = MAX_NODES_SHOWN, **_: object) -> dict[str, str]:
        """Boxes are closed, as far as it takes to show at `most` so many nodes."""
        bundle = {"text/plain": repr(self)}
        nodes = self.nodes
        for depth in (None, 2, 1, 0):
            shown = [info for info in nodes if depth is None or _level(info) <= depth]
            if len(shown) <= (MAX_NODES_SHOWN if depth == 0 else most):
                return bundle | {"image/svg+xml": self.picture("svg", depth).decode()}
        return bundle

    def __str__(self) -> str:
        return str(self.tree())

    def __repr__(self) -> str:
        return f"<Design {self.name}: {len(self.nodes):,} nodes, {len(self.problems)} problem(s)>"


def _level(info: NodeInfo) -> int:
    return _level(info.parent) + 1 if info.parent else 0
