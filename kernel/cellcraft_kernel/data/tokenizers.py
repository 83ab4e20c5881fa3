"""Texts as the ids of their tokens, and back: by character, by word, or as a published model."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError
from cellcraft_kernel.graph import Array

PADDING, UNKNOWN, END = "<pad>", "<unknown>", "<end>"
"""A Vocabulary's special tokens. No text is divided into these, even one that spells them."""
LONGEST = 2**20
UNSPACED = re.compile("[\u3040-\u30ff\u3400-\u9fff]")
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""
_LETTERS = r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0eff]+"
"""With the accents and vowel signs that \\w leaves out."""
_WORD = re.compile(rf"{_LETTERS}(?:'{_LETTERS})*|\S|\n")
_NEEDLESS_SPACE = re.compile(r" (?=[.,;:!?)\]}%\n])|(?<=[(\[{\n]) ")


class Tokenizer(Transform):
    """Turns a text into the ids of its tokens, and ids back into text.

    As a step of an Encoding it makes a batch: each text is cut after `longest` tokens, and shorter
    ones are padded at their end.
    """

    modality: ClassVar[str] = "text"

    if TYPE_CHECKING:

        @property
        def longest(self) -> int:
            """The most tokens that the network takes at once."""

        @property
        def is_fixed(self) -> bool:
            """Whether a batch is padded to `longest`, and not only to its longest text."""

        @property
        def padding(self) -> int | None:
            """The id that fills a short text's row."""

        @property
        def end(self) -> int | None:
            """The id that ends a text."""

        @property
        def unknown(self) -> int | None:
            """The id of what is not in the vocabulary. Without one, such a text is refused."""

    @property
    def size(self) -> int:
        """How many tokens there are. Their ids count from 0."""
        raise NotImplementedError

    def encode(self, text: str, special: bool = True) -> list[int]:
        """All of a text's ids. With `special`, also those that a model puts around each text."""
        raise NotImplementedError

    def decode(self, ids: Any) -> str:
        """The text that these ids stand for, without padding and the marks of its ends."""
        raise NotImplementedError

    def pieces(self, ids: Any) -> list[str]:
        """The text of each token, special ones included."""
        raise NotImplementedError

    def empty_prompt(self) -> list[int]:
        """What a text follows that begins from nothing: an end, a line break, or else token 0."""
        if self.end is not None:
            return [self.end]
        try:
            return self.encode("\n") or [0]
        except InvalidValueError:
            return [0]

    def limited(self, longest: int, is_fixed: bool = False) -> Self:
        """The same tokens, for a network that takes this many at once."""
        limits: dict[str, Any] = {"longest": longest, "is_fixed": is_fixed}
        return replace(self, **limits)

    def cut(self, texts: list[str]) -> list[list[int]]:
        """The ids of each text, and at most `longest` of them."""
        return [self.encode(text)[: self.longest] for text in texts]

    def batch(self, samples: Any, width: int | None = None) -> Array:
        """A row of ids for each text. `width` is at least that of the longest row."""
        rows = self.cut(_texts(samples))
        width = width or (self.longest if self.is_fixed else max([1, *map(len, rows)]))
        ids = np.full((len(rows), width), self.padding or 0, np.int32)
        for place, row in enumerate(rows):
            if self.padding is None and len(row) < width:
                raise InvalidValueError(
                    f"A text has {len(row)} tokens where {width} are needed, and this vocabulary "
                    "has no padding. Give texts of one length, or one at a time."
                )
            ids[place, : len(row)] = row
        return ids

    def prompts(self, samples: Any) -> list[Array]:
        """The last `longest` ids of each text, from which a language model goes on."""
        rows = [self.encode(text)[-self.longest :] for text in _texts(samples)]
        if not all(rows):
            raise InvalidValueError("A text is empty, so there is nothing to go on from.")
        return [np.array(row, np.int32) for row in rows]

    def __call__(self, image: Any) -> Array:
        return self.each([image])[0]

    def each(self, samples: Any) -> list[Array]:
        return list(self.batch(samples))


def _texts(samples: Any) -> list[str]:
    is_one = isinstance(samples, str) or not isinstance(samples, Iterable)
    return [checked_text(text) for text in ([samples] if is_one else samples)]


def checked_text(text: Any) -> str:
    if not isinstance(text, str):
        raise InvalidTypeError(f"The network takes texts, not {text!r:.60}.")
    return text


class Vocabulary(Tokenizer):
    """A list of characters or of words. Each mark of punctuation and each line break is a word."""

    tokens: tuple[str, ...]
    unit: Literal["characters", "words"]
    longest: int
    is_fixed: bool = False
    lower_case: bool = False

    def __post_init__(self) -> None:
        check_count("longest", self.longest, maximum=LONGEST)
        if not self.tokens or len(self._ids) != len(self.tokens):
            raise InvalidValueError("A vocabulary needs tokens, and each of them once.")

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: place for place, token in enumerate(self.tokens)}

    @property
    def size(self) -> int:
        return len(self.tokens)

    @property
    def padding(self) -> int | None:
        return self._ids.get(PADDING)

    @property
    def end(self) -> int | None:
        return self._ids.get(END)

    @property
    def unknown(self) -> int | None:
        return self._ids.get(UNKNOWN)

    def split(self, text: str) -> list[str]:
        """The text's characters or words, known or not."""
        text = unicodedata.normalize("NFC", text.lower() if self.lower_case else text)
        if self.unit == "characters":
            return list(text)
        text = text.replace("\u2019", "'")
        return _WORD.findall(UNSPACED.sub(r" \g<0> ", text))

    def count(self, texts: Iterable[str]) -> Counter[str]:
        counts = Counter[str]()
        for text in texts:
            counts.update(self.split(text))
        return counts

    def encode(self, text: str, special: bool = True) -> list[int]:
        tokens, ids, unknown = self.split(checked_text(text)), self._ids, self.unknown
        if unknown is not None:
            return [ids.get(token, unknown) for token in tokens]
        try:
            return [ids[token] for token in tokens]
        except KeyError:
            strange = ", ".join(repr(token) for token in dict.fromkeys(tokens) if token not in ids)
            raise InvalidValueError(
                f"The text has {strange:.100}, which the training text did not. Write it with "
                f"these {self.unit}: {''.join(self.tokens)!r:.300}."
            ) from None

    def pieces(self, ids: Any) -> list[str]:
        # A network may have more outputs than there are tokens.
        return [self.tokens[i] if 0 <= i < self.size else UNKNOWN for i in np.ravel(ids).tolist()]

    def decode(self, ids: Any) -> str:
        tokens = [token for token in self.pieces(ids) if token not in (PADDING, END)]
        if self.unit == "characters":
            return "".join(tokens)
        return _NEEDLESS_SPACE.sub("", " ".join(tokens))

    def __repr__(self) -> str:
        return f"Vocabulary({self.size:,} {self.unit}, longest={self.longest})"


def most_common(counts: Counter[str], most: int) -> list[str]:
    """Tokens by falling count. Ties go by spelling, so that the order of texts does not matter."""
    return sorted(counts, key=lambda token: (-counts[token], token))[:most]


class Tokenize(Tokenizer):
    """A published model's own tokenizer."""

    definition: str
    """The JSON from which the `tokenizers` library makes the tokenizer."""
    padding: int
    longest: int
    end: int | None = None
    is_fixed: bool = False
    chat: tuple[str, ...] = ()
    """The fixed texts of its chat template, as the fields of generation.chat.Template."""

    def __post_init__(self) -> None:
        check_count("longest", self.longest, maximum=LONGEST)

    @property
    def _whole(self) -> Any:
        return _tokenizer(self.definition, None)

    @cached_property
    def size(self) -> int:
        return int(self._whole.get_vocab_size())

    @property
    def unknown(self) -> int | None:
        token = getattr(self._whole.model, "unk_token", None)
        return None if token is None else self._whole.token_to_id(token)

    def encode(self, text: str, special: bool = True) -> list[int]:
        return list(self._whole.encode(_unbroken(text), add_special_tokens=special).ids)

    def cut(self, texts: list[str]) -> list[list[int]]:
        cutting = _tokenizer(self.definition, self.longest)  # It keeps the closing special token.
        return [each.ids for each in cutting.encode_batch(list(map(_unbroken, texts)))]

    def each(self, samples: Any) -> list[Array]:
        return list(self.batch(samples).astype(np.int64))

    def decode(self, ids: Any) -> str:
        return str(self._whole.decode(np.ravel(ids).tolist()))

    def pieces(self, ids: Any) -> list[str]:
        alone = [[each] for each in np.ravel(ids).tolist()]
        return list(self._whole.decode_batch(alone, skip_special_tokens=False))

    def __repr__(self) -> str:
        return f"Tokenize(padding={self.padding}, longest={self.longest})"


def _unbroken(text: Any) -> str:
    """The text without halves of surrogate pairs, which the library refuses."""
    return checked_text(text).encode(errors="replace").decode()


@lru_cache(maxsize=4)
def _tokenizer(definition: str, longest: int | None) -> Any:
    try:
        import tokenizers
    except ImportError:
        raise UnsupportedError(
            "This model's texts need a tokenizer. Run `pip install tokenizers`."
        ) from None
    try:
        tokenizer = tokenizers.Tokenizer.from_str(definition)
    except Exception as error:  # The library raises no narrower kind.
        raise InvalidValueError(f"The model's tokenizer is damaged: {error}.") from None
    tokenizer.no_padding()
    if longest is None:
        tokenizer.no_truncation()
    else:
        tokenizer.enable_truncation(longest)
    return tokenizer
