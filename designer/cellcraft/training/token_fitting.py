"""Whether a network that reads tokens has a vector for each of them, and for each position."""

from collections.abc import Callable, Iterator
from functools import reduce

import numpy as np

from cellcraft.design.analysis.problems import Fix, Problem, error_at, first_signal
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft.design.edits import placing
from cellcraft.design.edits.placing import Where
from cellcraft.design.review.remedies import Remedy, setting
from cellcraft.design.weights.pool import tie_target
from cellcraft.training.fitting import terminals
from cellcraft.training.heads import is_passing
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.data.tasks import NEXT_TOKEN, task_of, token_count

WIDTH = 32


def may_have_spare_tokens(design: DesignEditor, data: Dataset) -> bool:
    """Whether the network may know more tokens than the data has.

    Bare arrays may lack the last ids, and a published model may pad its table for speed.
    """
    return data.tokenizer is None or data.tokenizer == design.encoding.tokenizer


def token_misfits(design: DesignEditor, data: Dataset) -> Iterator[Problem]:
    task = task_of(data)
    if data.tokenizer is None and task is not NEXT_TOKEN:
        return
    count, length = token_count(data), data.columns[0].shape[1]
    for start in terminals(design, "input")[:1]:
        if np.dtype(start.attributes.get("dtype", "float32")).kind == "f":
            message = f"The data is tokens, N×{length} whole numbers, but {start} takes floats."
            yield error_at(start, message, _reading_tokens(design, start, count, length))
            return
    # A head that scores tokens which the text lacks would write what cannot be decoded.
    must_match = task is NEXT_TOKEN and not may_have_spare_tokens(design, data)
    for table in _tables(design):
        if (size := _size(table)) < count or (must_match and size > count):
            message = f"The text has {count:,} different tokens, but {table} knows {size:,}."
            yield error_at(table, message, design.fixes_from(_resizing(design, table, count)))
            return
    for info in design.nodes:
        counts_steps = info.live and info.type == "LearnedPositions"
        if counts_steps and (context := info.attributes.get("context", length)) < length:
            message = f"A sample has {length} tokens, but {info} has {context} positions."
            yield error_at(info, message, design.fixes_from(setting(info, context=length)))
            return


def token_improvements(design: DesignEditor, data: Dataset) -> list[Fix]:
    """The edits that drop the vectors of tokens which never come."""
    if may_have_spare_tokens(design, data):
        return []
    count = token_count(data)
    spare = [table for table in _tables(design) if _size(table) > count]
    return design.fixes_from(*(_resizing(design, table, count) for table in spare))()


def _reading_tokens(
    design: DesignEditor, start: NodeInfo, count: int, length: int
) -> Callable[[], list[Fix]]:
    """The fix that makes an Input take ids, of any length if the network can read that.

    A network of steps × features, or an empty one, gets an Embedding in front.
    """
    shape, steps = list(start.attributes.get("shape") or ()), list[Remedy]()
    if not any(_tables(design)):
        is_empty = all(info.kind in ("input", "output") for info in design.nodes)
        if len(shape) != 3 and not is_empty:
            return list
        sizes = {"vocab_size": count, "embedding_size": WIDTH if is_empty else shape[2]}
        steps.append(
            Remedy(
                "Add an Embedding after it",
                lambda draft: placing.add(draft, "Embedding", None, Where(after=start.id), sizes),
            )
        )
    remedies = (
        reduce(Remedy.then, steps, setting(start, shape=("N", size), dtype="int32"))
        for size in ("T", length)
    )
    working = design.fixes_from(*remedies)
    return lambda: working()[:1]


def _size(table: NodeInfo) -> int:
    return int(table.attributes["vocab_size"])


def _tables(design: DesignEditor) -> Iterator[NodeInfo]:
    """The Embedding layers that look up the first Input's ids."""
    for info in design.nodes:
        if info.live and info.type == "Embedding" and "vocab_size" in info.attributes:
            signal = first_signal(info)
            while signal and is_passing(signal.source):
                signal = first_signal(signal.source)
            if signal and signal.source in terminals(design, "input")[:1]:
                yield info


def _resizing(design: DesignEditor, table: NodeInfo, count: int) -> Remedy:
    """Give a table so many rows, and a head that is tied to it as many scores."""

    def uses(info: NodeInfo, other: NodeInfo) -> bool:
        targets = (tie_target(design.document.ties, info.id, slot) for slot in info.slots)
        return any(target and target[0] == other.id for target in targets)

    heads = [
        setting(info, out_channels=count)
        for info in design.nodes
        if info.type == "Dense" and (uses(info, table) or uses(table, info))
    ]
    return reduce(Remedy.then, heads, setting(table, vocab_size=count))
