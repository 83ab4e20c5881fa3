import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import cellcraft as cc
from cellcraft.data.aligning import as_trained

AGES = [None if n % 4 == 0 else n * n for n in range(40)]
LINES = [
    "Id,Age,Port,Lived",
    *(f"{n},{age or ''},{('C', 'S', 'NA')[n % 3]},{'yn'[n % 2]}" for n, age in enumerate(AGES)),
]


@pytest.mark.parametrize("stream", [False, True])
def test_gaps_take_the_median_of_the_training_part(table, stream):
    data = table([*LINES, "40,1,C,"], missing="fill", stream=stream)
    assert data.encoding.steps[0].features[2:] == ["Port=C", "Port=S", "Port=(missing)"]
    assert "Left out 1 row(s) with a missing label." in data.notes
    train, test = data.split(0.5)
    median = np.nanmedian([AGES[int(n)] or np.nan for n in train.inputs[:][:, 0]])
    assert median != np.median([age for age in AGES if age])
    for part in (train, test, *train.split()):
        assert part.encoding == train.encoding
        for number, age, *port in part.inputs[:].tolist():
            assert (age, port.index(1)) == (AGES[int(number)] or median, number % 3)


def test_other_data_gets_the_trained_medians_and_origins(table):
    lines = [
        LINES[0],
        *(f"17000000{line.zfill(len(line) + (n < 10))}" for n, line in enumerate(LINES[1:])),
    ]
    train, _ = table(lines, missing="fill").split(normalize=True)
    later = [lines[0], *lines[21:]]
    met = as_trained(table(later, missing="fill").normalize(), train.encoding, None, None)
    np.testing.assert_allclose(met.data.inputs, table(later, like=train).inputs, atol=1e-5)


def test_a_raw_row_with_gaps_and_a_date_predicts_after_reopening(table, tmp_path):
    days = ["Day", *(f"{n % 28 + 1}/{n % 12 + 1}/2024" for n in range(40))]
    lines = [f"{day},{line}" for day, line in zip(days, LINES, strict=True)]
    train, test = table(lines, missing="fill").split(normalize=True)
    design = cc.templates.mlp()
    trainer = cc.Trainer(design, train, test, epochs=1)
    trainer.fit_network()
    trainer.train()
    trainer.model.save(tmp_path / "a.cellcraft")
    design.save(tmp_path / "a.json")
    model = cc.Model.load(tmp_path / "a.cellcraft")
    assert cc.Design.open(tmp_path / "a.json").encoding == train.encoding
    expected = trainer.model.predict(table([lines[0], lines[9]], like=train).inputs)
    row = {"Day": "9/9/2024", "Id": 8, "Age": None, "Port": "?"}
    dated = row | {"Day": datetime.date(2024, 9, 9), "Age": np.nan, "Port": None}
    for rows in ([row], pd.DataFrame([dated]), pl.DataFrame([dated])):
        np.testing.assert_allclose(model.predict_with_preprocess(rows), expected, atol=1e-6)
    assert len(model.predict_labels([dict.fromkeys(row)])) == 1


def test_what_cannot_be_filled_is_named(table):
    with pytest.raises(cc.CellcraftError, match="column b: every value is missing"):
        table(["a,b,c", "1,,x", "2,,y"], missing="fill")
    with pytest.raises(cc.CellcraftError, match="no medians"):
        table(LINES, missing="fill", like=table(LINES, missing="drop"))


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%Y", '"%B %d, %Y"',
     "%Y-%m-%dT%H:%M:%S.000Z", "%m/%d/%Y %I:%M %p", "%Y-%m-%d 01:00+01:00"],
)  # fmt: skip
def test_dates_become_days_and_places_in_the_year_and_week(table, form):
    dates = pd.to_datetime(["2024-01-02", "2024-07-02", "2001-12-31"])
    inputs = table(["When,label", *(f"{date:{form}},a" for date in dates)]).inputs
    assert inputs[:, 0].tolist() == (dates - pd.Timestamp(0)).days.tolist()
    np.testing.assert_allclose(inputs[:, 1:3], [[0, 1], [0, -1], [0, 1]], atol=0.04)
    assert inputs[0, 3:].tolist() == inputs[1, 3:].tolist() != inputs[2, 3:].tolist()


def test_a_time_of_day_is_a_further_cycle(table):
    data = table(["When,label", "2024-01-02 06:00,a", "2024-01-02 6:00 PM,b"])
    np.testing.assert_allclose(data.inputs[:, [0, 5, 6]], [[19724.25, 1, 0], [19724.75, -1, 0]])


def test_a_month_is_its_first_day(table):
    assert table(["When,label", "1970-02,a"]).inputs[0, 0] == 31


def test_the_order_of_day_and_month_is_not_guessed(table):
    lines = ["When,label", "01/02/1970,a"]
    with pytest.raises(cc.CellcraftError, match=r"row 2, column When: .* day_first=True"):
        table(lines)
    assert [table(lines, day_first=order).inputs[0, 0] for order in (True, False)] == [31, 1]
    assert table(lines, like=table([*lines, "13/02/1970,a"])).inputs[0, 0] == 31
    with pytest.raises(cc.CellcraftError, match="'02/13/1970' is not a date like the others"):
        table([*lines, "13/02/1970,a", "02/13/1970,a"])


def test_dates_that_cannot_be_read_as_such_are_named(table):
    serial = [f"{43831 + 3 * n},{40000 + 3 * n},{'yn'[n % 2]}" for n in range(20)]
    notes = table(["SaleDate,Update,Paid", *serial]).notes
    assert any("may be a spreadsheet's dates: SaleDate." in note for note in notes)
    with pytest.raises(cc.CellcraftError, match="year needs four digits"):
        table(["Day,Size,Paid", *(f"1/{n}/20,{n},{'yn'[n % 2]}" for n in range(1, 29))])
