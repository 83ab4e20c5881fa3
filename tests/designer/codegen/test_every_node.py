"""Every node type goes to every target, and computes the same there."""

import json
import runpy

import numpy as np
import onnx
import onnxruntime
import pytest

import cellcraft as cc
from cellcraft.catalogue import NODE_TYPES
from tests import reference
from tests.designer import designs, every_node

RUN_ALL = """
import json, runpy, traceback
import numpy as np
{imports}

def leaves(result):
    return [x for item in result for x in leaves(item)] if isinstance(result, tuple) else [result]

failures = {{}}
for name in json.load(open("names.json")):
    try:
        inputs = [tensor(array) for array in np.load(f"{{name}}_in.npz").values()]
        outputs = leaves(runpy.run_path(f"case_{{name}}.py")["load"]()(*inputs))
        np.savez(f"{{name}}_out.npz", *map(array, outputs))
    except Exception:
        failures[name] = traceback.format_exc(limit=-2)[-600:]
json.dump(failures, open("failures.json", "w"))
"""
IMPORTS = {
    "torch": "from torch import tensor\narray = lambda x: x.detach().numpy()",
    "mindspore": "from mindspore import Tensor as tensor\narray = lambda x: x.asnumpy()",
}


@pytest.fixture(scope="module")
def cases():
    return every_node.cases(for_files=False)


def as_floats(arrays):
    return [np.asarray(array, "float64") for array in arrays]


def check_all(cases, run, tolerance=1e-5):
    failures = {}
    for name, (design, inputs, expected) in cases.items():
        try:
            designs.assert_same_outputs(
                as_floats(run(name, design, inputs)), as_floats(expected), tolerance
            )
        except Exception as error:
            failures[name] = str(error)[:400]
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())


def test_the_cases_cover_the_catalogue(cases):
    used = {node.type for design, _, _ in cases.values() for node in design.nodes}
    assert NODE_TYPES.keys() - used == set()


def test_every_type_can_be_added_with_its_starting_values():
    for name in NODE_TYPES:
        design = designs.chain(name)
        assert design.nodes[1].type == name or design.nodes[-1].type == name
        assert not any("needs a value" in problem.message for problem in design.problems), name


def test_saved_designs(cases):
    def run(name, design, inputs):
        weights = {key: parameter.asnumpy() for key, parameter in design.parameters.items()}
        return designs.outputs(cc.Design.from_json(design.to_json(), weights).cell, inputs)

    check_all(cases, run, 0)


def test_cellcraft_code(cases, tmp_path):
    def run(name, design, inputs):
        design.export(tmp_path / f"{name}.py", check=False)
        return designs.outputs(runpy.run_path(str(tmp_path / f"{name}.py"))["load"](), inputs)

    check_all(cases, run, 0)


def test_onnx(cases, tmp_path):
    def run(name, design, inputs):
        path = tmp_path / f"{name}.onnx"
        design.export(path)
        onnx.checker.check_model(path, full_check=True)
        session = onnxruntime.InferenceSession(path)
        return session.run(None, dict(zip(design.inputs, inputs, strict=True)))

    cases = dict(cases)
    with pytest.raises(cc.CellcraftError, match=r"nll_loss .* ONNX has no such operator"):
        run("refused", *cases.pop("class_losses_function")[:2])
    check_all(cases, run, 1e-4)


@pytest.mark.parametrize("peer", ["torch", pytest.param("mindspore", marks=pytest.mark.peer)])
def test_code_in_the_peer(cases, peer, tmp_path):
    cases = dict(cases)
    if peer == "mindspore":
        with pytest.raises(cc.CellcraftError, match="cannot go to MindSpore"):
            cases.pop("conv2dtranspose_output_padding")[0].to_code(peer)
    for name, (design, inputs, _) in cases.items():
        design.export(tmp_path / f"case_{name}.py", target=peer, check=False)
        np.savez(tmp_path / f"{name}_in.npz", *inputs)
    (tmp_path / "names.json").write_text(json.dumps(list(cases)))
    reference.run_in_peer(peer, RUN_ALL.format(imports=IMPORTS[peer]), tmp_path)
    failures = json.loads((tmp_path / "failures.json").read_text())

    def run(name, design, inputs):
        assert name not in failures, failures.get(name, "")[-390:]
        with np.load(tmp_path / f"{name}_out.npz") as outputs:
            return list(outputs.values())

    # MindSpore's tanh on the CPU is only good to 1e-4.
    check_all(cases, run, 1e-3 if peer == "mindspore" else 1e-4)
