"""Marking a folder of submissions. Opening one reads numbers and structure, and runs no code."""

import csv
import io
import os
import runpy
import warnings
from pathlib import Path
from typing import NamedTuple

from cellcraft.api.design import Design
from cellcraft.catalogue import suggestion
from cellcraft.lessons.course import EXERCISES
from cellcraft.lessons.exercise import Exercise, Feedback
from cellcraft_kernel.errors import FileError, InvalidValueError
from cellcraft_kernel.files import write_atomically

SUFFIXES = (".cellcraft", ".design.json")


class Mark(NamedTuple):
    student: str
    """The file's path in the folder, without its suffix."""
    feedback: Feedback | None
    trouble: str = ""
    """Why the file could not be marked."""


def find_exercise(name: str) -> Exercise:
    """One of the course's, or `file.py:variable` for a teacher's own, which runs that file."""
    file, _, variable = name.rpartition(":")
    if not file.endswith(".py"):
        if name not in EXERCISES:
            raise InvalidValueError(
                f"There is no exercise {name!r}.{suggestion(name, EXERCISES)} The course has "
                f"{', '.join(EXERCISES)}; name your own as file.py:variable."
            )
        return EXERCISES[name]
    if not Path(file).is_file():
        raise FileError(f"There is no file {file}.")
    found = runpy.run_path(file).get(variable)
    if not isinstance(found, Exercise):
        raise InvalidValueError(f"{file} has no Exercise named {variable!r}.")
    return found


def grade(
    exercise: Exercise, folder: str | os.PathLike[str], table: str | os.PathLike[str] | None = None
) -> list[Mark]:
    """Mark each file in the folder and below it, and write the marks to the CSV file `table`."""
    root = Path(folder)
    if not root.is_dir():
        raise FileError(f"{folder} is not a folder.")
    skipped = Path(table).resolve() if table else None
    files = [
        path
        for path in sorted(root.rglob("*"))
        if path.is_file()
        and path.resolve() != skipped
        and not path.name.lower().endswith(".design.safetensors")
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
    ]
    marks = [_mark(exercise, path, path.relative_to(root).as_posix()) for path in files]
    if table is not None:
        write_atomically(table, _as_csv(exercise, marks).encode("utf-8-sig", "replace"))
    return marks


def _mark(exercise: Exercise, path: Path, name: str) -> Mark:
    suffix = next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), None)
    if suffix is None:
        return Mark(name, None, f"It is not a {' or '.join(SUFFIXES)} file.")
    student = name[: -len(suffix)]
    try:
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always", UserWarning)
            feedback = exercise.check(Design.open(path))
        return Mark(student, feedback, " ".join(str(warning.message) for warning in said))
    except Exception as error:  # A teacher's check may fail in any way on an odd design.
        return Mark(student, None, str(error) or type(error).__name__)


def spreadsheet_text(cell: str) -> str:
    """A spreadsheet takes what starts with a sign or a digit for a formula, a number or a date."""
    is_plain = cell[:1].isalpha() and cell.lower() not in ("true", "false")
    return cell if is_plain or not cell else f"'{cell}"


def _as_csv(exercise: Exercise, marks: list[Mark]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    goals = [spreadsheet_text(check.goal) for check in exercise.checks]
    writer.writerow(["student", "score", "out of", *goals, "note"])
    for student, feedback, trouble in marks:
        outcomes = feedback.outcomes if feedback is not None else ()
        passes = [int(bool(outcome.passed)) for outcome in outcomes] or [0] * len(goals)
        found = [f"{o.goal}: {o.found}." for o in outcomes if o.found and not o.passed]
        note = " ".join(filter(None, [trouble, *found]))
        writer.writerow(
            [spreadsheet_text(student), sum(passes), len(goals), *passes, spreadsheet_text(note)]
        )
    return text.getvalue()
