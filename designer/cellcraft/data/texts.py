"""Separate texts with their labels, from a table's columns or from folders, as rows of tokens."""

import array
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cellcraft.data.fields import Field
from cellcraft.data.memory import SPOOL_BYTES, settled, spool, spooled_array
from cellcraft.data.options import spelled
from cellcraft.data.published_tokenizers import named_tokenizer
from cellcraft.data.sheets import opened_text
from cellcraft_kernel.data.columns import Column, Streamed
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.texts import each_text, fitted, token_rows
from cellcraft_kernel.data.tokenizers import PADDING, UNSPACED, Tokenizer, Vocabulary
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array

MOST_WORDS, MOST_TOKENS = 20_000, 256
"""The default limits of a vocabulary, and of one text."""
MEASURED_TEXTS = 5000


@dataclass(frozen=True)
class TextOptions:
    """The arguments of `cc.data.load` that concern tokens."""

    tokens: str | None = None
    context: int | None = None
    vocabulary: int = MOST_WORDS
    tokenizer: Tokenizer | None = None
    """That of the training data or of a design, which these texts are to take."""
    width: int | None = None
    """The length of the training data's rows."""


def mean_words(texts: Sequence[str]) -> float:
    """Two characters of Chinese or Japanese count as a word."""
    counts = [len(text.split()) + len(UNSPACED.findall(text)) / 2 for text in texts if text]
    return sum(counts) / max(len(counts), 1)


class TextStore:
    """Texts, which are kept on disk once they are many."""

    def __init__(self) -> None:
        self._file, self._ends = spool(), array.array("q", [0])

    def add(self, text: str) -> int:
        """The text's number."""
        self._ends.append(self._ends[-1] + self._file.write(text.encode(errors="replace")))
        return len(self._ends) - 2

    def close(self) -> None:
        self._file.close()

    def column(self) -> Streamed:
        held, ends = spooled_array(self._file, np.uint8), self._ends

        def read(rows: Array) -> Array:
            return objects([held[ends[row] : ends[row + 1]].tobytes().decode() for row in rows])

        return Streamed(len(ends) - 1, read)

    @property
    def is_large(self) -> bool:
        return self._ends[-1] > SPOOL_BYTES


def objects(texts: list[str]) -> Array:
    """NumPy's own strings would all be as long as the longest."""
    return np.array(texts, object)


class Texts(Field):
    """A table's column of texts. A cell's code is its number in the store."""

    def __init__(self, index: int, name: str, store: TextStore) -> None:
        super().__init__(index, name)
        self._store = store

    def is_gap(self, cell: str) -> bool:
        return False

    def code(self, cell: str) -> float:
        return self._store.add(cell)


def read_text_files(paths: list[Path], encoding: str) -> Column:
    store = TextStore()
    try:
        for path in paths:
            with opened_text(path, encoding) as file:
                file.reconfigure(newline=None)
                store.add(file.read().strip())
        return store.column() if store.is_large else store.column()[:]
    finally:
        store.close()


def text_dataset(
    texts: Column,
    labels: Array | None,
    meaning: Encoding,
    options: TextOptions,
    stream: bool | None,
) -> Dataset:
    """The texts as padded ids. `meaning` has the labels' part, and any steps before the tokens."""
    tokenizer, most = options.tokenizer, 0
    some = list(texts[:: len(texts) // MEASURED_TEXTS + 1])
    if tokenizer is None:
        tokens = options.tokens or ("words" if mean_words(some) >= 1.5 else "characters")
        if tokens == "words":
            tokenizer = Vocabulary((PADDING,), "words", MOST_TOKENS, lower_case=True)
        elif tokens == "characters":
            tokenizer = Vocabulary((PADDING,), "characters", MOST_TOKENS)
        else:
            tokenizer = named_tokenizer(tokens)
        if isinstance(tokenizer, Vocabulary):
            most = options.vocabulary
            tokenizer = fitted(tokenizer, texts, most)
    lengths = np.array([len(tokenizer.encode(text)) for text in some])
    width = _width(tokenizer, lengths, options)
    if options.tokenizer is None:
        tokenizer = tokenizer.limited(width, is_fixed=True)
    dataset = Dataset(settled(token_rows(texts, tokenizer, width), stream), labels)
    dataset.encoding = meaning._replace(steps=(*meaning.steps, tokenizer))
    dataset.texts, dataset.most_tokens = texts, most
    dataset.notes = tuple(_notes(dataset, lengths, width))
    return dataset


def _width(tokenizer: Tokenizer, lengths: Array, options: TextOptions) -> int:
    if tokenizer.padding is None:
        raise InvalidValueError(
            "That vocabulary is for running text, and has no padding for texts of other lengths."
        )
    is_own = options.tokenizer is None and isinstance(tokenizer, Vocabulary)
    if options.tokenizer and (tokenizer.is_fixed or options.width):
        return options.width or tokenizer.longest
    if options.context is None:
        return int(min(max(lengths.max(), 1), MOST_TOKENS, tokenizer.longest))
    if options.context > tokenizer.longest and not is_own:
        raise InvalidValueError(
            f"The model takes {tokenizer.longest:,} tokens at once, and not {options.context:,}. "
            f"Use {spelled('context', tokenizer.longest)}."
        )
    return options.context


def _notes(data: Dataset, lengths: Array, width: int) -> list[str]:
    assert data.texts is not None
    assert data.tokenizer
    notes, share = [], len(data) / len(lengths)
    if isinstance(data.tokenizer, Vocabulary) and data.most_tokens:
        case = ", in lower case" * data.tokenizer.lower_case
        notes.append(f"The texts are divided into {data.tokenizer.unit}{case}.")
        if data.tokenizer.size == data.most_tokens:
            notes.append(
                f"Only the {data.most_tokens - 2:,} most common are told apart. For more, use "
                f"{spelled('vocabulary', 2 * data.most_tokens)}."
            )
    if cut := round(share * int((lengths > width).sum())):
        notes.append(f"{'About ' * (share > 1)}{cut:,} text(s) are cut after {width:,} tokens.")
        if data.most_tokens:
            notes[-1] += f" To keep more, use {spelled('context', 2 * width)}."
    if empty := sum(1 for _ in itertools.filterfalse(None, each_text(data.texts))):
        notes.append(f"{empty:,} text(s) are empty.")
    return notes


def with_tokenizer(data: Dataset, tokenizer: Tokenizer) -> Dataset:
    """Separate texts in the tokens of a trained network."""
    assert data.texts is not None
    options, stream = TextOptions(tokenizer=tokenizer), data.is_streamed
    meaning = data.encoding._replace(steps=data.encoding.steps[:-1])
    other = text_dataset(data.texts, None, meaning, options, stream)
    ids = other.columns[0][:: len(data) // MEASURED_TEXTS + 1]
    if 2 * (ids == tokenizer.unknown).sum() > (ids != tokenizer.padding).sum():
        raise InvalidValueError("Most of these words are not in its vocabulary.")
    columns = [other.columns[0], *data.columns[1:]]
    return data.with_fields(columns=columns, encoding=other.encoding, most_tokens=0)
