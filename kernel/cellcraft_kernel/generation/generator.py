"""The loop that scores, chooses and appends a token, and turns the tokens into text."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from cellcraft_kernel.arguments import as_array, check_count
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError
from cellcraft_kernel.generation.decoder import Decoder
from cellcraft_kernel.generation.rereading import Rereading
from cellcraft_kernel.generation.sampling import Sampler
from cellcraft_kernel.runtime.session import Session

SEES_FUTURE = (
    "The network can see the future: its scores at one position change with the tokens after it. "
    "In training it can copy each answer from its input, so its loss falls and it still writes "
    "nonsense. Make every attention causal, and let no other layer mix in later positions."
)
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
        self._rereading = Rereading(self.decoder, session.context)

    def is_for(self, session: Session) -> bool:
        return self._source == _source(session)

    @property
    def sees_future(self) -> bool:
        return self._rereading.sees_future

    @property
    def remarks(self) -> list[str]:
        """What a user should know of how this network generates."""
        return [SEES_FUTURE] * self.sees_future

    def read(self, prompt: Any) -> list[int]:
        """The tokens of a prompt, which is text or already their ids."""
        vocabulary = self._rereading.vocabulary
        if isinstance(prompt, str):
            if (tokenizer := self.tokenizer) is None:
                raise InvalidValueError(
                    "The network has no tokenizer, so it cannot read a text. Train it on a text, "
                    "or give the prompt as a list of token ids."
                )
            start = tokenizer.encode("\n") if tokenizer.end is None else [tokenizer.end]
            tokens = list(tokenizer.encode(prompt) or start or [0])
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

    def continuation(self, prompt: list[int], count: int, sampler: Sampler) -> Iterator[int]:
        """Up to `count` further tokens. They stop before the end token."""
        check_count("tokens", count, 0)
        for remark in self.remarks:
            warnings.warn(remark, GenerationWarning, stacklevel=4)
        return self._tokens(list(prompt), count, sampler)

    def _tokens(self, tokens: list[int], count: int, sampler: Sampler) -> Iterator[int]:
        tokenizer = self.tokenizer
        for _ in range(count):
            del tokens[: -self.decoder.context]
            scores = self._rereading.next_scores(tokens)[: tokenizer.size if tokenizer else None]
            if self._rereading.gives_chances:
                with np.errstate(divide="ignore"):
                    scores = np.log(scores)
            tokens.append(sampler(scores))
            if tokenizer and tokens[-1] == tokenizer.end:
                return
            yield tokens[-1]

    def pieces(self, prompt: Sequence[int], tokens: Iterable[int]) -> Iterator[str]:
        """The text that each token adds, which is none while a character is unfinished.

        A token's text may depend on the tokens before it, as a word's leading space does.
        """
        assert self.tokenizer is not None
        decode, recent, waiting = self.tokenizer.decode, list(prompt[-4:]), list[int]()
        for token in tokens:
            waiting.append(token)
            piece = decode(recent + waiting)[len(decode(recent)) :]
            if piece.endswith(UNFINISHED) and len(waiting) < 8:
                yield ""
            else:
                recent, waiting = (recent + waiting)[-max(4, len(waiting)) :], []
                yield piece
        if waiting:
            yield decode(recent + waiting)[len(decode(recent)) :]


def _source(session: Session) -> tuple[object, ...]:
    network, inputs = session.network, session.inputs
    return network, network.revision(), session.context, inputs.declared(), inputs.encoding
