"""The exercise of lesson 12: a language model whose score is too good to be true."""

from cellcraft import data
from cellcraft.api.design import Design
from cellcraft.lessons import checks
from cellcraft.lessons.exercise import Check, Exercise
from cellcraft.lessons.starts import as_new
from cellcraft.model import Model
from cellcraft_kernel.data.tasks import token_count

CONTEXT, WIDTH = 32, 48


def _peeking_gpt() -> Design:
    vocabulary = token_count(data.python_manual(CONTEXT))
    design = Design("Writer")
    design.set("x", shape=("N", CONTEXT), dtype="int32")
    design.add("Embedding", "embedding", vocab_size=vocabulary, embedding_size=WIDTH)
    design.add("LearnedPositions", "positions", context=CONTEXT)
    design.add("LayerNorm", "norm1")
    design.add("SelfAttention", "attention")
    design.connect("positions", design.add("Add", "add1"))
    design.add("LayerNorm", "norm2")
    design.add("Dense", "up", out_channels=4 * WIDTH, activation="gelu")
    design.add("Dense", "down", out_channels=WIDTH)
    design.connect("add1", design.add("Add", "add2"))
    design.add("LayerNorm", "norm")
    design.add("Dense", "head", out_channels=vocabulary)
    design.configure(learning_rate=0.004)
    return as_new(design)


def _reads_only_the_past(design: Design) -> bool:
    design.require_runnable()
    return not Model(design).generator.sees_future


HONEST_GPT = Exercise(
    "An honest GPT",
    "Stop it from cheating, give it two blocks, and train it.",
    [
        Check(
            "Its scores at one position do not depend on later tokens",
            _reads_only_the_past,
            "One layer lets positions read each other. Which may each of them read?",
            is_slow=True,
        ),
        checks.has(
            "CausalSelfAttention",
            at_least=2,
            hint="A block runs from the first norm to the second Add. Make it a Cell, and repeat.",
        ),
        checks.score(
            lambda: data.python_manual(CONTEXT).split(0.1)[1],
            "perplexity",
            7,
            "What it learned by cheating is of no use. Reset the weights, and train.",
        ),
    ],
    _peeking_gpt,
)
