import datetime

import numpy as np
import pandas as pd
import pytest

import cellcraft as cc
from cellcraft.cli.samples import batches
from cellcraft.design.weights.meaning import Meaning
from cellcraft_kernel.data.preprocessing import make_batch

DAYS = [str(datetime.date(2024, 1, 1) + datetime.timedelta(n)) for n in range(60)]
ROWS = [f"{day},{n}" for n, day in enumerate(DAYS)]


@pytest.fixture
def series(tmp_path):
    def read(rows, header="Date,Temp", **options):
        (tmp_path / "series.csv").write_text("\n".join([header, *rows]), "utf-8")
        return cc.data.series(tmp_path / "series.csv", **{"window": 5, "target": "temp"} | options)

    return read


def test_windows_are_split_in_order_and_scaled_by_the_past(series):
    data = series(ROWS, horizon=3)
    assert (data.inputs.shape, data.task, data.encoding.label) == ((53, 5, 1), "forecast", "Temp")
    assert [*data.inputs[7, :, 0], *data.labels[7]] == list(range(7, 15))
    train, test = data.split()
    assert train.labels.max() + 1 == test.labels.min()
    scaled = data.split(normalize=True)[1]
    assert scaled.encoding.input_scale.mean == pytest.approx((train.inputs.mean(),))
    assert scaled.encoding.last_values(scaled.inputs) == pytest.approx(test.labels[:, :1] - 1)
    assert Meaning.from_text(Meaning(scaled.encoding).to_text(), "").encoding == scaled.encoding


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        (ROWS[::-1], "were sorted"),
        (ROWS[:9] + ROWS[12:], "4 days after 2024-01-09"),
        (ROWS + ROWS[-1:], "repeat a time, and count as steps: 2024-02-29"),
        ([*ROWS[:9], "2024-01-09 12:00,8.5", *ROWS[9:]], "12 hours after 2024-01-09"),
    ],
)
def test_irregular_times_are_named(series, rows, note):
    data = series(rows)
    assert note in " ".join(data.notes)
    assert (np.diff(data.labels[:, 0]) >= 0).all()


def test_months_are_even_and_a_time_may_lie_in_several_columns(series):
    data = series([f"{n // 12 + 2000},{n % 12 + 1},{n}" for n in range(30)], "Year,Month,Temp")
    assert (data.notes, data.inputs.shape[2]) == (('The time is in "Year" and "Month".',), 1)
    assert series([row.replace("-", "") for row in ROWS]).notes == ('The time is in "Date".',)
    quarters = [f"{n // 4 + 2000},{n % 4 + 1},{n}" for n in range(30)]
    assert len(series(quarters, "Year,Quarter,Temp").notes) == 1
    assert len(series([row.replace(",", "Q", 1) for row in quarters]).notes) == 1
    hours = [f"{DAYS[n // 24]},{n % 24}:00,{n}" for n in range(50)]
    assert series(hours[::-1], "Day,Clock,Temp").labels[0] == 5
    with pytest.raises(cc.CellcraftError, match="several series"):
        series(ROWS * 2)


def test_a_gap_takes_the_value_before_it_and_is_no_label(series):
    rows = [*ROWS[:10], f"{DAYS[10]},", *ROWS[11:]]
    with pytest.raises(cc.CellcraftError, match="row 12, column Temp"):
        series(rows)
    data = series(rows, missing="fill")
    assert data.labels[:7, 0].tolist() == [5, 6, 7, 8, 9, 11, 12]
    assert data.inputs[5, :, 0].tolist() == [6, 7, 8, 9, 9]
    assert (make_batch([6, 7, 8, 9, None], data.encoding.steps, "x") == data.inputs[5]).all()


def test_a_raw_history_of_any_form_gives_its_last_window():
    frame = pd.DataFrame({"Date": DAYS, "Sky": ["sun", "rain"] * 30, "Temp": np.arange(60.0)})
    data = cc.data.series(frame, "Temp", window=5)
    steps, past = data.encoding.steps, frame[:-1]
    for history in (past, past[::-1], [past], past[["Temp", "Sky"]].to_numpy().tolist()):
        assert (make_batch(history, steps, "x") == data.inputs[-1:]).all()
    with pytest.raises(cc.CellcraftError, match="needs the last 5 rows"):
        make_batch(frame[:3], steps, "x")
    indexed = frame.set_index(pd.to_datetime(frame["Date"]))["Temp"]
    for source in (indexed[::-1], np.arange(60.0)):
        alone = cc.data.series(source, window=5)
        assert (alone.inputs == data.inputs[..., :1]).all()
    for windows in (alone.inputs[:4], alone.inputs[:4, :, 0]):
        assert (make_batch(windows, alone.encoding.steps, "x") == alone.inputs[:4]).all()


def test_a_series_that_lies_apart_is_read_like_the_training_data(series):
    skies = [("fog", "rain", "sun")[n % 3 if n < 30 else 1 + n % 2] for n in range(60)]
    rows = [f"{row},{sky},x{n}" for n, (row, sky) in enumerate(zip(ROWS, skies, strict=True))]
    train = series(rows, "Date,Temp,Sky,Id", horizon=2, ignore=["Id"]).normalize()
    later = [f"{skies[n]},{n},{DAYS[n]},1" for n in range(40, 60)]
    test = series(later, "Sky,Temp,Date,More", target=None, window=30, like=train)
    assert test.encoding == train.encoding
    np.testing.assert_allclose(test.inputs, train.inputs[40:])
    np.testing.assert_allclose(test.labels, train.labels[40:])
    assert "Left out what the training data lacks: More." in test.notes
    with pytest.raises(cc.CellcraftError, match="'snow' is not in the training data"):
        series([*later, "snow,60,2024-03-01,1"], "Sky,Temp,Date,More", like=train)


def test_the_command_line_forecasts_from_a_file_as_training_read_it(series, tmp_path):
    rows = [f"{2000 + n // 12};{n % 12 + 1};1.{n:03},5;{'ab'[n % 2]}" for n in range(30)]
    data = series(rows[::-1], "Year;Month;Temp;Sky").normalize()
    design = cc.templates.forecaster(3, 1, 4)
    design.meaning = Meaning(data.encoding)
    model = cc.Model(design)
    ((_, (got,)),) = batches(design, model, [tmp_path / "series.csv"], {})
    history = [{"Temp": 1000.5 + n, "Sky": "ab"[n % 2]} for n in range(30)]
    np.testing.assert_allclose(got, model.preprocess([history]))
