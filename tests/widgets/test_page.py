"""What an exported page holds. tests/browser/test_page.py opens it."""

import base64
import gzip
import json
import re

import pytest

import cellcraft as cc
from tests.designer.training.stacks import stack, trainer


def content(design, path):
    design.export(path)
    packed = re.search(r'type="application/gzip">([^<]*)<', path.read_text("utf-8"))[1]
    return json.loads(gzip.decompress(base64.b64decode(packed)))


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "net.html"


def test_the_curves_are_those_of_the_run_that_left_the_weights(page, tmp_path):
    design = stack(8)
    assert content(design, page)["run"] is None
    run = trainer(design, epochs=2, runs=tmp_path / "net.runs")
    first = [list(reading) for reading in run.train().validation]
    design.save(tmp_path / "net.design.json")
    second = [list(reading) for reading in run.train().validation]
    assert content(design, page)["run"]["test"] == second != first
    assert content(cc.Design.open(tmp_path / "net.design.json"), page)["run"]["test"] == first
    design.add("ReLU")
    stale = content(design, page)["run"]
    assert (stale["outOfDate"], stale["scores"]) == (True, [])
    assert "out of date" in stale["message"]


def test_an_unfinished_design_has_its_problems(page):
    design = cc.Design()
    assert len(content(design, page)["nodes"]) == 2
    design.set("x", shape=("N", 3))
    design.add("Conv2d", out_channels=2)
    assert content(design, page)["problems"][0]["message"] == design.problems[0].message


def test_a_node_adds_few_bytes(page):
    sizes = []
    for count in (2, 102):
        design = stack(2)
        design.repeat(design.group(["fc0", "act0"], "Block"), count)
        sizes.append((len(content(design, page)["nodes"]), page.stat().st_size))
    (few, small), (many, large) = sizes
    assert (large - small) / (many - few) < 100
