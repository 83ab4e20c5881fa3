"""Texts and a series that need no download, for the templates that read such data."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cellcraft.data.corpus import text
from cellcraft.data.forecasting import series
from cellcraft.data.loading import load
from cellcraft.data.toys import MOST_SAMPLES
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.dataset import Dataset

_OPENINGS = ("", "", "I think ", "Honestly, ", "To be fair, ", "My sister says ")
_THINGS = ("film", "soup", "hotel", "battery", "story", "service", "bicycle", "concert")
_DEGREES = ("", "", "very ", "really ", "so ", "that ")
_WORDS = (
    ("bad", "dull", "awful", "poor", "dreadful", "useless"),
    ("good", "lovely", "great", "fine", "wonderful", "superb"),
)
_ENDINGS = (".", "!", " today.", " for the price.", " this time.")


def _read_as_file(name: str, content: str, read: Callable[[Path], Dataset]) -> Dataset:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_text(content, "utf-8")
        return read(path)


def python_manual(context: int = 64) -> Dataset:
    """The language reference behind Python's `help()`, by character, for a language model.

    It is about half a megabyte, and differs a little between Python's versions.
    """
    from pydoc_data.topics import topics

    # Topics repeat each other, which would put the test part's text into the training part.
    paragraphs = dict.fromkeys(part for topic in topics.values() for part in topic.split("\n\n"))
    plain = "\n\n".join(paragraphs).replace("\u2019", "'").encode("ascii", "ignore").decode()
    return _read_as_file("Python's manual", plain, lambda path: text(path, context))


def opinions(samples: int = 1000, seed: int = 0) -> Dataset:
    """Made-up sentences that praise or blame. Half have a "not", so no word alone tells which."""
    random = np.random.default_rng(check_count("seed", seed, 0))
    sentences, labels = [], []
    for number in range(check_count("samples", samples, 2, MOST_SAMPLES)):
        praises, denies = number % 2, int(random.integers(2))
        choices = (_OPENINGS, _THINGS, _DEGREES, _WORDS[praises ^ denies], _ENDINGS)
        opening, thing, degree, word, ending = (
            each[random.integers(len(each))] for each in choices
        )
        sentence = f"{opening}the {thing} is {'not ' * denies}{degree}{word}{ending}"
        sentences.append(sentence[0].upper() + sentence[1:])
        labels.append(("blame", "praise")[praises])
    return load(sentences, labels).with_fields(name="Opinions")


def visitors(window: int = 30, horizon: int = 1, seed: int = 0) -> Dataset:
    """Five made-up years of a museum's daily visitors, who follow the week and the season."""
    random, days = np.random.default_rng(check_count("seed", seed, 0)), np.arange(5 * 365)
    weekly = np.array([-60, -40, -30, -20, 10, 80, 60])[days % 7]
    counts = 300 + weekly - 90 * np.cos(2 * np.pi * days / 365) + random.normal(0, 12, len(days))
    content = "\n".join(["visitors", *(f"{count:.0f}" for count in counts)])
    data = _read_as_file("visitors.csv", content, lambda p: series(p, "visitors", window, horizon))
    return data.with_fields(name="Visitors")
