from xml.etree import ElementTree

import pytest

import cellcraft as cc
from tests.designer import designs

SVG = "{http://www.w3.org/2000/svg}"


def texts(design, **options):
    picture = ElementTree.fromstring(design.picture("svg", **options))
    return [text.text.replace("\xa0", " ").strip() for text in picture.iter(f"{SVG}text")]


def test_containers_are_clusters_and_parameters_have_their_printed_names():
    design = cc.templates.conv_bn_relu()
    assert design.picture("svg").count(b'class="cluster"') == 2
    assert {"build_block.0.bn.gamma  64", "N×4×64×32"} <= set(texts(design))
    assert "build_block.0.bn.gamma  64" not in texts(design, depth=1)


@pytest.mark.parametrize(
    ("suffix", "start"),
    [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF"), ("dot", b"digraph")],
)
def test_the_suffix_chooses_the_format(suffix, start, tmp_path):
    cc.templates.mlp().draw(tmp_path / f"net.{suffix}")
    assert (tmp_path / f"net.{suffix}").read_bytes().startswith(start)


def test_names_stay_text():
    design = designs.awkwardly_named()
    assert set(designs.AWKWARD_NAMES) <= set(texts(design))
    table = ElementTree.fromstring(f"<div>{design.summary()._repr_html_()}</div>")
    assert set(designs.AWKWARD_NAMES) <= {cell.text for cell in table.iter("td")}


def test_a_notebook_shows_the_picture_and_closes_the_boxes_of_a_large_design():
    assert "<svg" in cc.templates.mlp()._repr_mimebundle_()["image/svg+xml"]
    large = cc.Design.from_cell(
        cc.nn.SequentialCell([cc.nn.ReLU() for _ in range(600)]), cc.TensorDesc(("N", 2))
    )
    assert large._repr_mimebundle_()["image/svg+xml"].count('class="node"') == 3


def test_the_summary_counts_a_fixed_batch_whole_and_says_so():
    design = cc.templates.lenet5()
    assert repr(design.summary()).endswith(" 416,520 multiply-adds a sample")
    design.set("x", shape=(2, 1, 28, 28))
    assert repr(design.summary()).endswith(" 833,040 multiply-adds a batch")
