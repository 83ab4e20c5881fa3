import pytest

import cellcraft as cc
from cellcraft_widgets.training.sweeping import parse_values
from tests.widgets.view import Refusal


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


@pytest.mark.parametrize("line", ["Conv2d 16", "Dense", "Dropout", "MaxPool2d", "LSTM", "Concat"])
def test_each_example_in_the_form_can_be_typed_as_it_stands(watch, line):
    view = watch()
    for field in view.ask("sweep_fields", node=view.add(line))["fields"]:
        view.ask("vary", key=field["key"], text=field["example"])
        assert view.design.settings["sweep"][field["key"]] == field["example"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("out_channels", "a, b"), ("out_channels", "0, 4"), ("out_channels", "1.5 to 4")],
)
def test_a_value_that_the_attribute_never_takes_is_refused_at_once(watch, name, text):
    view = watch()
    with pytest.raises(Refusal, match=f"{name}.* must be"):
        view.ask("vary", key=f"{view.add('Dense')}.{name}", text=text)
    assert "sweep" not in view.design.settings
