"""A graph, after it has been written in other forms and read again."""

import runpy

import cellcraft as cc


def through_every_file(graph, folder):
    graph.save(folder / "net.design.json")
    graph.export(folder / "net.onnx")
    graph.export(folder / "net.cellcraft")
    names = ("net.design.json", "net.onnx", "net.cellcraft")
    return [graph, graph.as_operators(), *(cc.Design.open(folder / name) for name in names)]


def rebuilt_from_code(design, folder):
    design.export(folder / "built.py", target="ge")
    return runpy.run_path(str(folder / "built.py"))["load"]()
