import pytest

import cellcraft as cc


@pytest.fixture
def table(tmp_path):
    """Write lines to a file, and load it."""

    def table(lines, name="table.csv", written_as="utf-8", **options):
        (tmp_path / name).write_bytes("".join(f"{line}\n" for line in lines).encode(written_as))
        return cc.data.load(tmp_path / name, **options)

    return table
