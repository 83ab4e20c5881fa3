"""Opening a `transformers` model from the designer."""

import pytest

import cellcraft as cc
from tests.widgets.view import Refusal


def test_an_empty_name_is_refused(watch):
    with pytest.raises(Refusal, match="Type a model's name"):
        watch().ask("open_pretrained", name=" ")


@pytest.mark.peer
@pytest.mark.parametrize("is_uploaded", [False, True])
def test_a_folder_replaces_the_network_until_undo(watch, tmp_path, is_uploaded):
    from tests.designer.pytorch import zoo

    zoo.build("resnet")[0].save_pretrained(folder := tmp_path / "model")
    view = watch(cc.templates.lenet5())
    if is_uploaded:
        for file in folder.iterdir():
            view.ask("receive", [file.read_bytes()], name=file.name, offset=0)
        outcome = view.ask("open", names=[file.name for file in folder.iterdir()])
    else:
        outcome = view.ask("open_pretrained", name=str(folder))
        stages = [
            patch["values"]["opening"] for patch in view.patches if "opening" in patch["values"]
        ]
        assert ["Reading the weights", None] in stages and stages[-1] is None
    assert "takes pixel_values as numbers" in outcome["message"]
    assert view.design.name == "ResNetForImageClassification"
    assert view.design.encoding.classes == ("LABEL_0", "LABEL_1")
    view.ask("undo")
    assert view.design.name == "LeNet5"
