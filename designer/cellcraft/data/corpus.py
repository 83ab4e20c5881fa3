"""Running text as windows of tokens, in which each token's label is the one that follows it."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cellcraft.data.files import TEXT_SUFFIXES, existing, files_under
from cellcraft.data.labels import listed
from cellcraft.data.memory import spool, spooled_array
from cellcraft.data.options import spelled, text_encoding
from cellcraft.data.published_tokenizers import named_tokenizer
from cellcraft.data.sheets import opened_text
from cellcraft.data.texts import MOST_WORDS
from cellcraft.design.view import DesignView
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.columns import parts
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.tokenizers import (
    END,
    LONGEST,
    UNKNOWN,
    Tokenizer,
    Vocabulary,
    most_common,
)
from cellcraft_kernel.errors import FileError, InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Array

CHARACTERS_AT_A_TIME = 2**20


def text(
    path: str | os.PathLike[str],
    context: int = 64,
    *,
    tokens: str | Tokenizer = "characters",
    vocabulary: int = MOST_WORDS,
    encoding: str = "utf-8-sig",
    like: Dataset | DesignView | None = None,
) -> Dataset:
    """Read a text file, or a folder of them, as windows of `context` tokens for a language model.

    `tokens` is "characters", "words", a tokenizer, or the name or folder of a published model that
    has one. Of words, the `vocabulary` most common are kept. `like`, a Dataset or a design, gives
    its own tokenizer instead. `split()` takes the test part from the end.
    """
    context = check_count("context", context, maximum=LONGEST)
    corpus = _Corpus(existing(path), text_encoding(encoding))
    tokens = tokens if like is None else tokenizer_of(like)
    if isinstance(tokens, Tokenizer):
        tokenizer = tokens
        if context > tokenizer.longest:
            raise InvalidValueError(
                f"The network takes {tokenizer.longest:,} tokens at once, and not {context:,}. Use "
                f"{spelled('context', tokenizer.longest)}."
            )
    elif not isinstance(tokens, str):
        raise InvalidTypeError(
            f'`tokens` is "characters", "words" or a model\'s name, not {tokens!r:.60}.'
        )
    elif tokens == "characters":
        tokenizer = corpus.characters(context)
    elif tokens == "words":
        tokenizer = corpus.words(context, check_count("vocabulary", vocabulary, 3))
    else:
        tokenizer = named_tokenizer(tokens).limited(context)
    dataset = windows(corpus.ids(tokenizer), context, tokenizer, corpus.name)
    dataset.notes = tuple(corpus.notes)
    return dataset


def tokenizer_of(like: object) -> Tokenizer:
    if not isinstance(like, Dataset | DesignView):
        raise InvalidTypeError(f"`like` must be a Dataset or a Design, not {like!r:.60}.")
    if like.encoding.tokenizer is None:
        raise InvalidValueError("`like` has no tokenizer: it was not made from text.")
    return like.encoding.tokenizer


def windows(ids: Array, context: int, tokenizer: Tokenizer, name: str) -> Dataset:
    """Windows that lie end to end. Inputs and labels are two views of `ids`, one token apart."""
    count = (len(ids) - 1) // context
    if count < 1:
        raise InvalidValueError(
            f"{name} has {len(ids):,} token(s), and one window with its labels takes "
            f"{context + 1:,}. Give a longer text, or a shorter context."
        )
    inputs, labels = (ids[start : start + count * context].reshape(count, -1) for start in (0, 1))
    encoding = Encoding((tokenizer,), task="next_token")
    return Dataset(inputs, labels).with_fields(encoding=encoding, name=name, slides=True)


def with_windows_of(data: Dataset, tokenizer: Tokenizer) -> Dataset:
    """Running text in the tokens of a trained network."""
    own, (inputs, labels) = data.tokenizer, data.columns
    if own and own.limited(1) == tokenizer.limited(1):
        return data.with_fields(encoding=data.encoding._replace(steps=(tokenizer,)))
    # Only characters give the very text back.
    is_exact = isinstance(own, Vocabulary) and own.unit == "characters"
    if own is None or not is_exact or (labels[:-1, -1] != inputs[1:, 0]).any():
        raise InvalidValueError("It learned other tokens. Read the text with its tokenizer.")
    texts = [own.decode(inputs[0, :1]), *(own.decode(part) for _, part in parts(labels))]
    texts[:2] = ["".join(texts[:2])]
    ids = np.concatenate([np.array(tokenizer.encode(t, special=False), np.int32) for t in texts])
    other = windows(ids, min(inputs.shape[1], tokenizer.longest), tokenizer, data.name)
    return data.with_fields(columns=other.columns, encoding=other.encoding)


class _Corpus:
    """The files of a text, which are read a part at a time."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.name, self.notes, self._encoding = path.resolve().name, list[str](), encoding
        self._files = [path]
        if path.is_dir():
            self._files, others = files_under(path, TEXT_SUFFIXES)
            if not self._files:
                raise FileError(
                    f"{self.name} has no text file ({', '.join(TEXT_SUFFIXES[:4])} and the like). "
                    f"It holds: {listed(others) or 'nothing'}."
                )
            if others:
                self.notes.append(f"Left out {len(others):,} other file(s): {listed(others, 3)}.")

    def _parts(self) -> Iterator[str | None]:
        """The text in parts that end between words, with None between two files."""
        for number, path in enumerate(self._files):
            if number:
                yield None
            with opened_text(path, self._encoding) as file:
                file.reconfigure(newline=None)
                rest = ""
                while len(part := file.read(CHARACTERS_AT_A_TIME)) == CHARACTERS_AT_A_TIME:
                    part = rest + part
                    cut = len(part[: max(part.rfind(" "), 0)].rstrip()) or len(part)
                    yield unicodedata.normalize("NFC", part[:cut])
                    rest = part[cut:]
                yield unicodedata.normalize("NFC", rest + part)

    def characters(self, context: int) -> Vocabulary:
        found = set[str]()
        for part in self._parts():
            found.update("\n" if part is None else part)
        if not found:
            raise FileError(f"{self.name} is empty.")
        return Vocabulary(tuple(sorted(found)), "characters", context)

    def words(self, context: int, most: int) -> Vocabulary:
        empty = Vocabulary((UNKNOWN, END)[: 1 + (len(self._files) > 1)], "words", context)
        counts = empty.count(filter(None, self._parts()))
        return replace(empty, tokens=(*empty.tokens, *most_common(counts, most - empty.size)))

    def ids(self, tokenizer: Tokenizer) -> Array:
        """All tokens in a row. Between files is the tokenizer's end, or else a line break."""
        strange, unknown = Counter[str](), 0
        is_closed = isinstance(tokenizer, Vocabulary) and tokenizer.unknown is None
        known = set(tokenizer.pieces(range(tokenizer.size))) if is_closed else set()
        with spool() as file:
            for part in self._parts():
                if part is None and tokenizer.end is not None:
                    file.write(np.int32(tokenizer.end).tobytes())
                    continue
                kept = "\n" if part is None else part
                if is_closed and (lacking := set(kept) - known):
                    strange.update(filter(lacking.__contains__, kept))
                    kept = kept.translate(dict.fromkeys(map(ord, lacking)))
                ids = tokenizer.encode(kept, special=False)
                unknown += 0 if tokenizer.unknown is None else ids.count(tokenizer.unknown)
                file.write(np.array(ids, np.int32).tobytes())
            whole = spooled_array(file, np.int32)
        if strange:
            self.notes.append(
                f"Left out {strange.total():,} character(s) that the training text did not have: "
                f"{listed(map(repr, strange))}."
            )
        if unknown:
            self.notes.append(
                f"{unknown:,} of {len(whole):,} tokens are outside the vocabulary, so unknown."
            )
        return whole
