import pytest

import cellcraft as cc
from cellcraft_widgets.training.sweeping import parse_values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("8, 16,32,", [8, 16, 32]),
        ("same, 'valid'", ["same", "valid"]),
        ("3, (1, 5)", [3, (1, 5)]),
        ("1 to 4", range(1, 5)),
        ("1e-4 to 0.1", (0.0001, 0.1)),
    ],
)
def test_values_are_read_as_people_type_them(text, values):
    assert parse_values(text) == values


@pytest.mark.parametrize("text", ["8 16", "open('x')", "1 to 2, 3", "(" * 1000])
def test_anything_else_is_refused_with_an_example(text):
    with pytest.raises(cc.CellcraftError, match="Write values as"):
        parse_values(text)
