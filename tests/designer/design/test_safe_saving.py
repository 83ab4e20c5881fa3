"""Saving under kills, interruptions, other processes, and files that are in the way."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft.design.storage import journal
from cellcraft.design.weights.meaning import Meaning
from cellcraft_kernel.data.encoding import Encoding

PATH, WEIGHTS = Path("net.design.json"), Path("net.design.safetensors")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def numbered(number, design=None):
    """A design whose structure, weights and classes each say the same number."""
    if design is None:
        design = cc.Design()
        design.add("Dense", "head", out_channels=2)
    design.rename_class(f"Net{number}")
    bias = design.parameters["head.bias"]
    bias.set_data(cc.Tensor(np.full(bias.shape, number, np.float32)))
    design.meaning = Meaning(Encoding(classes=(f"{number}", "other")))
    return design


def number_in(path):
    design = cc.Design.open(path)
    bias = design.parameters["head.bias"].asnumpy()
    (number,) = {int(design.name[3:]), int(design.encoding.classes[0]), *map(int, bias)}
    return number


def before_each_file_operation(patch, hook):
    def hooked(original):
        return lambda *arguments, **keywords: (hook(), original(*arguments, **keywords))[1]

    for name in ("replace", "unlink", "fsync"):
        patch.setattr(os, name, hooked(getattr(os, name)))
    patch.setattr(Path, "open", hooked(Path.open))


def folders_at_each_file_operation(work, into):
    """Copies of the folder as a kill would leave it."""
    copies = []

    def copy():
        copies.append(shutil.copytree(Path.cwd(), into / str(len(copies))))

    with pytest.MonkeyPatch.context() as patch:
        before_each_file_operation(patch, copy)
        work()
    copy()
    return copies


@pytest.mark.parametrize("is_same_design", [True, False])
def test_a_kill_at_any_operation_leaves_the_old_or_the_new(tmp_path, monkeypatch, is_same_design):
    old = numbered(1)
    old.save(PATH)
    new = numbered(2, old if is_same_design else None)
    found = []
    for at, left in enumerate(folders_at_each_file_operation(lambda: new.save(PATH), tmp_path)):
        monkeypatch.chdir(left)
        # The process that opens it next may be killed too, while it tidies up.
        again = folders_at_each_file_operation(lambda: number_in(PATH), tmp_path / f"again{at}")
        (number,) = {number_in(each / PATH) for each in again}
        found.append(number)
        assert not list(left.glob("*.part"))
    assert found == sorted(found) and set(found) == {1, 2}


def test_a_kill_in_the_first_save_leaves_all_or_nothing(tmp_path):
    for left in folders_at_each_file_operation(lambda: numbered(1).save(PATH), tmp_path):
        if (left / WEIGHTS).exists():
            assert number_in(left / PATH) == 1
        else:
            assert not (left / PATH).exists()


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_save_that_fails_at_any_operation_can_be_made_again(fault):
    design = numbered(0)
    design.save(PATH)
    for at in itertools.count(1):
        operations = itertools.count(1)

        def fail(at=at, operations=operations):
            if next(operations) == at:
                raise fault

        numbered(at, design)
        with pytest.MonkeyPatch.context() as patch:
            before_each_file_operation(patch, fail)
            try:
                design.save(PATH)
                break
            except (KeyboardInterrupt, cc.CellcraftError):
                pass
        assert number_in(PATH) in (at - 1, at)
        design.save(PATH)
        assert number_in(PATH) == at
    assert at > 5


def test_a_committed_save_opens_in_a_folder_that_cannot_be_written(tmp_path, monkeypatch):
    numbered(1).save(PATH)
    copies = folders_at_each_file_operation(lambda: numbered(2).save(PATH), tmp_path)

    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(journal.filelock.FileLock, "acquire", refuse)
    assert {number_in(left / PATH) for left in copies} == {1, 2}


COUNTING = f"""
import sys
import cellcraft as cc
from {__name__} import PATH, numbered

print(flush=True)
sys.stdin.readline()
for _ in range(int(sys.argv[1])):
    while True:
        try:
            design = cc.Design.open(PATH)
            numbered(int(design.parameters["head.bias"].asnumpy()[0]) + 1, design).save(PATH)
            break
        except cc.CellcraftError as error:
            assert "changed by someone else" in str(error)
"""


def counting(processes, times):
    """Processes that each raise the number on disk so many times, started together."""
    command = [sys.executable, "-c", COUNTING, str(times)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    started = [subprocess.Popen(command, env=environment, **pipes) for _ in range(processes)]
    for process in started:
        process.stdout.readline()
        process.stdout.close()
    for process in started:
        process.stdin.close()
    return started


def test_two_processes_lose_none_of_each_others_saves():
    numbered(0).save(PATH)
    assert [process.wait() for process in counting(2, 20)] == [0, 0]
    assert number_in(PATH) == 40


@pytest.mark.slow
def test_real_kills_leave_a_whole_design_and_no_lock():
    numbered(0).save(PATH)
    numbers = []
    for at, process in enumerate(counting(10, 10**6)):
        time.sleep(0.1 + at / 100)
        process.kill()
        process.wait()
        numbers.append(number_in(PATH))
    assert numbers == sorted(numbers) and numbers[-1] > 0
    assert not list(Path().glob("*.part"))


def test_weights_that_someone_else_trained_stop_a_save_of_the_structure_too():
    mine = numbered(1)
    mine.save(PATH)
    theirs = cc.Design.open(PATH)
    theirs.parameters["head.bias"].set_data(cc.Tensor(np.float32([5, 6])))
    theirs.save(PATH)
    mine.add_note("mine")
    with pytest.raises(cc.CellcraftError, match="safetensors was changed by someone else"):
        mine.save(PATH)
    mine.save(PATH, overwrite=True)
    assert number_in(PATH) == 1


@pytest.mark.parametrize("path", [PATH, WEIGHTS])
def test_a_file_that_was_touched_or_deleted_is_no_conflict(path):
    design = numbered(1)
    design.save(PATH)
    path.write_bytes(path.read_bytes())
    design.save(PATH)
    path.unlink()
    design.save(PATH)
    assert number_in(PATH) == 1


def test_the_same_design_is_always_the_same_bytes():
    design, contents = numbered(1), set()
    design.rename("head", '层 "\\ é')
    for _ in range(12):
        WEIGHTS.unlink(missing_ok=True)
        design.save(PATH)
        contents.add(WEIGHTS.read_bytes())
    assert len(contents) == 1
    assert list(cc.Design.open(PATH).parameters) == list(design.parameters)


def test_parts_that_a_killed_process_left_are_cleared():
    abandoned, growing, users = map(Path, [".0123456789ab.part", ".ba9876543210.part", "a.part"])
    for path in (abandoned, growing, users):
        path.touch()
    for path in (abandoned, users):
        os.utime(path, (0, 0))
    numbered(1).save(PATH)
    assert set(Path().glob("*.part")) == {growing, users}


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_checkpoint_where_the_weights_would_go_is_left_alone(overwrite):
    cc.save_checkpoint(numbered(1), "q.safetensors")
    before = Path("q.safetensors").read_bytes()
    with pytest.raises(cc.CellcraftError, match=r"would replace q\.safetensors"):
        numbered(2).save("q.json", overwrite)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_the_weights_of_a_renamed_design_are_left_alone_and_those_of_a_deleted_one_are_not():
    numbered(1).save(PATH)
    renamed = PATH.rename("first try.design.json")
    with pytest.raises(cc.CellcraftError, match=r"holds the weights of first try\.design\.json"):
        numbered(2).save(PATH)
    assert number_in(renamed) == 1
    renamed.unlink()
    numbered(2).save(PATH)
    assert number_in(PATH) == 2


def test_a_design_renamed_to_a_checkpoints_name_neither_reads_nor_replaces_it():
    numbered(1).save(PATH)
    cc.save_checkpoint(numbered(2), "q.safetensors")
    assert number_in(PATH.rename("q.json")) == 1
    with pytest.raises(cc.CellcraftError, match=r"would replace q\.safetensors"):
        cc.Design.open("q.json").save("q.json")


def test_opening_leaves_nothing_in_the_folder(tmp_path):
    numbered(1).save(tmp_path / PATH)
    copies = {Path(shutil.copy(tmp_path / path, path)) for path in (PATH, WEIGHTS)}
    assert number_in(PATH) == 1
    assert set(Path().iterdir()) == copies
