"""The methods of `cc.Model` that continue a text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, overload

from cellcraft_kernel.generation.generator import Generator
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
        added = self.stream(prompt, tokens, temperature, top_k, seed)
        if isinstance(prompt, str):
            return prompt + "".join(added)
        return [*self.generator.read(prompt), *added]

    def stream(
        self,
        prompt: str | Sequence[int],
        tokens: int = 100,
        temperature: float = 1.0,
        top_k: int | None = None,
        seed: int | None = None,
    ) -> Iterator[Any]:
        """`generate`'s continuation, a token at a time: its text, or for a prompt of ids its id."""
        sampler, generator = Sampler(temperature, top_k, seed), self.generator
        start = generator.read(prompt)
        added = generator.continuation(start, tokens, sampler)
        return generator.pieces(start, added) if isinstance(prompt, str) else added
