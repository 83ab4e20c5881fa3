"""Every kind of table gives the same data as a clean CSV file."""

import datetime
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import cellcraft as cc

NAMES = ["Length", "Count", "Soil", "Sown", "Kind"]
ROWS = [
    [1.037, 1200, "dry clay", datetime.date(2024, 1, 31), "rose"],
    [None, -3, "sand", datetime.date(2024, 2, 1), "iris"],
    [2.125, 0, "dry clay", datetime.date(2023, 7, 4), "iris"],
]
FRAME = pd.DataFrame(ROWS, columns=NAMES)
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def open_document(path):
    def cell(value):
        kind = {str: "string", datetime.date: "date"}.get(type(value), "float")
        key = "value" if kind == "float" else f"{kind}-value"
        typed = f'office:value-type="{kind}" office:{key}="{value}"' * (value is not None)
        return f"<table:table-cell {typed}/>"

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, r))}</table:table-row>" for r in [NAMES, *ROWS]
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="A">{rows}</table:table>')


def json_lines(path):
    sparse = [{key: value for key, value in r.items() if value is not None} for r in RECORDS]
    path.write_text("".join(f"{json.dumps(record, default=str)}\r\n\n" for record in sparse))


WRITERS = {
    "a.xlsx": lambda path: workbook(
        path, Empty=[], Cover=[["About"]], A=[[], ["Plants"], *([None, *r] for r in [NAMES, *ROWS])]
    ),
    "a.ods": open_document,
    "a.parquet": lambda path: FRAME.set_axis([7, 3, 5]).to_parquet(path),
    "a.jsonl": json_lines,
    "a.data": lambda path: FRAME.to_csv(path, sep=" ", index=False, na_rep="?"),
    "a.txt": lambda path: path.write_text(
        "".join(
            "".join(f"{'?' if c is None else c!s:>12}" for c in r) + "\n" for r in [NAMES, *ROWS]
        )
    ),
    "polars": lambda _: pl.DataFrame(RECORDS),
    "lazy": lambda _: pl.LazyFrame(RECORDS),
    "arrow": lambda _: pa.Table.from_pylist(RECORDS),
    "pandas": lambda _: FRAME.astype({"Sown": "datetime64[s]", "Count": "Int64"}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_it_gives_the_same_data_as_a_csv_file(tmp_path, name):
    FRAME.to_csv(tmp_path / "a.csv", index=False)
    expected = cc.data.load(tmp_path / "a.csv", missing="fill")
    frame = WRITERS[name](tmp_path / name)
    data = cc.data.load(tmp_path / name if "." in name else frame, missing="fill")
    assert (data.encoding, data.labels.tolist()) == (expected.encoding, [1, 0, 0])
    np.testing.assert_array_equal(data.inputs, expected.inputs)
    np.testing.assert_allclose(data.inputs[:, :2], [[1.037, 1200], [1.581, -3], [2.125, 0]])


def test_a_sheet_is_chosen_or_named_in_a_note(tmp_path):
    path = workbook(
        tmp_path / "a.xlsx", Old=[["x", "y"], [1, "a"]], New=[[], ["x", "y"], [2, "a"], ["?", "a"]]
    )
    assert 'Read the sheet "Old", and not New' in cc.data.load(path).notes[0]
    train = cc.data.load(path, sheet="new", missing="drop")
    assert train.inputs.tolist() == cc.data.load(path, like=train).inputs.tolist() == [[2]]
    with pytest.raises(cc.CellcraftError, match="row 4, column x: the value is missing"):
        cc.data.load(path, sheet="New")
    with pytest.raises(cc.CellcraftError, match=r"no sheet named 'Next'\. It has: Old, New"):
        cc.data.load(path, sheet="Next")


@pytest.mark.parametrize(
    ("name", "lines", "message"),
    [
        ("a.xlsx", ["x,y"], "a.xlsx cannot be read as a workbook"),
        ("a.parquet", ["x,y"], "a.parquet cannot be read as Parquet"),
        ("a.jsonl", ['{"x": 1, "y": 2}', '{"x": 1,'], "row 2: each line must be one JSON object"),
        ("a.jsonl", ['[{"x": 1, "y": 2}]'], "row 1: each line must be one JSON object"),
        ("a.jsonl", ['{"x": 1, "x": 2}'], "a key occurs twice"),
        ("a.jsonl", ['{"x": [1, 2], "y": 2}'], r"row 1, column x: \[1, 2\] is not one value"),
        ("a.data", ["1.5  2  3"] * 5 + ["1.5     3"], "row 6 has 2 cells"),
    ],
)
def test_a_fault_is_named(table, name, lines, message):
    with pytest.raises(cc.CellcraftError, match=message):
        table(lines, name)


def test_spaces_and_a_tab_divide_one_row(table):
    data = table([f'1{n}.0   8   30{n}.5\t"car {n % 2}"' for n in range(4)], "a.data")
    assert (data.inputs[1].tolist(), data.classes) == ([11, 8, 301.5], ("car 0", "car 1"))


def test_comments_above_aligned_columns_are_a_title(table):
    data = table(["# Run 7", "# made in 2024 by a probe", "1 2 3.5", "4 5 6.5"], "a.dat")
    assert data.inputs.tolist() == [[1, 2], [4, 5]]
    assert "begin in row 3" in data.notes[0]
