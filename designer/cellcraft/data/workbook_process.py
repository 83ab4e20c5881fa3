"""The program that reads one sheet of a workbook, given the file and JSON that names the sheet.

calamine lays a sheet out as one block of up to 100 million cells, so that one stray cell far from
the table can take gigabytes, and it ends its process if they cannot be had. Hence a process apart.

It prints lines of JSON: first what it found, and then each row that is not empty, after its number.
"""

import json
import sys

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def main(path: str, wanted: str | None, preferred: str | None) -> None:
    with open(path, "rb") as file:  # noqa: PTH123  (so that the content tells the format)
        book = CalamineWorkbook.from_filelike(file)
    sheets = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    choices = [name for name in names if name.casefold() == (wanted or preferred or "").casefold()]
    if wanted is None:
        choices += [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    sheet = None
    for each in map(book.get_sheet_by_name, choices):
        is_table = wanted is not None or min(each.height, each.width) > 1
        if is_table or (sheet is None and each.height):
            sheet = each
        if is_table:
            break
    merged = [start[0] + 1 for start, end in (sheet and sheet.merged_cell_ranges) or ()]
    print(json.dumps({"names": names, "chosen": sheet and sheet.name, "merged": merged}))
    for place, row in enumerate(sheet.iter_rows() if sheet and sheet.height else (), 1):
        if row.count("") < len(row):
            print(json.dumps([place, row], default=str))


if __name__ == "__main__":
    main(sys.argv[1], *json.loads(sys.argv[2]))
