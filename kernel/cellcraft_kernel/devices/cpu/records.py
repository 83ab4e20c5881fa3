"""The records and codes that Python writes and native code reads. Every field is one word."""

from enum import IntEnum, auto

import numpy as np

CACHE_LINE_BYTES = 64


def _record(*names: str) -> np.dtype[np.void]:
    return np.dtype([(name, np.int64) for name in names])


def _shared_record(*groups: tuple[str, ...]) -> np.dtype[np.void]:
    """Each group of fields has a line of the cache, so that writing one disturbs no other."""
    offsets = {
        name: line * CACHE_LINE_BYTES + 8 * place
        for line, group in enumerate(groups)
        for place, name in enumerate(group)
    }
    layout = {"names": list(offsets), "offsets": list(offsets.values())}
    size = len(groups) * CACHE_LINE_BYTES
    return np.dtype({**layout, "formats": [np.int64] * len(offsets), "itemsize": size})  # type: ignore


# A kernel's argument, as a linear function of the items that a thread is about to work on:
# base + first item × per_first + item count × per_count + thread × per_thread, and plus if_later
# when this is not the thread's first chunk.
ARGUMENT = _record("base", "per_first", "per_count", "per_thread", "if_later")
MAX_ARGUMENTS = 48

# Threads divide a call's `items` among them in multiples of `grain`.
CALL = _record("kernel", "arguments", "argument_count", "items", "grain")

# With `samples`, each thread takes `chunk` of its samples at a time through all the calls.
STAGE = _record("calls", "call_count", "samples", "chunk", "is_shared")

# Step s copies `count` rows of `row_bytes` from `source`, at `rows[s]`, to the plan's `target`.
FEED = _record("source", "rows", "count", "row_bytes", "target")

# Step s copies the `size` bytes of an output from the plan's `source` to place s of `target`.
RESULT = _record("source", "size", "target")

# A stage is cut into `shares`: as many as the pool has threads, unless it has only one.
JOB = _record(
    "stages", "stage_count", "feeds", "feed_count", "results", "result_count",
    "steps", "step_counter", "stop", "fault", "shares",
)  # fmt: skip

# The threads that run a job. `acquire` and `release` are the C functions for a worker's lock.
# Each shared stage gets the next `ticket`, and so does the job's end. `taken` is the latest ticket
# for which a worker's share has been begun, and `finished` counts the shares of this one.
POOL = _shared_record(
    ("threads", "workers", "acquire", "release"),
    ("ticket", "closing_ticket", "job", "step", "stage"),
    ("finished",),
)
WORKER = _shared_record(("taken",), ("asleep", "lock"))

# Kernels read whole vectors, so they may read, though never write, this far past a buffer's end.
SLACK_BYTES = 512

# The floats in a line of the cache, which two threads should not share.
LINE = CACHE_LINE_BYTES // 4

# The floats in a register of an element-wise program.
BLOCK = 256
MAX_INSTRUCTIONS = 64

# In place of the size of a whole number: it is a float, as a truth value is.
AS_FLOATS = 0

# The block of `b` that the product of a transposed matrix copies at a time.
COPIED_TERMS, COPIED_COLUMNS = 128, 512

# The keys in a tile of attention's scores, whose columns are two vectors of queries.
TILE_KEYS = 64
# Attention's table has a row of offsets for each head. "number" counts the heads, and "member"
# those that share a group's keys. The forward pass has only the columns before "member".
HEAD_COLUMNS = (
    "queries", "keys", "values", "y", "mask", "number", "member",
    "dy", "dqueries", "dkeys", "dvalues",
)  # fmt: skip


class Opcode(IntEnum):
    """The instructions of an element-wise program. Truth values are 0 and 1."""

    NUMBER = auto()
    LOAD = auto()
    STORE = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    ADD_PRODUCT = auto()
    SUBTRACT_PRODUCT = auto()
    DIVIDE = auto()
    MAXIMUM = auto()
    MINIMUM = auto()
    LESS = auto()
    LESS_OR_EQUAL = auto()
    EQUAL = auto()
    SELECT = auto()
    SQRT = auto()
    EXP = auto()
    LOG = auto()
    TANH = auto()
    ERF = auto()
    SIGMOID = auto()
    GELU = auto()
    GELU_SLOPE = auto()
    TANH_GELU = auto()
    TANH_GELU_SLOPE = auto()
