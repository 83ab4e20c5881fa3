"""Whatever is left out, guessed or loses precision gets a note or an error."""

import numpy as np
import pandas as pd
import pytest

import cellcraft as cc
from cellcraft.data import coding
from tests import reference

WORDS = [
    f"{('small', 'big')[n % 2]},{('red', 'blue', 'tan')[n % 3]},{'yn'[n % 5 > 1]}"
    for n in range(30)
]
READINGS = [f"0.{n + 10},0.{n + 20},{'ab'[n % 2]}" for n in range(30)]
PEOPLE = [
    "age,job,pay",
    *(f"{20 + n * 1.5},{('clerk', 'cook', '?')[n % 3]},{'ab'[n % 2]}" for n in range(30)),
]


def noted(data, text):
    return any(text in note for note in data.notes)


@pytest.mark.parametrize(
    ("first", "rows", "advice"),
    [
        ([], WORDS, "header=True"),
        (["size,colour,sold"], WORDS, "header=False"),
        ([",size,colour,sold"], [f"r{n},{row}" for n, row in enumerate(WORDS)], "header=False"),
        ([], READINGS, "header=True"),
        (["400,410,label"], READINGS, "header=False"),
        (["400,410,variety"], READINGS, "header=False"),
        (["400,410,sugar"], [f"{n},{n % 7},{n / 8}" for n in range(30)], "header=False"),
        ([], ["0.15,0.25,rare", *READINGS[1:]], "header=True"),
        ([], [f"2024-01-{n + 1:02},{'ab'[n % 2]}" for n in range(30)], "header=True"),
    ],
)
def test_a_doubtful_header_loses_no_sample_and_adds_none(table, first, rows, advice):
    data = table([*first, *rows])
    assert len(data) == 30
    assert noted(data, advice)


def test_header_settles_it(table):
    numbers = ["400,410,420", *(f"{n},{n % 7},{n / 8}" for n in range(30))]
    assert table(numbers, header=True).encoding.steps[0].names == ("400", "410")
    assert len(table(["0,1,2", *numbers[1:]], header=False)) == 31
    assert len(table([",,5", *numbers], header=False, missing="fill")) == 32
    with pytest.raises(cc.CellcraftError, match="True, False or None, not 0"):
        table(numbers, header=0)


def test_a_repeated_header_is_no_sample(table):
    data = table(["size,colour,sold", *WORDS] * 2)
    assert (len(data), data.classes) == (60, ("n", "y"))
    assert noted(data, "repeats in row(s) 32")


@pytest.mark.parametrize(("usual", "stray"), [("1.037", "2,5"), ("1,037", "2.5")])
def test_one_stray_mark_does_not_make_thousands_of_the_rest(table, usual, stray):
    with pytest.raises(cc.CellcraftError, match=f"only {stray} suggests"):
        table(["a;label", *[f"{usual};y"] * 200, f"{stray};n"])
    data = table(["a;label", f"{usual};y", f"{stray};n"])
    assert data.inputs.tolist() == [[1037], [2.5]]
    assert noted(data, f"{usual} has thousands")


def test_a_decimal_comma_may_come_late(table, monkeypatch):
    monkeypatch.setattr(coding, "CELLS_AT_A_TIME", 1)
    assert table(["a;label", *["1;y"] * 200, "1,250;n"]).inputs[-1] == 1.25


def test_stored_numbers_do_not_follow_the_mark_of_a_text_column():
    frame = pd.DataFrame({"a": [1.037, 2.125], "b": ["2,5", "3,5"], "label": ["y", "n"]})
    np.testing.assert_allclose(cc.data.load(frame).inputs, [[1.037, 2.5], [2.125, 3.5]])


def test_unix_times_keep_their_precision(table):
    times = 1_700_000_000 + 2 * np.arange(60)
    lines = ["time,label", *(f"{time},{time % 4}" for time in times)]
    data = table(lines).normalize()
    expected = (times - times.mean()) / times.std()
    np.testing.assert_allclose(data.inputs[:, 0], expected, atol=1e-6)
    np.testing.assert_array_equal(table(lines[::31], like=data).inputs, data.inputs[30:31])
    assert noted(data, "precision: time")
    assert noted(cc.data.load(np.c_[times % 7, times]), "Feature(s) 1 ")
    assert noted(cc.data.load(times % 7, times), "The labels lose precision")


def test_no_column_is_replaced_or_left_out_in_silence(table, monkeypatch):
    frame = pd.DataFrame({"x": [1, 2], "label": [7, 9]}, pd.Index([3, 4], name="site"))
    data = cc.data.load(frame, ["a", "b"])
    assert (data.inputs.tolist(), data.classes) == ([[1, 7], [2, 9]], ("a", "b"))
    assert noted(data, "index (site)")
    assert cc.data.load(frame, frame["label"]).inputs.tolist() == [[1], [2]]
    monkeypatch.setattr(coding, "CELLS_AT_A_TIME", 1)
    assert noted(table(["x,,label", *["1,,a"] * 200, "1,5,b"]), "unnamed column(s) number 2")


def test_names_that_differ_in_letter_case_are_two_columns(table):
    (step,) = table(["r,R,label", "1,2,a"]).encoding.steps
    assert step({"r": 3, "R": 4}).tolist() == [3, 4]


def test_quotation_marks_in_sentences_join_no_rows(table):
    lines = ['"Good, I think\t1', "Bad, bad, bad\t0", 'It is 5"\t1', '"Fine" it is, no\t0'] * 3
    assert len(table(lines, "reviews.txt", categories="column 1")) == 12
    assert noted(table(["x,y,label", '1,"a,p', '2,b",q', "3,c,p"]), "join several lines")


def test_running_text_is_no_table(table):
    assert table([f"It was{' very,' * n} good.\t{n % 2}" for n in range(30)], "a.txt").tokenizer
    uneven, even = [f"It was{' very' * n} good." for n in range(30)], ["Well, it sat."] * 30
    for lines in (uneven, even, [" ".join(even)], ["The cat sat.", "A dog ran."] * 9):
        with pytest.raises(cc.CellcraftError, match="running text"):
            table(lines, "story.txt")


def test_like_takes_over_the_options(table):
    lines = ["id;Größe;job;pay;note", "a1;1.200;cook;x;-", "b2;950;?;y;-", "c3;3;clerk;y;-"]
    options = {"label": "pay", "decimal": ",", "missing": "drop", "ignore": ["id", "note"]}
    train = table(lines, written_as="cp1252", encoding="cp1252", **options)
    test = table(lines, written_as="cp1252", like=train)
    assert (test.inputs.tolist(), test.labels.tolist()) == ([[1200, 0, 1], [3, 1, 0]], [0, 1])
    with pytest.raises(cc.CellcraftError, match="the value is missing"):
        table(lines, like=train, encoding="utf-8-sig", missing="error")


def test_like_takes_over_nothing_more(table):
    dropped, kept = table(PEOPLE, missing="drop"), table(PEOPLE, categories="job")
    assert (len(table(PEOPLE, like=dropped)), len(table(PEOPLE, like=kept))) == (20, 30)


def test_a_test_file_may_have_a_title_stops_after_its_classes_or_no_labels(table):
    train = table(PEOPLE[1:], missing="fill")
    test = table(["|1x3 Cross validator", *(f"{row}." for row in PEOPLE[1:])], "a.test", like=train)
    np.testing.assert_array_equal(test.inputs, train.inputs)
    np.testing.assert_array_equal(test.labels, train.labels)
    assert noted(test, "'a.' as 'a'")
    bare = table(["job,extra,age", "Cook,5,30"], like=table(PEOPLE, missing="drop"))
    assert (bare.inputs.tolist(), bare.labels) == ([[30, 0, 1]], None)
    assert noted(bare, "lacks: extra")
    assert noted(bare, "'Cook' was read as 'cook'")


def test_real_reviews_are_split_into_their_rows():
    path = reference.path("data", "text", "amazon_cells_labelled.txt")
    data = cc.data.load(path, categories="column 1")
    assert data.class_counts() == {"0": 500, "1": 500}
    sentences = [line.split("\t")[0].strip() for line in path.read_text().splitlines()]
    assert [data.encoding.steps[0].categories[0][i] for i in data.inputs.argmax(1)] == sentences


def test_numbers_that_float32_holds_are_not_shifted(table):
    data = table(["year,id,label", "2019,1,a", "2020,123456789,b"])
    assert data.inputs[:, 0].tolist() == [2019, 2020]
    assert noted(data, "seven digits in: id")
    assert not cc.data.load(np.array([2019.0, 2020.0])).notes


def test_a_column_that_begins_with_gaps_may_hold_numbers(table, monkeypatch):
    monkeypatch.setattr(coding, "CELLS_AT_A_TIME", 1)
    data = table(["x,late,label", *["1,,a"] * 200, "2,2.5,b"], missing="FILL")
    assert data.inputs[[0, -1]].tolist() == [[1, 2.5], [2, 2.5]]


def test_a_total_and_a_doubtful_label_are_pointed_out(table):
    assert noted(table(["town,x,y", "Ayr,1,2.5", "Ely,2,1", "Total,3,3.5"]), "If it is a total")
    assert noted(table(["x,kind,seen", "1,a,yes", "2,b,yes"]), "Every label is 'yes'")
    with pytest.raises(cc.CellcraftError, match=r"is a date.* was taken for the labels"):
        table(["kind,x,day", "a,1,2024-01-02"])


def test_invisible_differences_make_no_category(table):
    assert table(["x,label", "1,dry clay", "2,dry\xa0clay"]).classes == ("dry clay",)
    with pytest.raises(cc.CellcraftError, match="is spelled 'clay' further up"):
        table(["x,label", "1,clay", "2,clay\u200b"])


def test_codes_that_are_read_as_numbers_are_pointed_out(table):
    assert noted(table(["zip,label", "01234,a", "90210,b"]), "categories=['zip']")
