"""Which reader opens which kind of table."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cellcraft.data.delimited import sheet_of_text
from cellcraft.data.options import TableOptions
from cellcraft.data.records import sheet_of_json_lines, sheet_of_parquet
from cellcraft.data.sheets import Sheet
from cellcraft.data.workbooks import sheet_of_workbook
from cellcraft_kernel.errors import FileError, InvalidValueError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SHEET_READERS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".data", ".test", ".dat"), sheet_of_text),
    **dict.fromkeys(WORKBOOK_SUFFIXES, sheet_of_workbook),
    **dict.fromkeys((".jsonl", ".ndjson"), sheet_of_json_lines),
    **dict.fromkeys((".parquet", ".pq"), sheet_of_parquet),
}
TABLE_SUFFIXES = tuple(_SHEET_READERS)


def check_sheet(file: Path, options: TableOptions) -> None:
    if options.sheet is not None and file.suffix.lower() not in WORKBOOK_SUFFIXES:
        raise InvalidValueError(f"{file.name} is no workbook, so it has no sheet to choose.")


@contextmanager
def opened_table(file: Path, options: TableOptions) -> Iterator[Sheet]:
    check_sheet(file, options)
    if file.suffix.lower() not in TABLE_SUFFIXES:
        raise FileError(
            f"{file.name} is not a table: CSV, TSV, a workbook, Parquet or JSON Lines (.jsonl)."
        )
    with _SHEET_READERS[file.suffix.lower()](file, options) as sheet:
        yield sheet
