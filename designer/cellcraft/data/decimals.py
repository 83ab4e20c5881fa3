"""Whether a table's numbers have a decimal point or a decimal comma."""

from collections import Counter
from collections.abc import Iterable

from cellcraft.data.numbers import possible_marks
from cellcraft.data.options import TableOptions, spelled
from cellcraft.data.sheets import Exact, Sheet
from cellcraft_kernel.errors import InvalidValueError

MOST_PER_PROOF = 10
"""How many numbers such as 1.037 become thousands on the strength of one such as 2,5."""
_NAMES = {".": "point", ",": "comma"}


class DecimalMark:
    """It is settled by the first rows that have a point or a comma in a number."""

    def __init__(self, sheet: Sheet, options: TableOptions) -> None:
        self._sheet, self._usual = sheet, options.earlier.get("mark")
        self.settled = options.decimal

    @property
    def mark(self) -> str:
        return self.settled or "."

    def consider(self, cells: Iterable[str]) -> None:
        if self.settled:
            return
        proofs, doubts = ({mark: Counter[str]() for mark in ".,"} for _ in range(2))
        written = Counter(c for c in cells if ("," in c or "." in c) and type(c) is not Exact)
        for cell, count in written.items():
            if len(marks := possible_marks(cell)) == 1:
                proofs[marks][cell] = count
            elif marks:
                doubts["," if "," in cell else "."][cell] = count
        if any(proofs.values()):
            self.settled = "." if proofs["."].total() >= proofs[","].total() else ","
            grouped, proof = doubts[_other(self.mark)], proofs[self.mark]
            if grouped.total() > MOST_PER_PROOF * proof.total():
                self._refuse(next(iter(grouped)), f", and only {next(iter(proof))} suggests which")
            if grouped:
                self._note(next(iter(grouped)), f"as in {next(iter(proof))}")
        elif doubtful := doubts[","] or doubts["."]:
            example = next(iter(doubtful))
            has_comma = "," in example
            if not self._usual and has_comma != (self._sheet.delimiter == ";"):
                self._refuse(example, "")
            self.settled = self._usual or ".,"[has_comma]
            if has_comma or self.settled == ",":
                self._note(example, "as in training" if self._usual else "as is usual with ;")

    def _note(self, example: str, reason: str) -> None:
        self._sheet.notes.append(
            f"The decimal mark was taken to be a {_NAMES[self.mark]}, {reason}, so {example} has "
            f"{'decimals' if self.mark in example else 'thousands'}. Otherwise, use "
            f"{spelled('decimal', _other(self.mark))}."
        )

    def _refuse(self, example: str, reason: str) -> None:
        raise InvalidValueError(
            f"In {self._sheet.title}, {example} could have decimals or thousands{reason}. Say what "
            f"the decimal mark is, with {spelled('decimal', '.')} or {spelled('decimal', ',')}."
        )


def _other(mark: str) -> str:
    return "," if mark == "." else "."
