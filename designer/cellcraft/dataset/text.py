"""Steps on text: cutting it into tokens, and looking those up in a vocabulary."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cellcraft.catalogue.absent import module_getattr
from cellcraft.dataset.pipeline import Stage
from cellcraft.dataset.rows import Names
from cellcraft.ops.tensor import DTYPE
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.graph import Array

__all__ = [
    "AddToken", "Lookup", "PythonTokenizer", "ToNumber", "Truncate", "UnicodeCharTokenizer",
    "Vocab", "WhitespaceTokenizer",
]  # fmt: skip


def _texts(data: Any) -> Array:
    values = np.asarray(data)
    return np.char.decode(values) if values.dtype.kind == "S" else values.astype(str)


class Vocab:
    """A number for each token. Make one with `from_list` or another of the `from_` methods."""

    def __init__(self, ids: Mapping[str, int] | None = None) -> None:
        self._ids = dict(ids or {})
        self._tokens = {number: token for token, number in self._ids.items()}

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Self:
        return cls(word_dict)

    @classmethod
    def from_list(
        cls,
        word_list: Sequence[str],
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        special = special_tokens or ()
        tokens = [*special, *word_list] if special_first else [*word_list, *special]
        if len(set(tokens)) < len(tokens):
            raise InvalidValueError(
                f"The vocabulary has {Counter(tokens).most_common(1)[0][0]!r} twice."
            )
        return cls({token: number for number, token in enumerate(tokens)})

    @classmethod
    def from_file(
        cls,
        file_path: str | os.PathLike[str],
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """A token on each line, up to the `delimiter` if there is one."""
        try:
            lines = Path(file_path).read_text("utf-8-sig").split("\n")
        except (OSError, UnicodeError) as error:
            raise FileError(f"{file_path} cannot be read as UTF-8 text: {error}") from None
        words = [line.partition(delimiter)[0] if delimiter else line for line in lines if line]
        return cls.from_list(words[:vocab_size], special_tokens, special_first)

    @classmethod
    def from_dataset(
        cls,
        dataset: Stage,
        columns: Names | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """The tokens whose counts lie in `freq_range`, the most frequent first."""
        counts: Counter[str] = Counter()
        for row in dataset.create_tuple_iterator(num_epochs=1, output_numpy=True, columns=columns):
            for value in row:
                counts.update(_texts(value).ravel().tolist())
        least, most = freq_range or (None, None)
        kept = [token for token, n in counts.items() if (least or 0) <= n <= (most or n)]
        kept.sort(key=lambda token: (-counts[token], token))
        return cls.from_list(kept[:top_k], special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        return dict(self._ids)

    def tokens_to_ids(self, tokens: Any) -> Any:
        """The id of one token, or a list of the ids of several. An unknown token has -1."""
        ids = [self._ids.get(token, -1) for token in _texts(tokens).ravel().tolist()]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: Any) -> Any:
        """The token of one id, or a list of the tokens of several. An unknown id has ""."""
        tokens = [self._tokens.get(number, "") for number in np.ravel(ids).tolist()]
        return tokens[0] if len(tokens) == 1 else tokens


class Lookup:
    """Each token's id. One that is not in the vocabulary counts as `unknown_token`."""

    def __init__(
        self, vocab: Vocab, unknown_token: str | None = None, data_type: Any = "int32"
    ) -> None:
        self._ids, self.unknown_token = vocab.vocab(), unknown_token
        self.data_type = DTYPE.parse(data_type, "Lookup")
        if unknown_token is not None and unknown_token not in self._ids:
            raise InvalidValueError(
                f"The unknown_token {unknown_token!r} is not in the vocabulary."
            )

    def _id(self, token: str) -> int:
        known = token if token in self._ids else self.unknown_token
        if known is None:
            raise InvalidValueError(
                f"{token!r:.60} is not in the vocabulary. Give Lookup an unknown_token."
            )
        return self._ids[known]

    def __call__(self, data: Any) -> Array:
        tokens = _texts(data)
        return np.array([*map(self._id, tokens.ravel().tolist())], self.data_type).reshape(
            tokens.shape
        )


@dataclass
class PythonTokenizer:
    tokenizer: Callable[[str], Sequence[str]]

    def __call__(self, data: Any) -> Array:
        return np.array(self.tokenizer(_texts(data).item()), str)


class WhitespaceTokenizer(PythonTokenizer):
    def __init__(self) -> None:
        super().__init__(lambda text: text.split() or [""])


class UnicodeCharTokenizer(PythonTokenizer):
    def __init__(self) -> None:
        super().__init__(lambda text: list(text) or [""])


@dataclass
class Truncate:
    max_seq_len: int

    def __call__(self, data: Any) -> Array:
        return np.asarray(data)[..., : self.max_seq_len]


@dataclass
class AddToken:
    token: str
    begin: bool = True

    def __call__(self, data: Any) -> Array:
        tokens = _texts(data)
        added = np.full((*tokens.shape[:-1], 1), self.token)
        return np.concatenate((added, tokens) if self.begin else (tokens, added), -1)


class ToNumber:
    def __init__(self, data_type: Any) -> None:
        self.data_type = DTYPE.parse(data_type, "ToNumber")

    def __call__(self, data: Any) -> Array:
        try:
            return _texts(data).astype(self.data_type)
        except (ValueError, OverflowError) as error:
            raise InvalidValueError(f"ToNumber cannot read {self.data_type}: {error}") from None


if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)
