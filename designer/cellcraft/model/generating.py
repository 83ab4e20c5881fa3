"""The methods of `cc.Model` that continue a text."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, overload

from cellcraft_kernel.errors import InvalidTypeError
from cellcraft_kernel.generation.chat import Messages, is_conversation
from cellcraft_kernel.generation.generator import GenerationWarning, Generator
from cellcraft_kernel.generation.sampling import Sampler
from cellcraft_kernel.runtime.session import Session


class Generating:
    session: Session
    _generator: Generator | None = None

    @property
    def generator(self) -> Generator:
        """What generates with the network as it now is."""
        if self._generator is None or not self._generator.is_for(self.session):
            self._generator = Generator(self.session)
        return self._generator

    @overload
    def generate(self, prompt: str, *settings: Any, **named: Any) -> str: ...
    @overload
    def generate(self, prompt: Sequence[int], *settings: Any, **named: Any) -> Any: ...
    def generate(
        self,
        prompt: str | Sequence[int],
        tokens: int = 100,
        temperature: float = 1.0,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> str | list[int]:
        """The prompt and its continuation: up to `tokens` more, or until the end token.

        Each is drawn from the `top_k` likeliest, or from all. A lower `temperature` favours the
        likelier ones, and 0 always takes the likeliest. Past its context, the network reads only
        the latest tokens. A prompt of token ids, which needs no tokenizer, gives a list of ids.
        """
        if is_conversation(prompt):
            raise InvalidTypeError("generate continues a text. Give a conversation to chat.")
        added = self._stream(prompt, tokens, Sampler(temperature, top_k, seed))
        if isinstance(prompt, str):
            return prompt + "".join(added)
        return [*self.generator.read(prompt), *added]

    def chat(
        self,
        messages: str | Messages,
        tokens: int = 256,
        temperature: float = 1.0,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> str:
        """A chat model's reply to a question, or to a list of dicts with a role and a content."""
        asked = messages if is_conversation(messages) else [{"role": "user", "content": messages}]
        return "".join(self._stream(asked, tokens, Sampler(temperature, top_k, seed)))

    def stream(
        self,
        prompt: str | Sequence[int] | Messages,
        tokens: int = 100,
        temperature: float = 1.0,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> Iterator[Any]:
        """What `generate` adds, or `chat` replies to a list, a token's text or id at a time."""
        return self._stream(prompt, tokens, Sampler(temperature, top_k, seed))

    def _stream(self, prompt: Any, tokens: int, sampler: Sampler) -> Iterator[Any]:
        generator = self.generator
        added = generator.stream(prompt, tokens, sampler)
        for remark in generator.remarks:
            warnings.warn(remark, GenerationWarning, stacklevel=3)
        return added
