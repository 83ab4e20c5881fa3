"""The loop that scores, chooses and appends a token, and turns the tokens into text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import as_array, check_count
from cellcraft_kernel.data.tokenizers import Vocabulary
from cellcraft_kernel.errors import (
    CellcraftError,
    InvalidTypeError,
    InvalidValueError,
    UnsupportedError,
)
from cellcraft_kernel.generation.caching import FIRST_CAPACITY, Cache, Steps
from cellcraft_kernel.generation.chat import Template, is_conversation
from cellcraft_kernel.generation.decoder import Decoder
from cellcraft_kernel.generation.rereading import Rereading
from cellcraft_kernel.generation.sampling import Sampler
from cellcraft_kernel.generation.time_axes import NoCacheError
from cellcraft_kernel.graph import Array
from cellcraft_kernel.runtime.session import Session

SEES_FUTURE = (
    "The network can see the future: its scores at one position change with the tokens after it. "
    "In training it can copy each answer from its input, so its loss falls and it still writes "
    "nonsense. Make every attention causal, and let no other layer mix in later positions."
)
TOLERANCES = {"float32": 0.01, "bfloat16": 0.1}
"""How far a step's scores may be from the whole network's, as a share of their range."""
UNFINISHED = "\ufffd"
"""What a tokenizer makes of a character whose last bytes are in tokens still to come."""


class GenerationWarning(UserWarning):
    """A network generates slowly, or can see the future."""


class Generator:
    """What generating needs of a session's network as it now is. Any thread may use it."""

    def __init__(self, session: Session) -> None:
        self._source = _source(session)
        encoding = session.inputs.encoding
        self.tokenizer = tokenizer = encoding.tokenizer
        if encoding.classes or encoding.task not in ("", "next_token"):
            raise UnsupportedError(
                "The network was not trained to predict the next token, so it cannot generate."
            )
        longest = tokenizer.longest if tokenizer else None
        self.decoder = Decoder(session.network, session.inputs.declared(), longest)
        self._context = session.context
        self._rereading = Rereading(self.decoder, session.context)
        self._steps: Steps | None = None

    def is_for(self, session: Session) -> bool:
        return self._source == _source(session)

    @property
    def sees_future(self) -> bool:
        return self._rereading.sees_future

    @property
    def remarks(self) -> list[str]:
        """What a user should know of how this network generates."""
        if self.sees_future:
            return [SEES_FUTURE]
        if self._why_no_cache:
            return [
                "The network reads its whole text again for each token, which is slower than a "
                f"cache of keys and values, because {self._why_no_cache}."
            ]
        return []

    @cached_property
    def _why_no_cache(self) -> str | None:
        """The steps are derived, and trusted only if they agree with the network itself."""
        if self.sees_future:
            return "it can see the future"
        probe = self._rereading.probe()
        try:
            given = Cache(self._steps_for(len(probe))).next_scores(probe)
        except NoCacheError as error:
            return str(error)
        except CellcraftError as error:
            return f"it cannot be run a token at a time ({str(error).rstrip('.')})"
        expected = self._rereading.scores(probe)[-1]
        self._rereading.forget_plans()
        finite = expected[np.isfinite(expected)]
        tolerance = np.ptp(finite) * TOLERANCES[self._context.precision] if finite.size else 0
        if given.shape != expected.shape or not np.allclose(given, expected, 1e-4, tolerance, True):
            return "its scores at a position depend on how long the text is"
        return None

    def _steps_for(self, length: int) -> Steps:
        if self._steps is None or self._steps.capacity < length:
            wanted = max(FIRST_CAPACITY, 1 << (length - 1).bit_length())
            capacity = (
                self.decoder.context if self.decoder.is_fixed else min(wanted, self.decoder.context)
            )
            self._steps = Steps(self.decoder, self._context, capacity)
        return self._steps

    def scorer(self) -> Callable[[Sequence[int]], Array]:
        """A function from one growing text, within the context, to its next token's scores."""
        if self._why_no_cache:
            return self._rereading.next_scores
        cache: Cache | None = None

        def next_scores(tokens: Sequence[int]) -> Array:
            nonlocal cache
            if cache is None or cache.steps.capacity < len(tokens):
                cache = Cache(self._steps_for(len(tokens)))
            return cache.next_scores(tokens)

        return next_scores

    def read(self, prompt: Any) -> list[int]:
        """The tokens of a prompt, which is text, a conversation, or already their ids."""
        vocabulary = self._rereading.vocabulary
        if is_conversation(prompt):
            text = self._template.text(prompt)
            assert self.tokenizer is not None
            tokens = self.tokenizer.encode(text, special=False)
        elif isinstance(prompt, str):
            if (tokenizer := self.tokenizer) is None:
                raise InvalidValueError(
                    "The network has no tokenizer, so it cannot read a text. Train it on a text, "
                    "or give the prompt as a list of token ids."
                )
            tokens = tokenizer.encode(prompt) or tokenizer.empty_prompt()
        else:
            ids = as_array(prompt, "A prompt that is not text")
            if not ids.size or ids.dtype.kind not in "iu" or ids.shape[:-1] not in ((), (1,)):
                raise InvalidTypeError(
                    f"A prompt is a text, or a list of at least one token id, not {prompt!r:.60}."
                )
            tokens = ids.ravel().tolist()
        if wrong := [token for token in tokens if not 0 <= token < vocabulary]:
            raise InvalidValueError(
                f"The prompt has the token {wrong[0]}, but the network scores only "
                f"{vocabulary} tokens. Its last layer needs an output for each of the vocabulary."
            )
        return tokens

    @property
    def _template(self) -> Template:
        if (template := Template.of(self.tokenizer)) is None:
            raise InvalidValueError(
                "The network has no chat template, so it only continues a text. Give it a plain "
                "prompt, or open a chat model, whose name often ends in -Instruct."
            )
        return template

    def stream(self, prompt: Any, count: int, sampler: Sampler) -> Iterator[Any]:
        """Up to `count` further tokens: the text of each, or for a prompt of ids their ids."""
        check_count("tokens", count, 0)
        start, tokenizer = self.read(prompt), self.tokenizer
        ends = {tokenizer.end if tokenizer else None}
        if tokenizer and is_conversation(prompt):
            # A model may end its turn with a special token other than the one that ends a text.
            closing = tokenizer.encode(self._template.after_reply, special=False)[:1]
            ends.update(token for token in closing if not tokenizer.decode([token]))
        added = self._tokens(list(start), count, sampler, ends)
        if isinstance(prompt, str):
            return self._pieces(start, added, not prompt or prompt.endswith(" "))
        return self._pieces(start, added, False) if is_conversation(prompt) else added

    def _tokens(
        self, tokens: list[int], count: int, sampler: Sampler, ends: set[int | None]
    ) -> Iterator[int]:
        tokenizer, next_scores = self.tokenizer, self.scorer()
        for _ in range(count):
            del tokens[: -self.decoder.context]
            scores = next_scores(tokens)[: tokenizer.size if tokenizer else None]
            if self._rereading.gives_chances:
                with np.errstate(divide="ignore"):
                    scores = np.log(scores)
            tokens.append(sampler(scores))
            if tokens[-1] in ends:
                return
            yield tokens[-1]

    def _pieces(
        self, prompt: Sequence[int], tokens: Iterable[int], is_spaced: bool
    ) -> Iterator[str]:
        """The text that each token adds, which is none while a character is unfinished.

        A token's text may depend on the tokens before it, as a word's leading space does. A prompt
        `is_spaced` if it needs no such space, although a tokenizer of words forgets that.
        """
        assert self.tokenizer is not None
        decode, recent, waiting = self.tokenizer.decode, list(prompt[-4:]), list[int]()
        is_spaced &= isinstance(self.tokenizer, Vocabulary) and self.tokenizer.unit == "words"
        for token in tokens:
            waiting.append(token)
            piece = decode(recent + waiting)[len(decode(recent)) :]
            if piece.endswith(UNFINISHED) and len(waiting) < 8:
                yield ""
            else:
                recent, waiting = (recent + waiting)[-max(4, len(waiting)) :], []
                yield piece.removeprefix(" ") if is_spaced else piece
                is_spaced = False
        if waiting:
            yield decode(recent + waiting)[len(decode(recent)) :]


def _source(session: Session) -> tuple[object, ...]:
    network, inputs = session.network, session.inputs
    return network, network.revision(), session.context, inputs.declared(), inputs.encoding
