"""The exercise of lesson 11: a price from a table that has gaps, and gives its answer away."""

from cellcraft import templates
from cellcraft.api.design import Design
from cellcraft.bundled import TABLES
from cellcraft.lessons import checks
from cellcraft.lessons.exercise import Check, Exercise
from cellcraft_kernel.data.encoding import EncodeRow

KNOWN_BEFORE_A_SALE = {"Kind", "Age", "Gears", "Motor"}


def _columns(design: Design) -> set[str]:
    steps = design.encoding.steps
    return set(steps[0].names) if steps and isinstance(steps[0], EncodeRow) else set()


def _learned_prices(design: Design) -> bool:
    return bool(_columns(design)) and design.encoding.label == "Price"


def _needs_no_hindsight(design: Design) -> bool:
    return _learned_prices(design) and _columns(design) <= KNOWN_BEFORE_A_SALE


BICYCLES = Exercise(
    "The price of a bicycle",
    "From tables/bicycles.csv, learn what a used bicycle will sell for.",
    [
        Check(
            "It has been trained on a table, to give its Price",
            _learned_prices,
            "Choose the file in the Data tab, and check the role above each column. Then train.",
        ),
        Check(
            "It asks only for what is known before the sale",
            _needs_no_hindsight,
            "Divide each column of numbers by the price, in a few rows.",
        ),
        checks.score(
            lambda: TABLES / "new-bicycles.csv",
            "MAE",
            75,
            "The new adverts have gaps too. Are they filled, and are the numbers normalized?",
        ),
    ],
    templates.mlp,
)
