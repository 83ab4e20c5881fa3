"""What `Design.open` does alike for every kind of file."""

import pytest

import cellcraft as cc


@pytest.fixture
def path(tmp_path):
    cc.templates.lenet5().save(tmp_path / "net.design.json")
    return tmp_path / "net.design.json"


def test_the_outputs_of_a_cut_are_named_for_their_nodes(path):
    assert list(cc.Design.open(path, outputs=["flatten"]).outputs) == ["output"]
    both = cc.Design.open(path, outputs=["flatten", "fc1"])
    assert list(both.outputs) == ["flatten_output", "fc1_output"]


def test_a_design_from_bytes_says_that_it_lacks_its_weights(path):
    with pytest.warns(UserWarning, match="net.design.safetensors.*starts untrained"):
        cc.Design.open(path.read_bytes())
    assert not cc.diff(cc.Design.open(path.read_bytes(), path.with_suffix(".safetensors")), path)


def test_a_folder_is_called_a_folder(path):
    with pytest.raises(cc.CellcraftError, match="is a folder"):
        cc.Design.open(path.parent)
