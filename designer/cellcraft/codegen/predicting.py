"""An exported module's `prepare`, `predict` and `generate`, which all targets share."""

import dataclasses
import json
from typing import Any

from cellcraft.codegen.syntax import Bracketed, Expr, Page, as_lists, call, literal, text_of
from cellcraft.design.editor import DesignEditor
from cellcraft.nn.networks import CellNetwork
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.generation.decoder import LONGEST, Decoder, scores_name
from cellcraft_kernel.generation.rereading import Rereading
from cellcraft_kernel.runtime.context import Context

LONGEST_LITERAL = 5000
"""A step's field of more characters, such as a vocabulary, goes into a file beside the code."""

_CHOOSE = '''\
def choose(scores, temperature, top_k, random):
    """Draws a token from softmax(scores / temperature), among the top_k best."""
    if temperature == 0:
        return int(scores.argmax())
    tokens = np.sort(np.argsort(scores)[-(top_k or len(scores)) :])
    totals = np.exp((scores[tokens] - scores.max()).astype(float) / temperature).cumsum()
    return int(tokens[totals.searchsorted(random.random() * totals[-1], "right")])'''
_GENERATE = "def generate(net, prompt, tokens=100, temperature=1.0, top_k=None, seed=None):"


def has_predict(design: DesignEditor) -> bool:
    """Whether it has an Encoding, of steps that are Cellcraft's, whose source code can take."""
    encoding = design.meaning.for_outputs(design.outputs.values()).encoding
    modules = (type(step).__module__ for step in encoding.steps)
    are_ours = all(module.startswith("cellcraft_kernel.data.") for module in modules)
    return any(encoding) and are_ours and bool(design.inputs)


class Predicting:
    """Writes the functions that take raw inputs. They call `run`, which the target defines."""

    def __init__(self, design: DesignEditor, stem: str) -> None:
        self.has_answers = has_predict(design)
        meaning = design.meaning.for_outputs(design.outputs.values())
        self.encoding = meaning.encoding if self.has_answers else Encoding()
        self.inputs = list(design.inputs.values())
        names = list(design.outputs)
        self.output_index = names.index(scores_name(names)) if names[1:] else None
        self.output = design.outputs[scores_name(names)] if names else None
        self.decoder = self._decoder(design)
        self.fields_name = f"{stem}.preparation.json"
        self.long_fields: dict[str, Any] = {}
        self.classes_used: list[type] = []

    def _decoder(self, design: DesignEditor) -> Decoder | None:
        """The network as a decoder, if it was trained as one or scores its own vocabulary."""
        encoding, output = self.encoding, self.output
        if len(self.inputs) != 1 or output is None or output.rank != 3 or encoding.classes:
            return None
        tables = (i.resolved or {} for i in design.nodes if i.type == "Embedding")
        is_alike = any(table.get("vocab_size") == output.shape[2] for table in tables)
        if not (encoding.task == "next_token" or (is_alike and not encoding.task)):
            return None
        longest = encoding.tokenizer.longest if encoding.tokenizer else None
        try:
            return Decoder(CellNetwork(design.cell), design.inputs, longest)
        except UnsupportedError:
            return None

    def sections(self) -> list[str]:
        sections = [*self._meaning(), self._prepare(), self._predict()] if self.has_answers else []
        return [*sections, _CHOOSE, self._generate(self.decoder)] if self.decoder else sections

    def fields_file(self) -> bytes:
        return json.dumps(self.long_fields).encode()

    def _made(self, step: Transform) -> Expr:
        self.classes_used.append(type(step))
        arguments: dict[str, Expr] = {}
        for field in dataclasses.fields(step):
            value = getattr(step, field.name)
            if len(repr(value)) > LONGEST_LITERAL:
                self.long_fields[key := f"{len(self.classes_used)}.{field.name}"] = value
                arguments[field.name] = "stored[", literal(key), "]"
            elif value != field.default:
                arguments[field.name] = literal(as_lists(value))
        return call(type(step).__name__, **arguments)

    def _meaning(self) -> list[str]:
        encoding, page = self.encoding, Page()
        if encoding.classes:
            page.write(("CLASSES = ", literal(list(encoding.classes))))
        if encoding.steps:
            steps = Bracketed("[", tuple(map(self._made, encoding.steps)), "]")
            self._write_cached(
                page, "preparation", "What was done to each sample, in order.", steps
            )
        if encoding.label_scale:
            scale = self._made(encoding.label_scale)
            self._write_cached(page, "label_scale", "What was done to the labels.", scale)
        return ["\n".join(page.lines)] if page.lines else []

    def _write_cached(self, page: Page, name: str, description: str, value: Expr) -> None:
        page.lines += ["", ""] * bool(page.lines)
        page.write_text(f'@cache\ndef {name}():\n    """{description}"""')
        if "stored[" in text_of(value) and self.long_fields:
            file = text_of(literal(self.fields_name))
            page.write(f'path = Path(globals().get("__file__", "")).parent / {file}', 1)
            page.write("stored = json.loads(path.read_bytes())", 1)
        page.write(("return ", value), 1)

    def _prepare(self) -> str:
        steps = "    for step in preparation():\n        samples = step.each(samples)\n"
        return f'''\
def prepare(samples):
    """The network's input for {_RAW[self.encoding.modality]}."""
{steps * bool(self.encoding.steps)}    return np.asarray(samples, "{self.inputs[0].dtype.name}")'''

    def _predict(self) -> str:
        encoding, output = self.encoding, self.output
        rank = output.rank if output else 0
        if encoding.task == "next_token" and encoding.tokenizer and self.decoder:
            return self._predict_next_tokens(encoding.tokenizer.size)
        gives, answers = "the network's output", "outputs"
        if encoding.task == "segment" and rank > 2:
            gives, answers = "each pixel's index into CLASSES", "outputs.argmax(1)"
        elif encoding.task == "next_token" and encoding.tokenizer and rank == 3:
            best = f"outputs[:, -1, :{encoding.tokenizer.size}].argmax(1)"
            gives, answers = "the likeliest next token", f"{self.tokenizer}.pieces({best})"
        elif encoding.classes and output and output.shape[1:] == (len(encoding.classes),):
            gives, answers = "its class", "[CLASSES[index] for index in outputs.argmax(1)]"
        elif encoding.label_scale:
            gives, answers = "numbers in the labels' own units", "label_scale().backward(outputs)"
        others = ", *other_inputs" * (len(self.inputs) > 1)
        return f'''\
def predict(net, samples{others}):
    """For each raw sample, as `prepare` takes them, {gives}."""
    outputs = run(net, prepare(samples){others})
    return {answers}'''

    def _predict_next_tokens(self, known: int) -> str:
        """`predict` for prompts. A batch would keep a long one's start, and pad a short one."""
        return f'''\
def predict(net, samples):
    """For each text, the likeliest token to follow its end."""
    tokenizer, best = {self.tokenizer}, []
    for ids in tokenizer.prompts(samples):
        outputs = run(net, ids[None].astype("{self.inputs[0].dtype.name}"))
        best.append(outputs[0, -1, :{known}].argmax())
    return tokenizer.pieces(best)'''

    @property
    def tokenizer(self) -> str:
        """The expression for the tokenizer."""
        return f"preparation()[{self.encoding.steps.index(self.encoding.tokenizer)}]"

    def _generate(self, decoder: Decoder) -> str:
        tokenizer, context = self.encoding.tokenizer, decoder.context
        lines = [_GENERATE]
        if tokenizer:
            lines += [
                '    """The prompt and its continuation. Temperature 0 takes the likeliest."""',
                f"    tokenizer = {self.tokenizer}",
                f"    start = tokenizer.encode(prompt) or {tokenizer.empty_prompt()}",
                "    ids, random = list(start), np.random.default_rng(seed)",
            ]
        else:
            lines += [
                '    """A list of token ids, continued. Temperature 0 takes the likeliest."""',
                "    ids, random = list(prompt), np.random.default_rng(seed)",
            ]
        recent = f"ids[-{context}:]" if context < LONGEST else "ids"
        known = f", :{tokenizer.size}" if tokenizer else ""
        rows = f"[{recent}]" + f" * {decoder.batch}" * (decoder.batch > 1)
        lines.append("    for _ in range(tokens):")
        if decoder.is_fixed:  # What follows a text is no matter to a network that looks back.
            lines += [
                f'        rows = np.array({rows}, "{decoder.dtype.name}")',
                f"        padded = np.pad(rows, [(0, 0), (0, {context} - rows.shape[1])])",
                f"        scores = run(net, padded)[0, rows.shape[1] - 1{known}]",
            ]
        else:
            inputs = f'np.array({rows}, "{decoder.dtype.name}")'
            lines.append(f"        scores = run(net, {inputs})[0, -1{known}]")
        lines += ["        scores = np.log(scores)"] * Rereading(decoder, Context()).gives_chances
        lines.append("        token = choose(scores, temperature, top_k, random)")
        if tokenizer and tokenizer.end is not None:
            lines += [f"        if token == {tokenizer.end}:", "            break"]
        lines.append("        ids.append(token)")
        text = "prompt + tokenizer.decode(ids)[len(tokenizer.decode(start)) :]"
        return "\n".join([*lines, f"    return {text if tokenizer else 'ids'}"])


_RAW = {
    "table": "a DataFrame, or a list of rows as dicts or lists",
    "picture": "a list of pictures: paths, bytes, Pillow images or arrays",
    "mask": "a list of pictures: paths, bytes, Pillow images or arrays",
    "text": "a list of texts",
    "series": "a history of rows, oldest first, or a list of histories",
    "array": "an array of samples",
}
