"""Marks for tasks other than classifying."""

import numpy as np
import pytest

import cellcraft as cc
from cellcraft.bundled import TABLES
from cellcraft.lessons import EXERCISES, Exercise, checks, grade
from cellcraft.lessons.exercise import ExerciseError


def pricing(*ignored):
    table = cc.data.load(TABLES / "bicycles.csv", label="Price", ignore=ignored, missing="fill")
    trainer = cc.Trainer(cc.templates.mlp(), *table.split(normalize=True), epochs=5)
    trainer.fit_network()
    trainer.train()
    return trainer.design


def test_a_teachers_file_is_read_with_each_students_own_columns(tmp_path):
    design = pricing("Advert", "Fee", "Gears")
    rows = [line.split(",") for line in (TABLES / "new-bicycles.csv").read_text().splitlines()[1:]]
    said = cc.Model(design).predict_labels(
        [{"Kind": row[1], "Age": float(row[2]), "Motor": row[5]} for row in rows]
    )
    error = np.abs(np.ravel(said) - [float(row[3]) for row in rows]).mean()
    limits = error * 1.01, error * 0.99
    exercise = Exercise(
        "", "", [checks.score(lambda: TABLES / "new-bicycles.csv", "MAE", each) for each in limits]
    )
    assert [outcome.passed for outcome in exercise.check(design).outcomes] == [True, False]
    exercise.hand_in(design, tmp_path / "a")
    assert [mark.feedback.score for mark in grade(exercise, tmp_path)] == [1]


def test_a_column_that_gives_the_price_away_earns_no_score():
    feedback = EXERCISES["bicycles"].check(pricing("Advert"))
    assert [outcome.passed for outcome in feedback.outcomes] == [True, False, False]


def test_a_language_model_that_peeks_earns_no_score():
    lenient = Exercise("", "", [checks.score(lambda: cc.data.python_manual(32), "perplexity", 1e9)])
    (outcome,) = lenient.check(EXERCISES["honest-gpt"].start()).outcomes
    assert (outcome.passed, outcome.found) == (False, "it can see the future")


def test_a_teachers_slips_are_the_teachers():
    with pytest.raises(cc.CellcraftError, match="MAE"):
        checks.score(cc.data.wave, "mae", 1)
    with pytest.raises(ExerciseError, match=r"absent\.csv"):
        Exercise("", "", [checks.score(lambda: "absent.csv", "MAE", 1)]).check(cc.templates.mlp())
