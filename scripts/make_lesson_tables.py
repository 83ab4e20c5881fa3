"""Make up the tables in notebooks/tables, which lesson 11 reads.

    python -m scripts.make_lesson_tables

Each has gaps, a column of names, and a column that was worked out from the answer.
"""

import csv
from collections.abc import Iterable
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).resolve().parents[1] / "notebooks" / "tables"
DISTRICTS = {"Centre": 19.0, "Harbour": 15.5, "Old Town": 17.0, "Airport": 10.0}
"""The rent of a square metre."""
KINDS = {"city": 600, "racing": 1400, "mountain": 1000, "cargo": 2200}
"""The price when new."""

Row = dict[str, object]
random = np.random.default_rng(0)


def perhaps(value: object, gap: str) -> object:
    return gap if random.random() < 0.08 else value


def flat(number: int) -> Row:
    district, area = random.choice(list(DISTRICTS)), round(random.uniform(25, 120), 1)
    built, balcony = random.integers(1950, 2024), random.random() < 0.4
    worth = DISTRICTS[district] * area * (1 + (built - 1990) / 300) + 80 * balcony
    rent = round(worth * random.normal(1, 0.05))
    return {
        "Listing": f"F-{number}",
        "District": district,
        "Area": str(area).replace(".", ","),
        "Built": perhaps(built, ""),
        "Balcony": perhaps("yes" if balcony else "no", "?"),
        "Deposit": 3 * rent,
        "Rent": rent,
    }


def bicycle(number: int) -> Row:
    kind, age = random.choice(list(KINDS)), round(random.uniform(0.5, 10), 1)
    gears, motor = random.choice([1, 3, 7, 11, 21]), random.random() < 0.3
    worth = (KINDS[kind] + 900 * motor + 10 * gears) * 0.86**age
    price = round(worth * random.normal(1, 0.06))
    return {
        "Advert": f"B-{number}",
        "Kind": kind,
        "Age": age,
        "Price": price,
        "Gears": perhaps(gears, "NA"),
        "Motor": "yes" if motor else "no",
        "Fee": round(0.04 * price, 2),
    }


def write(name: str, rows: Iterable[Row], delimiter: str = ",", without: str = "") -> None:
    rows = list(rows)
    columns = [column for column in rows[0] if column != without]
    with (FOLDER / name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(
            file, columns, extrasaction="ignore", delimiter=delimiter, lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    write("flats.csv", map(flat, range(1001, 1501)), ";")
    write("bicycles.csv", map(bicycle, range(1001, 1501)))
    write("new-bicycles.csv", map(bicycle, range(1501, 1601)), without="Fee")
