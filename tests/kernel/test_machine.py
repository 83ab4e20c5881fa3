import stat
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from PIL import Image

import cellcraft as cc
from cellcraft_kernel import files
from cellcraft_kernel.machine import free_memory
from tests.kernel.containers import contain


def group(folder, limit, used, cached=0):
    counts = f"anon {used - cached}\nactive_file {cached // 2}\ninactive_file {cached // 2}\n"
    entries = {"max": limit, "current": used, "stat": counts}
    return {f"{folder}memory.{name}": text for name, text in entries.items()}


VERSION_1 = {
    "memory/hub/memory.limit_in_bytes": 2000,
    "memory/hub/memory.usage_in_bytes": 1900,
    "memory/hub/memory.stat": "inactive_file 1\ntotal_inactive_file 300\n",
}


@pytest.mark.parametrize(
    ("groups", "entries", "expected"),
    [
        ("", {}, 9000),
        ("0::/\n", group("", "max", 500), 9000),
        ("0::/\n", group("", 2000, 1500), 500),
        ("0::/\n", group("", 2000, 1990, cached=1000), 1010),
        ("0::/\n", group("", 2000, 2100), 0),
        ("0::/\n", group("", 50000, 100), 9000),
        ("0::/hub/a\n", group("hub/a/", 2000, 100) | group("hub/", 4000, 3800), 200),
        ("4:memory:/hub\n", VERSION_1, 400),
    ],
)
def test_free_memory_counts_the_containers_other_processes_and_not_its_cache(
    tmp_path, monkeypatch, groups, entries, expected
):
    contain(monkeypatch, tmp_path, groups, entries)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=9000))
    assert free_memory() == expected


def test_pictures_that_a_nearly_full_container_cannot_hold_are_streamed(tmp_path, monkeypatch):
    for index in range(8):
        (folder := tmp_path / "pictures" / "ab"[index % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((64, 64), index, np.uint8)).save(folder / f"{index}.png")
    assert not cc.data.load(tmp_path / "pictures").is_streamed
    contain(monkeypatch, tmp_path, "0::/\n", group("", 2**31, 2**31 - 50_000))
    assert cc.data.load(tmp_path / "pictures").is_streamed


def hold_open(monkeypatch, refusals):
    """Have renaming fail so many times, as it does on Windows while the file is open."""
    replace, left = Path.replace, iter(range(refusals))

    def refuse(source, target):
        if next(left, None) is not None:
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse)


def test_saving_waits_for_a_program_that_has_the_file_open(tmp_path, monkeypatch):
    design = cc.templates.lenet5()
    hold_open(monkeypatch, 5)
    design.save(tmp_path / "net.design.json")
    assert cc.Design.open(tmp_path / "net.design.json").to_json() == design.to_json()


def test_a_file_that_stays_open_is_left_whole_and_the_error_says_why(tmp_path, monkeypatch):
    (path := tmp_path / "marks.csv").write_text("old")
    hold_open(monkeypatch, 10**9)
    monkeypatch.setattr(files, "HELD_FOR_SECONDS", 0.02)
    with pytest.raises(cc.CellcraftError, match=r"marks\.csv is open in another program"):
        files.write_atomically(path, b"new")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("marks.csv", "old")]


def test_exports_are_drafted_in_a_folder_that_is_no_more_private_than_any_other(tmp_path):
    (plain := tmp_path / "plain").mkdir()
    with files.scratch_folder(tmp_path, ".export-") as folder:
        assert stat.S_IMODE(folder.stat().st_mode) == stat.S_IMODE(plain.stat().st_mode)
    assert not folder.exists()
