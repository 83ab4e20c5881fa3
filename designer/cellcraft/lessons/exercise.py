"""An exercise: a task, a design to start from, and checks that answer with hints."""

from __future__ import annotations

import html
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from cellcraft.api.design import Design
from cellcraft.nn.cell import Cell
from cellcraft_kernel.errors import (
    CellcraftError,
    FileError,
    InvalidTypeError,
    InvalidValueError,
    LimitError,
)


class ExerciseError(CellcraftError):
    """A mistake in the exercise, and not in an answer to it."""


@dataclass(frozen=True)
class Check:
    """`test` returns whether the design passes, or that and what was found: `(False, "62%")`."""

    goal: str
    test: Callable[[Design], Any]
    hint: str = ""
    is_slow: bool = False
    """Whether it runs the network on data, and so waits for a click beside the canvas."""


class Outcome(NamedTuple):
    goal: str
    passed: bool | None
    """None where a slow check was left out."""
    found: str
    hint: str


@dataclass(frozen=True, repr=False)
class Feedback:
    """True if every check passed. Only the first that failed gives its hint."""

    title: str
    outcomes: tuple[Outcome, ...]

    @property
    def score(self) -> int:
        return sum(bool(outcome.passed) for outcome in self.outcomes)

    def __bool__(self) -> bool:
        return self.score == len(self.outcomes)

    @property
    def hint(self) -> str:
        return next((outcome.hint for outcome in self.outcomes if outcome.passed is False), "")

    def _lines(self) -> list[str]:
        marks = {True: "✓", False: "✗", None: "○"}
        lines = [
            f"{marks[o.passed]} {o.goal}{f' ({o.found})' * bool(o.found)}" for o in self.outcomes
        ]
        return [*lines, "Well done." if self else f"Hint: {self.hint}" * bool(self.hint)]

    def __repr__(self) -> str:
        return "\n".join([self.title, *filter(None, self._lines())])

    def _repr_html_(self) -> str:
        lines = "<br>".join(map(html.escape, filter(None, self._lines())))
        return f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.5">{lines}</div>'


@dataclass(frozen=True, repr=False)
class Exercise:
    """`cc.Designer(exercise, path=…)` opens `start()` with the checks under the canvas."""

    title: str
    task: str
    checks: Sequence[Check]
    start: Callable[[], Design] = Design

    def check(self, answer: Any, *inputs: Any, quick: bool = False) -> Feedback:
        """Check a Design, a Designer's design, or a Cell with example `inputs`."""
        design = _design_of(answer, inputs)
        outcomes = []
        for check in self.checks:
            result: Any = None, ""
            try:
                result = result if quick and check.is_slow else check.test(design)
            except (ExerciseError, FileError, OSError, ImportError, NameError) as error:
                raise ExerciseError(
                    f'The exercise is at fault, and not the answer. Its check "{check.goal}" '
                    f"failed: {error}"
                ) from error
            except LimitError as error:
                result = False, str(error).rstrip(".")
            except CellcraftError:
                # The error's own message would often give the solution away.
                result = False, "it cannot be checked yet"
            passed, found = result if isinstance(result, tuple) else (bool(result), "")
            verdict = None if passed is None else bool(passed)
            outcomes.append(Outcome(check.goal, verdict, found, check.hint))
        return Feedback(self.title, tuple(outcomes))

    def hand_in(self, answer: Any, path: str | os.PathLike[str], *inputs: Any) -> Path:
        """Write the one file to hand in, weights included. Name it after yourself.

        A Cell needs example `inputs`.
        """
        design, file = _design_of(answer, inputs), Path(path)
        file = file if file.suffix == ".cellcraft" else file.with_name(f"{file.name}.cellcraft")
        if any(problem.severity == "error" for problem in design.problems):
            raise InvalidValueError(
                "The network does not run yet, so it makes no model file. Mend what the Problems "
                "tab lists, or hand in its .design.json file as it is."
            )
        design.export(file)
        return file

    def __repr__(self) -> str:
        return f"{self.title}: {self.task}"


def _design_of(answer: Any, inputs: tuple[Any, ...]) -> Design:
    if isinstance(answer, Cell):
        return Design.from_cell(answer, *inputs)
    design = answer if isinstance(answer, Design) else getattr(answer, "design", None)
    if not isinstance(design, Design):
        raise InvalidTypeError(f"An answer is a Design, a Designer or a Cell, not {answer!r:.60}.")
    return design
