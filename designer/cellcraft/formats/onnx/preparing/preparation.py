"""The nodes that come before and after a network in a prepared file."""

import itertools
from collections.abc import Mapping

from cellcraft.formats.onnx.preparing import pictures, tables
from cellcraft.formats.onnx.preparing.answers import answer_of
from cellcraft.formats.onnx.preparing.forms import Form, Raw, Start
from cellcraft.formats.onnx.preparing.sketch import Sketch, Term
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Origin, TensorDesc

FORMS: dict[type, Form] = {**tables.FORMS, **pictures.FORMS}
"""Each kind of step that goes into a graph. ONNX cannot divide a text, so those steps do not."""
INNER = "network/"
"""What is put before the name of the network's own input or output, once it lies inside."""


class Preparation:
    """An Encoding prepares a network's first input, and tells the meaning of its first output."""

    def __init__(
        self,
        encoding: Encoding,
        inputs: Mapping[str, TensorDesc],
        outputs: Mapping[str, TensorDesc | None],
    ) -> None:
        self.encoding = encoding
        self.before, self.after = Sketch("prepare"), Sketch("answer")
        self.inner: dict[str, str] = {}
        """The new name of each of the network's ends that now lies inside."""
        self.raw: Raw | None = None
        if encoding.steps and encoding.modality != "text" and inputs:
            self.raw = self._prepare(*next(iter(inputs.items())))
        name, desc = next(iter(outputs.items()), ("", None))
        self.answer = answer_of(encoding, desc) if desc else None
        others = {*inputs, *outputs} - {*self.inner, *[name] * bool(self.answer)}
        if both := others & self.before.declared.keys():
            raise UnsupportedError(
                f"{min(both)} is the name of a column, and of an Input or an Output. Rename that."
            )
        if self.answer and desc:
            self.inner[name] = INNER + name
            output = Term(self.after, self.inner[name], desc.dtype)
            for stem, term, shape in self.answer.results(name, output, desc):
                names = (stem + "_" * count for count in itertools.count())
                free = next(n for n in names if n not in others and n not in self.before.declared)
                self.after.declare(free, term.dtype, shape)
                self.after.hand_on(term, free)

    def _prepare(self, name: str, desc: TensorDesc) -> Raw:
        steps = self.encoding.steps
        if lacking := [type(step).__name__ for step in steps if type(step) not in FORMS]:
            raise UnsupportedError(
                f"The data was prepared by {lacking[0]}, which has no form in ONNX. Export the "
                "network alone, and prepare its inputs yourself."
            )
        raw = FORMS[type(steps[0])].raw(steps[0], Start(self.before, name, desc, self.encoding))
        batch = raw.tensors
        for step in steps:
            self.before.origin = Origin("", type(step).__name__)
            batch = FORMS[type(step)].apply(step, batch)
        self.inner[name] = INNER + name
        # Pictures have an axis of channels here, which a network of H×W samples does not take.
        sizes = [size if isinstance(size, int) else 0 for size in desc.shape[1:]]
        shaped = batch.to(desc.dtype).op("Reshape", [0, *sizes])
        self.before.hand_on(shaped, self.inner[name])
        return raw

    @property
    def names(self) -> set[str]:
        """Those of its tensors, which the network's must keep clear of."""
        names = set(self.inner.values())
        for sketch in (self.before, self.after):
            names.update(sketch.declared, sketch.constants, *(c.outputs for c in sketch.calls))
        return names
