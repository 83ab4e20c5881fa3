import difflib
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import cellcraft as cc
from cellcraft.design.storage import DesignFile
from tests.designer import designs

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def saved(tmp_path):
    design = designs.randomise(designs.small("resnet8"))
    design.save(tmp_path / "net.design.json")
    return design, tmp_path / "net.design.json"


def weights(design):
    return {name: p.asnumpy().tobytes() for name, p in design.parameters.items()}


def test_a_version_1_file_opens_whole():
    design = cc.Design.open(SAMPLES / "version1.design.json")
    with np.load(SAMPLES / "version1.npz") as recorded:
        np.testing.assert_allclose(design.run(recorded["x"])["output"], recorded["y"], atol=1e-5)
    assert design.node("stem").frozen
    assert design.node("second").shares.address == "first"
    assert [note.text for note in design.notes.values()] == ["a note"]
    assert list(design.positions.values()) == [(10, 20)]
    assert design.settings == {"epochs": 2}


def test_one_edit_changes_one_line(saved):
    design, path = saved
    before = path.read_text().splitlines()
    design.set("fc", out_channels=5)
    design.save(path)
    changed = [
        line for line in difflib.ndiff(before, path.read_text().splitlines()) if line[0] in "+-"
    ]
    assert len(changed) == 2


def test_a_broken_draft_keeps_the_weights_of_nodes_that_it_cannot_size(saved):
    design, path = saved
    expected = weights(design)
    design.disconnect("stem")
    design.save(path)
    reopened = cc.Design.open(path)
    reopened.connect("x", "stem")
    assert weights(reopened) == expected


def test_new_structure_opens_with_old_weights(saved):
    design, path = saved
    design.rename("fc", "head")
    design.add("Dense")
    path.write_text(
        design.to_json().replace('"weights": null', '"weights": "net.design.safetensors"')
    )
    assert weights(cc.Design.open(path))["head.weight"] == weights(design)["head.weight"]


def test_anothers_change_is_not_overwritten(saved):
    design, path = saved
    other = cc.Design.open(path)
    other.add("ReLU")
    other.save(path)
    with pytest.raises(cc.CellcraftError, match="changed by someone else"):
        design.save(path)
    assert cc.Design.open(path).to_json() == other.to_json()
    design.save(path, overwrite=True)
    assert not design.file.changed_elsewhere()
    assert DesignFile(path).changed_elsewhere()


def test_weights_that_someone_else_trained_are_not_overwritten(saved):
    design, path = saved
    other = cc.Design.open(path)
    other.reset_weights()
    other.save(path)
    design.reset_weights()
    with pytest.raises(cc.CellcraftError, match="safetensors was changed by someone else"):
        design.save(path)
    assert weights(cc.Design.open(path)) == weights(other)
    design.save(path, overwrite=True)
    assert weights(cc.Design.open(path)) == weights(design) != weights(other)


def test_a_copy_of_the_pair_under_another_name_keeps_its_own_weights(saved):
    design, path = saved
    expected = weights(design)
    for suffix in (".json", ".safetensors"):
        shutil.copy(path.with_suffix(suffix), path.with_name(f"backup.design{suffix}"))
    design.reset_weights()
    design.save(path)
    assert weights(cc.Design.open(path.with_name("backup.design.json"))) == expected


def test_missing_weights_are_said_and_damaged_ones_refused(saved):
    _, path = saved
    path.with_suffix(".safetensors").write_bytes(b"version https://git-lfs")
    with pytest.raises(cc.CellcraftError, match=r"net\.design\.safetensors is damaged"):
        cc.Design.open(path)
    path.with_suffix(".safetensors").unlink()
    with pytest.warns(UserWarning, match="untrained"):
        assert cc.Design.open(path).problems == []


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: json.dumps(json.loads(text), sort_keys=True, indent="\t").encode(),
    ],
)
def test_a_file_saved_by_an_editor_reads_the_same(saved, resave):
    design, path = saved
    content = resave(path.read_text())
    path.write_bytes(content)
    with pytest.warns(UserWarning, match="starts untrained"):
        from_bytes = cc.Design.open(content)
    assert cc.Design.open(path).to_json() == from_bytes.to_json() == design.to_json()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "format version 3.*Upgrade"),
        ('"frozen": []', '"frozen": [7]', r"damaged at frozen\.0: .*string"),
        ("cellcraft-design", "notebook", "not a Cellcraft design"),
        ('"frozen"', '<<<<<<< HEAD\n"frozen"', "not valid JSON at line"),
        ('"net.design.safetensors"', '"../other.safetensors"', "outside its own folder"),
        ('"name": "bn2"', '"name": "bn1"', "two nodes are named 'bn1'"),
        ('"ties": {}', '"ties": ' + "[" * 100_000, "damaged"),
    ],
)
def test_a_bad_file_is_refused_by_name(saved, old, new, message):
    _, path = saved
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(cc.CellcraftError, match=message):
        cc.Design.open(path)


def test_an_unknown_type_opens_as_a_problem_and_is_kept(saved):
    design, _ = saved
    text = design.to_json().replace('"ReduceMean"', '"Mystery"')
    opened = cc.Design.from_json(text)
    assert [problem.node for problem in opened.problems] == ["mean"]
    assert opened.to_json() == text


def test_blocks_that_multiply_are_refused_before_they_are_expanded():
    def block(index):
        inner = [
            {"id": f"#{100 + i}", "type": "Block", "name": f"b{i}", "block": f"#{index + 1}"}
            for i in range(10)
        ]
        return {"id": f"#{index}", "name": f"B{index}", "nodes": inner * (index < 30)}

    text = json.dumps(
        {"format": "cellcraft-design", "version": 1, "blocks": list(map(block, range(31)))}
    )
    with pytest.raises(cc.CellcraftError, match="at most 100,000 nodes"):
        cc.Design.from_json(text)


def mutate(data, chooser):
    holder = data
    while True:
        key = chooser.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if not (holder[key] and isinstance(holder[key], dict | list) and chooser.random() < 0.85):
            break
        holder = holder[key]
    if chooser.random() < 0.2:
        del holder[key]
    else:
        junk = [
            None,
            -1,
            10**30,
            1.5,
            "",
            "#0",
            "#3",
            "#9:7",
            "Block",
            "Reuse",
            "Input",
            "CellList",
        ]
        holder[key] = chooser.choice(
            [*junk, [], [[]], {}, {"argument": "x"}, {"size": [[1, "Q"]]}, True]
        )


def test_mutated_files_open_or_are_refused():
    text, chooser, opened = (SAMPLES / "version1.design.json").read_text(), random.Random(0), 0
    for _ in range(400):
        data = json.loads(text)
        for _ in range(chooser.randint(1, 2)):
            mutate(
                chooser.choice([data, *[data.get("blocks") or data] * 4])
                if isinstance(data.get("blocks"), list)
                else data,
                chooser,
            )
        try:
            design = cc.Design.from_json(json.dumps(data))
        except cc.CellcraftError:
            continue
        opened += 1
        assert design.tree() and design.summary() and design.picture("dot") and design.to_json()
        if not designs.errors(design):
            compile(design.to_code(), "net.py", "exec")
    assert 50 < opened < 350


def test_opening_can_cut_a_design(saved):
    design, path = saved
    part = cc.Design.open(path, inputs={"stem": ("N", 16, 9, 8)}, outputs=["blocks.1.conv1"])
    (x,) = designs.examples(part)
    blocks = design.cell.blocks
    np.testing.assert_allclose(part.run(x).popitem()[1], blocks[1].conv1(blocks[0](x)), atol=1e-4)
    assert part.problems == []
    assert part.file is None
