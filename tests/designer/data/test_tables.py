import io
import re

import numpy as np
import pandas as pd
import pytest

import cellcraft as cc
from cellcraft.data import coding, memory

CLEAN = """\
Length,Width,Soil,Kind
5.1,1200.5,clay,rose
4.9,-3,sand,iris
6.25,0.5,clay,iris
"""
INPUTS = np.float32([[5.1, 1200.5, 1, 0], [4.9, -3, 0, 1], [6.25, 0.5, 1, 0]])
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(text, label="Kind", written_as="utf-8", **options):
        path = tmp_path / "plants [1].csv"
        path.write_bytes(text.encode(written_as))
        return cc.data.load(path, label, **options)

    return load


SAVED_OTHERWISE = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "thousands": GERMAN.replace("1200,5", "1.200,5"),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "tabs": CLEAN.replace(",", "\t"),
    "title": f"My plants, 2020\n\n{GERMAN}",
    "padded title": f"My plants,,,\nSource:,the garden,,\n,,,\n{CLEAN}",
    "title as wide as the table": f"Plants,spring,north bed,final\n{CLEAN}",
    "separator named on top": f"sep=;\n{GERMAN}",
    "years as names": CLEAN.replace("Length,Width", "2019,2020"),
    "an accent stored in two ways": CLEAN.replace("clay", "cl\xe9", 1).replace("clay", "cle\u0301"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "byte-order mark": f"\ufeff{CLEAN}",
    "letter case": CLEAN.replace("Kind", " KIND "),
    "windows": CLEAN.replace("\n", "\r\n"),
    "spaces": CLEAN.replace(",", ", "),
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("text", SAVED_OTHERWISE.values(), ids=SAVED_OTHERWISE)
def test_a_table_as_people_save_it_gives_the_same_data(load, text):
    data = load(text)
    np.testing.assert_array_equal(data.inputs, INPUTS)
    assert (data.labels.tolist(), data.classes) == ([1, 0, 0], ("iris", "rose"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("4.9", "", "row 3, column Length: the value is missing"),
        ("5.1", "N/A", "row 2, column Length: the value is missing (N/A)"),
        ("-3", "three", "row 3, column Width: 'three' is not a number"),
        ("-3", "1 2", "row 3, column Width: '1 2' is not a number"),
        ("-3", "1-2", "row 3, column Width: '1-2' is not a number"),
        ("-3", "1e99", "row 3, column Width: '1e99' is too large"),
        ("-3", '"3,5"', "row 3, column Width: '3,5' is not a number like the others"),
        ("sand", "?", "row 3, column Soil: the value is missing"),
        ("sand", "Clay", "row 3, column Soil: 'Clay' is spelled 'clay'"),
        ("sand", "$12", "row 3, column Soil: '$12' is neither a plain number nor a category"),
        (",iris\n6", "\n\n6", "row 3, column Kind: the value is missing"),
        ("sand", "sand,wet", "row 3 has 5 cells"),
        ("sand", '"sand', "row 3: a quotation mark"),
        ("Kind", "Sort", "no column named 'Kind'. There are: Length, Width, Soil, Sort"),
        ("Width", "Length", "more than one column named 'Length'"),
        ("5.1,1200.5", ",", "row 2, column Length: the value is missing"),
        ("sand", "12 kg", "row 3, column Soil: '12 kg' is neither a plain number nor a category"),
        ("sand", "\uff15\uff0e\uff11", "is neither a plain number nor a category"),
        ("6.25,0.5,clay,iris", "Total,1197.5,,", "'Total' is not a number. If the row is a note"),
        ("6.25,0.5,clay,iris", "Source: the garden", "If the row is a note"),
        (CLEAN, "x,y,Kind\n1,5,2,5,a\n2,5,3,5,b", "row 2 has 5 cells, but the table has 3"),
        (CLEAN, "", "is empty"),
    ],
)
def test_a_fault_is_reported_by_row_and_column(load, old, new, message):
    with pytest.raises(cc.CellcraftError, match=re.escape(message)):
        load(CLEAN.replace(old, new))


def test_what_a_message_advises_works(load):
    assert len(load(CLEAN.replace("4.9", ""), missing="drop")) == 2
    assert load(CLEAN.replace("-3", "three"), categories=["width"]).inputs.shape == (3, 6)
    assert load(CLEAN.replace("sand", "$12"), ignore="Soil").inputs.shape == (3, 2)
    accented = CLEAN.replace("rose", "rosé")
    for encoding in ("cp1252", "utf-16"):
        with pytest.raises(cc.CellcraftError, match="encoding="):
            load(accented, written_as=encoding)
        assert load(accented, written_as=encoding, encoding=encoding).classes == ("iris", "rosé")


def test_a_number_that_can_be_read_in_two_ways_is_not_guessed(load):
    text = "Price;Kind\n1.200;a\n950;b\n"
    with pytest.raises(cc.CellcraftError, match="decimals or thousands"):
        load(text)
    assert load(text, decimal=",").inputs.tolist() == [[1200], [950]]


def test_a_table_without_a_header_loses_no_row(load):
    data = load(CLEAN.partition("\n")[2], None)
    np.testing.assert_array_equal(data.inputs, INPUTS)


def test_names_and_amounts_with_units_do_not_become_categories(load):
    text = "Weight,Kind\n" + "".join(f"{n} kg,{'ab'[n % 2]}\n" for n in range(40))
    with pytest.raises(cc.CellcraftError, match="column Weight"):
        load(text)


def test_numbers_as_labels_are_classes_or_amounts(load):
    rows = range(60)
    grades = load("x,Kind\n" + "".join(f"{n},{(3, 10, 5)[n % 3]}\n" for n in rows))
    assert (grades.classes, grades.labels[:3].tolist()) == (("3", "5", "10"), [0, 2, 1])
    prices = load("x,Kind\n" + "".join(f"{n},{1000 + 7 * n}\n" for n in rows))
    assert (prices.classes, prices.labels[1].tolist()) == ((), [1007])


def test_a_data_frame_is_read_as_its_file_is(load, tmp_path):
    load(CLEAN)
    frame = pd.read_csv(tmp_path / "plants [1].csv")
    np.testing.assert_array_equal(cc.data.load(frame, "kind").inputs, INPUTS)
    frame.loc[1, "Width"] = None
    with pytest.raises(cc.CellcraftError, match="row 1, column Width: the value is missing"):
        cc.data.load(frame)


def test_a_long_table_streams_from_disk_with_categories_that_come_late(load, monkeypatch):
    monkeypatch.setattr(coding, "CELLS_AT_A_TIME", 1)
    monkeypatch.setattr(memory, "SPOOL_BYTES", 1000)
    soils = ["sand"] * 300 + ["clay"] * 50
    text = "x,Soil,Kind\n" + "".join(f"{n},{soil},{n % 2}\n" for n, soil in enumerate(soils))
    data = load(text, stream=True)
    assert data.is_streamed
    assert data.inputs[[0, 349]].tolist() == [[0, 0, 1], [349, 1, 0]]


def test_a_header_is_found_without_the_name_of_the_label(load):
    data = load(SAVED_OTHERWISE["years as names"], None)
    np.testing.assert_array_equal(data.inputs, INPUTS)
    with pytest.raises(cc.CellcraftError, match="If it is the header, name the label"):
        load(SAVED_OTHERWISE["title as wide as the table"], None)


def test_a_column_of_row_numbers_is_pointed_out(load):
    data = load("Id,x,Kind\n" + "".join(f"{n + 1},{n % 7},{n // 15}\n" for n in range(30)))
    assert data.notes == ("Id only counts the rows, so consider ignoring it.",)


def test_a_data_frame_takes_labels_that_lie_apart():
    frame = pd.read_csv(io.StringIO(CLEAN))[::-1]
    kinds = frame.pop("Kind")
    for given in ((frame, kinds), (frame, kinds.to_numpy()), [(frame, list(kinds))]):
        data = cc.data.load(*given)
        np.testing.assert_array_equal(data.inputs, INPUTS[::-1])
        assert (data.labels.tolist(), data.classes) == ([0, 0, 1], ("iris", "rose"))
    with pytest.raises(cc.CellcraftError, match="3 rows, but the labels are 2"):
        cc.data.load(frame, kinds[:2])


def test_a_test_file_is_read_like_the_training_file(load):
    train, apart = load(CLEAN).normalize(), "soil,Kind,Width,Extra,Length\nsand,rose,-3,1,4.9\n"
    test = load(apart, like=train)
    np.testing.assert_array_equal(test.inputs, train.inputs[1:2])
    assert (test.labels.tolist(), test.encoding) == ([1], train.encoding)
    for old, new, message in (
        ("sand", "peat", "row 2, column Soil: the value 'peat' is not in the training data"),
        ("rose", "lily", "The class 'lily' is not in the training data"),
        ("Width", "Height", "no column named 'Width'"),
    ):
        with pytest.raises(cc.CellcraftError, match=message):
            load(apart.replace(old, new), like=train)
    with pytest.raises(cc.CellcraftError, match=r"other classes .* like=train"):
        cc.Trainer(cc.Design(), load(CLEAN), load(apart))
    with pytest.raises(cc.CellcraftError, match="not normalized alike"):
        cc.Trainer(cc.Design(), train, load(CLEAN))
