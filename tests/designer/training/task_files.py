"""A small file or folder for each task, as a user would have it."""

import datetime
import math

import numpy as np
from PIL import Image

GOOD, BAD = ("great", "lovely", "sturdy", "quick"), ("awful", "broken", "slow", "useless")
THINGS = ("phone", "case", "charger", "battery", "cable")


def houses(folder):
    random = np.random.default_rng(0)
    rows = [(random.integers(30, 200), random.choice(["north", "south"])) for _ in range(200)]
    lines = [
        f"{a},{side},{a * 2100 + 4e4 * (side == 'south') + random.normal(0, 9e3):.2f}"
        for a, side in rows
    ]
    return _written(folder / "houses.csv", ["area,side,price", *lines])


def reviews(folder):
    random, lines = np.random.default_rng(0), ["review,mood"]
    for index in range(240):
        word, thing = random.choice((BAD, GOOD)[index % 2]), random.choice(THINGS)
        is_good = index % 2 != (index % 17 == 0)
        lines.append(
            f"I think that {thing} number {index} is really {word},{('sad', 'glad')[is_good]}"
        )
    return _written(folder / "reviews.csv", lines)


def story(folder):
    random = np.random.default_rng(0)
    lines = [f"The {random.choice(THINGS)} is {random.choice(GOOD + BAD)}." for _ in range(600)]
    return _written(folder / "story.txt", lines)


def weather(folder):
    noise, first = np.random.default_rng(0).normal(0, 0.3, 500), datetime.date(2020, 1, 1)
    lines = [
        f"{first + datetime.timedelta(day)},{15 + 8 * math.sin(day / 2) + noise[day]:.2f}"
        for day in range(500)
    ]
    return _written(folder / "weather.csv", ["Date,Temp", *lines])


def spots(folder):
    """Noisy pictures with a bright disc each, in `images`, and their masks in `masks`."""
    random, places = np.random.default_rng(0), np.indices((16, 16))
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for index in range(40):
        inside = ((places - random.integers(3, 13, (2, 1, 1))) ** 2).sum(0) < 8
        picture = 60 + 120 * inside + random.integers(0, 60, inside.shape)
        for name, levels in (("images", picture), ("masks", 255 * inside)):
            Image.fromarray(levels.astype(np.uint8)).save(folder / name / f"{index}.png")
    return folder / "images"


def _written(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return path
