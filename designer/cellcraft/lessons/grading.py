"""Marking a folder of submissions. Opening one reads numbers and structure, and runs no code."""

import csv
import io
import os
import runpy
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tqdm.auto import tqdm

from cellcraft.api.design import Design
from cellcraft.catalogue import suggestion
from cellcraft.design.storage import DesignFile
from cellcraft.lessons.course import EXERCISES
from cellcraft.lessons.exercise import Exercise, ExerciseError, Feedback
from cellcraft.lessons.limits import Limits, run_within
from cellcraft_kernel.arguments import check_count, check_positive
from cellcraft_kernel.devices import cpu
from cellcraft_kernel.errors import FileError, InvalidValueError, LimitError
from cellcraft_kernel.files import read_bytes, write_atomically
from cellcraft_kernel.machine import free_memory

SUFFIXES = (".cellcraft", ".design.json")
SECONDS, MEGABYTES = 30.0, 4000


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
    sys.path.insert(0, str(Path(file).resolve().parent))  # As for a script, and for its checks.
    try:
        found = runpy.run_path(file).get(variable)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f" in line {each.lineno}" for each in frames if each.filename == file][-1:])
        raise ExerciseError(f"{file} fails{line}: {type(error).__name__}: {error}") from error
    if not isinstance(found, Exercise):
        raise InvalidValueError(f"{file} has no Exercise named {variable!r}.")
    return found


def grade(
    exercise: Exercise,
    folder: str | os.PathLike[str],
    table: str | os.PathLike[str] | None = None,
    seconds: float = SECONDS,
    megabytes: int = MEGABYTES,
    progress: bool = True,
) -> list[Mark]:
    """Mark each file in the folder and below it, and write the marks to the CSV file `table`.

    Each submission may take so much time and memory. A mistake in the exercise raises an error.
    Then, and for a folder with nothing to mark, the table is left as it is.
    """
    most_bytes = min(check_count("megabytes", megabytes) * 2**20, free_memory() // 2)
    limits = Limits(check_positive("seconds", seconds), most_bytes)
    root = Path(folder)
    if not root.is_dir():
        raise FileError(f"{folder} is not a folder.")
    if not (files := _handed_in(root, table)):
        return []
    _rehearse(exercise)
    marks = [
        _mark(exercise, path, path.relative_to(root).as_posix(), limits)
        for path in tqdm(files, "Marking", unit="file", disable=not progress)
    ]
    if table is not None:
        write_atomically(table, _as_csv(exercise, marks).encode("utf-8-sig", "replace"))
    return marks


def _handed_in(root: Path, table: str | os.PathLike[str] | None) -> list[Path]:
    """The files that get a row: all but hidden ones, the marks, and a design's own weights."""
    files = [
        path
        for path in sorted(root.rglob("*"))
        if path.is_file()
        and not (table and path.resolve() == Path(table).resolve())
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(root).parts)
    ]
    weights = {DesignFile(path).weights_path for path in files if path.suffix.lower() == ".json"}
    return [path for path in files if path.absolute() not in weights]


def _rehearse(exercise: Exercise) -> None:
    """Meet the teacher's mistakes, and load the data and the kernels, on nobody's time."""
    cpu.warm()
    try:
        start = exercise.start()
    except Exception as error:
        raise ExerciseError(f"The exercise's start fails: {error}") from error
    _checked(exercise, lambda: start)


def _mark(exercise: Exercise, path: Path, name: str, limits: Limits) -> Mark:
    suffix = next((suffix for suffix in SUFFIXES if name.lower().endswith(suffix)), None)
    if suffix is None:
        return Mark(name, None, f"It is not a {' or '.join(SUFFIXES)} file.")
    student = name[: -len(suffix)]
    try:
        return Mark(student, *run_within(limits, lambda: _checked(exercise, lambda: _open(path))))
    except LimitError as error:
        return Mark(student, None, str(error))


def _checked(exercise: Exercise, answer: Callable[[], Design]) -> tuple[Feedback | None, str]:
    try:
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always", UserWarning)
            feedback = exercise.check(answer())
        return feedback, " ".join(str(warning.message) for warning in said)
    except ExerciseError:
        raise
    except Exception as error:  # A teacher's check may fail in any way on an odd design.
        return None, str(error) or type(error).__name__


def _open(path: Path) -> Design:
    """A design file has only the weights under its own name. Those it names may be anyone's."""
    if path.suffix.lower() != ".json":
        return Design.open(path)
    if (weights := DesignFile(path).weights_path).is_file():
        return Design.open(path, weights)
    design = Design.from_json(read_bytes(path).decode("utf-8-sig"))
    if design.parameters:
        warnings.warn(f"There is no {weights.name}, so it was marked untrained.", stacklevel=1)
    return design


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
