"""A sheet of an Excel or OpenDocument workbook."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cellcraft.data.headers import below_the_title
from cellcraft.data.labels import listed
from cellcraft.data.options import TableOptions, spelled
from cellcraft.data.sheets import Row, Sheet, as_cell
from cellcraft_kernel.errors import FileError, InvalidValueError

PROGRAM = Path(__file__).with_name("workbook_process.py")


@contextmanager
def sheet_of_workbook(path: Path, options: TableOptions) -> Iterator[Sheet]:
    wanted = json.dumps([options.sheet, options.earlier.get("sheet")])
    with tempfile.TemporaryFile() as file:
        command = [sys.executable, "-P", str(PROGRAM), str(path), wanted]
        run = subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=False)
        if run.returncode:
            last = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            cause = last.partition(": ")[2] or last
            if run.returncode != 1 or "limit exceeded" in cause:
                cause = "a sheet is too large. Delete any cells far outside the table"
            raise FileError(f"{path.name} cannot be read as a workbook: {cause:.200}.")
        file.seek(0)
        found = json.loads(file.readline())
        if (chosen := found["chosen"]) is None:
            lack = f"no sheet named {options.sheet!r:.60}" if options.sheet else "only empty sheets"
            raise InvalidValueError(f"{path.name} has {lack}. It has: {listed(found['names'])}.")
        title, notes = path.name + f' (sheet "{chosen}")' * (len(found["names"]) > 1), []
        if options.sheet is None and (others := [n for n in found["names"] if n != chosen]):
            notes.append(
                f'Read the sheet "{chosen}", and not {listed(others)}. For another, use '
                f"{spelled('sheet', others[0])}."
            )
        if merged := sorted(set(found["merged"])):
            notes.append(
                f"In row(s) {listed(merged, 3)}, merged cells fill only their first place."
            )
        rows = (Row(place, list(map(as_cell, row))) for place, row in map(json.loads, file))
        yield below_the_title(title, rows, options, notes)
