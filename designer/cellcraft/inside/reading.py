"""How a network reads a text: its tokens, what each head attends to, and what each layer thinks."""

import html
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cellcraft.inside import anatomy
from cellcraft.inside.passes import GraphPass, as_model, run_pass
from cellcraft.inside.results import padded, probabilities
from cellcraft.inside.tables import Table
from cellcraft.model import Model
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.tokenizers import Tokenizer, checked_text
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array, Builder, Value, constant
from cellcraft_kernel.numerals import decimal, percent

Guess = tuple[str, float]
"""A token or a class, and its chance."""


def tokenizer_of(model: Model) -> Tokenizer:
    if (tokenizer := model.session.inputs.encoding.tokenizer) is None:
        raise InvalidValueError(
            "This network has no tokenizer. Train it on text first, or open a pretrained model."
        )
    return tokenizer


def text_batch(model: Model, text: str, most: int | None = None) -> tuple[Array, int, int]:
    """A batch of one text, how many of its ids are the text's, and how many were left out.

    Of a text that is too long, a network that continues it gets the end, and others the start.
    """
    tokenizer = tokenizer_of(model)
    first = next(iter((model.session.inputs.declared() or {}).values()), None)
    fixed = first.shape[-1] if first and isinstance(first.shape[-1], int) else None
    room = min(size for size in (fixed, most, tokenizer.longest) if size)
    if not (whole := tokenizer.encode(checked_text(text))):
        raise InvalidValueError("The text has no tokens. Type something.")
    if model.session.inputs.encoding.task == "next_token":
        ids = whole[-room:]
    else:
        ids = tokenizer.cut([text])[0][:room]
    row = [*ids, *[tokenizer.padding or 0] * ((fixed or 0) - len(ids))]
    return np.array([row], np.int32), len(ids), len(whole) - len(ids)


def read(network: Any, text: str, most: int | None = None) -> "Reading":
    """Run a text through a network that has a tokenizer, and keep what happens at each token.

    At most `most` tokens are read, and never more than the network takes.
    """
    model = as_model(network)
    limit = None if most is None else check_count("most", most)
    ids, count, left_out = text_batch(model, text, limit)
    seen = run_pass(model, padded(model, [ids]), training=False, has_labels=False)
    tokens = tokenizer_of(model).pieces(ids[0, :count])
    return Reading(tokens, ids[0, :count], left_out, model.session.inputs.encoding, seen)


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    """One text in one network. A `position` counts its tokens, and -1 is the last.

    In a notebook it shows as the text, coloured by each token's loss, and what might come next.
    """

    tokens: list[str]
    ids: Array
    left_out: int
    """How many of the text's tokens did not fit."""
    _encoding: Encoding
    _seen: GraphPass

    @property
    def _width(self) -> int:
        """The number of positions, padding included."""
        return int(self._seen.inputs[0].shape[1])

    @cached_property
    def _output(self) -> Value:
        outputs = self._seen.graph.outputs
        return outputs[min(outputs, key=lambda name: name == "loss")]

    @cached_property
    def predicts(self) -> str:
        """What its scores are for: "next token", "token" (the one at each position), "class" (of
        the text), "tag" (a class for each token), or "" for a network that gives no scores."""
        shape, encoding = self._output.sizes, self._encoding
        assert encoding.tokenizer is not None
        is_per_token = len(shape) == 3 and shape[1] == self._width
        if is_per_token and encoding.task == "next_token":
            return "next token"
        if shape[-1] == len(encoding.classes) and (is_per_token or len(shape) == 2):
            return "tag" if is_per_token else "class"
        if is_per_token and shape[-1] >= encoding.tokenizer.size:
            sees_ahead = any(np.triu(heads, 1).any() for heads in self.attention)
            return "token" if sees_ahead else "next token"
        return ""

    def _place(self, position: int) -> int:
        count = len(self.tokens)
        return check_count("position", position, -count, count - 1) % count

    def _chances_at(self, output: Array, place: int) -> Array:
        if not self.predicts:
            raise InvalidValueError("This network gives vectors, and no scores to choose from.")
        scores = output[0] if self.predicts == "class" else output[0, place]
        return probabilities(scores.astype(np.float64))

    def names(self, indices: Array) -> list[str]:
        """The tokens or classes that these scores are for."""
        encoding = self._encoding
        if encoding.tokenizer and self.predicts.endswith("token"):
            return encoding.tokenizer.pieces(indices)
        return [encoding.classes[index] for index in indices]

    def _best(self, chances: Array, count: int) -> list[Guess]:
        best = np.argsort(-chances, kind="stable")[: check_count("count", count)]
        return list(zip(self.names(best), chances[best].tolist(), strict=True))

    def probabilities(self, position: int = -1) -> Array:
        """The chance of every token to follow that position, or of every class."""
        return self._chances_at(self._seen.array_of(self._output), self._place(position))

    def chances(self, position: int = -1, count: int = 10) -> list[Guess]:
        """The likeliest tokens to follow that position, or the likeliest classes."""
        return self._best(self.probabilities(position), count)

    @cached_property
    def losses(self) -> Array:
        """For each token, −log of the chance that it was given. The first has none: it is NaN."""
        if self.predicts != "next token":
            raise InvalidValueError("Only a network that predicts the next token has these.")
        given = [self.probabilities(place)[id] for place, id in enumerate(self.ids[1:])]
        return np.asarray(-np.log(np.array([np.nan, *given]).clip(1e-300)))

    # Attention

    @cached_property
    def _sites(self) -> list[anatomy.Site]:
        sites = anatomy.attentions(self._seen.graph)
        return [site for site in sites if site.node.output.shape[-2:] == (self._width,) * 2]

    @cached_property
    def attention(self) -> list[Array]:
        """For each layer, heads × tokens × tokens: a row tells where that token looks."""
        count, side = len(self.tokens), self._width
        arrays = [self._seen.array_of(site.node.output) for site in self._sites]
        return [array.reshape(-1, side, side)[:, :count, :count] for array in arrays]

    def head(self, layer: int, head: int) -> tuple[str, int]:
        """The node and the number under which `mute` knows a head."""
        site = self._sites[check_count("layer", layer, 0, len(self._sites) - 1)]
        check_count("head", head, 0, len(self.attention[layer]) - 1)
        address, sites = anatomy.address_of(site.node), anatomy.attentions(self._seen.graph)
        earlier = [s for s in sites[: sites.index(site)] if anatomy.address_of(s.node) == address]
        return address, head + sum(int(each.heads(1)) for each in earlier)

    # Layers

    @cached_property
    def _stream(self) -> list[Value]:
        """What enters each attention's block and leaves the last, or else what each node gives."""
        graph = self._seen.graph
        producers = graph.producers()
        order = {node: index for index, node in enumerate(graph.nodes)}
        narrow = anatomy.narrows(graph, self._output)
        narrow = [value for value in narrow if value.shape[:-1] == (1, self._width)]
        narrow = [value for value in narrow if value.shape == narrow[0].shape]
        flowing = graph.descendants(narrow[:1])
        skips = [
            index
            for index, node in enumerate(map(producers.__getitem__, narrow))
            if node.operator.name == "Add" and flowing.issuperset(node.inputs)
        ]
        narrow = narrow[: skips[-1] + 1] if skips else narrow
        if not self._sites:
            return list({producers[value].origin: value for value in narrow}.values())
        starts = [
            [value for value in narrow if order[producers[value]] < order[site.node]][-1:]
            for site in self._sites
        ]
        return list(dict.fromkeys(value for last in (*starts, narrow[-1:]) for value in last))

    @property
    def states(self) -> list[Array]:
        """Each token's vector before the first layer and after each, as tokens × features."""
        return [self._seen.array_of(value)[0, : len(self.tokens)] for value in self._stream]

    @property
    def state_nodes(self) -> list[str]:
        """The address of the node that gives each of `states`."""
        producers = self._seen.graph.producers()
        return [anatomy.address_of(producers[value]) for value in self._stream]

    def by_layer(self, position: int = -1, count: int = 3) -> list[list[Guess]]:
        """`chances` for each of `states`, if the layers after it were left out: the logit lens."""
        place, width = self._place(position), self._width
        states = [self._seen.array_of(value) for value in self._stream]
        if self.predicts == "class" or not states:
            found = [self._chances_at(self._finish(state), place) for state in states]
        else:
            # The head treats all positions alike, so one run of it serves as many layers.
            found, vectors = [], np.stack([state[0, place] for state in states])
            for start in range(0, len(vectors), width):
                some = vectors[start : start + width]
                output = self._finish(np.resize(some, states[0].shape))
                found += [self._chances_at(output, slot) for slot in range(len(some))]
        return [self._best(chances, count) for chances in found]

    def _finish(self, state: Array) -> Array:
        """The output, if the last layer had given this."""
        seen, fresh = self._seen, {self._stream[-1]: constant(state)}
        with Builder(execute=True):
            for node in seen.graph.nodes:
                if not fresh.keys().isdisjoint(node.inputs):
                    inputs = [fresh.get(v) or seen.values.get(v, v) for v in node.inputs]
                    fresh.update(zip(node.outputs, node.operator.all_outputs(*inputs), strict=True))
        return fresh[self._output].array

    def _repr_html_(self) -> str:
        losses = self.losses if self.predicts == "next token" else np.zeros(len(self.tokens))
        text = "".join(
            f'<span title="{"" if np.isnan(loss) else decimal(loss)}" style="margin-right:1px;'
            f'background:rgba(232,113,10,{share:.2f})">{html.escape(token)}</span>'
            for token, loss, share in zip(self.tokens, losses, surprise(losses) * 0.7, strict=True)
        )
        rows = (
            [(repr(name), percent(chance)) for name, chance in self.chances()]
            if self.predicts
            else []
        )
        table = Table((self.predicts, "chance"), rows)._repr_html_() if rows else ""
        return f'<pre style="white-space:pre-wrap">{text}</pre>{table}'

    def __repr__(self) -> str:
        return (
            f"<Reading of {len(self.tokens):,} tokens, in {len(self.attention)} attention layers>"
        )


def surprise(losses: Array) -> Array:
    """Losses from 0 to 1, for colours. 1 is a chance of one in 20,000 or less."""
    return np.asarray(np.nan_to_num(losses / 10).clip(0, 1) ** 0.8)
