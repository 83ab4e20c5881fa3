"""MindCV's model families, imported unchanged, against the real MindSpore.

MindSpore runs each family once, and its checkpoints (3 GB) stay beside its environment.
"""

import importlib
import subprocess
import sys

import numpy as np
import pytest

import cellcraft as cc
from tests import reference
from tests.designer.mindspore import families

pytestmark = [pytest.mark.peer, pytest.mark.filterwarnings("ignore:.*more tensor.*in training")]

FOLDER = reference.PEERS / "mindcv"
FAIL_IN_MINDSPORE = {"halonet_50t", "pvt_tiny", "rexnet_09", "volo_d1"}
FAIL_HERE = {"halonet_50t"}  # It passes `paddings=` to ops.pad, as MindSpore 1 took it.
AS_CODE = (
    "BiT_resnet50 cait_xxs24_224 convnextv2_atto densenet121 efficientnet_b0 ghostnet_050 "
    "mobilevit_xx_small poolformer_s12 pvt_v2_b0 resnest14 shufflenet_v2_x0_5"
)
RUN_CODE = """
import runpy
import mindspore as ms, numpy as np
for name in {names!r}:
    net = runpy.run_path(name + ".py")["load"]()
    for parameter in net.get_parameters():
        parameter.set_data(parameter * 0)
    stored = ms.load_checkpoint({folder!r} + "/" + name + ".ckpt")
    assert ms.load_param_into_net(net, stored) == ([], []), name
    np.save(name, net(ms.Tensor(np.load(name + "_in.npy"))).asnumpy())
"""

LOAD_BY_PATH = """
import mindcv, mindspore as ms, numpy as np
for name in {names!r}:
    net = mindcv.create_model(name).set_train(False)
    net.update_parameters_name()
    assert ms.load_param_into_net(net, ms.load_checkpoint(name + ".ckpt")) == ([], []), name
    np.save(name, net(ms.Tensor(np.load(name + "_in.npy"))).asnumpy())
"""


@pytest.fixture(scope="module")
def mindcv(tmp_path_factory):
    environment = reference.PEERS / "mindspore"
    if (package := next(environment.glob("lib/*/site-packages/mindcv"), None)) is None:
        reference.unavailable(f"{environment} has no MindCV; `.ci/run --full` installs it")
    subprocess.run([environment / "bin" / "python", families.__file__, FOLDER], check=True)
    (alone := tmp_path_factory.mktemp("library") / "mindcv").symlink_to(package)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "meta_path", list(sys.meta_path))
        patch.syspath_prepend(alone.parent)
        cc.stand_in_for_mindspore()
        yield importlib.import_module("mindcv")
    for name in [name for name in sys.modules if name.startswith(("mindspore", "mindcv"))]:
        del sys.modules[name]


def design_of(mindcv, name):
    net = mindcv.create_model(name).set_train(False)
    if name != "rexnet_09":  # MindSpore cannot even build it.
        assert cc.load_param_into_net(net, cc.load_checkpoint(FOLDER / f"{name}.ckpt")) == ([], [])
    return net, cc.Design.from_cell(net, families.pictures(name))


def assert_mindspores(output, name):
    """Visformer's outputs move by 3e-3 when its inputs' last bits change, so it gets more room."""
    expected = np.load(FOLDER / f"{name}.npy")
    margin = (1e-2 if name == "visformer_tiny" else 1e-3) * np.abs(expected).max()
    np.testing.assert_allclose(output, expected, rtol=0, atol=margin)


def test_which_families_mindspore_itself_cannot_run(mindcv):
    assert {path.stem for path in FOLDER.glob("*.txt")} == FAIL_IN_MINDSPORE


@pytest.mark.parametrize("name", sorted(families.FAMILIES.keys() - FAIL_HERE))
def test_a_family_becomes_a_design_with_mindspores_outputs(name, mindcv):
    net, design = design_of(mindcv, name)
    assert [problem for problem in design.problems if problem.severity == "error"] == []
    (output,) = design.run(families.pictures(name)).values()
    if name in FAIL_IN_MINDSPORE:
        reference.assert_close(output, net(families.pictures(name)), 1e-2)
    else:
        assert_mindspores(output, name)


def test_designs_go_back_to_mindspore_code_that_loads_the_checkpoint(mindcv, tmp_path):
    for name in AS_CODE.split():
        design_of(mindcv, name)[1].export(tmp_path / f"{name}.py", target="mindspore")
        np.save(tmp_path / f"{name}_in", families.pictures(name))
    reference.run_in_peer(
        "mindspore", RUN_CODE.format(names=AS_CODE.split(), folder=str(FOLDER)), tmp_path
    )
    for name in AS_CODE.split():
        assert_mindspores(np.load(tmp_path / f"{name}.npy"), name)


def test_mindspore_loads_a_saved_checkpoint_once_its_names_are_paths(mindcv, tmp_path):
    names = ["squeezenet1_1", "regnet_x_200mf", "coat_lite_tiny"]
    for name in names:
        cc.load_checkpoint(FOLDER / f"{name}.ckpt", net := mindcv.create_model(name))
        cc.save_checkpoint(net, tmp_path / name)
        np.save(tmp_path / f"{name}_in", families.pictures(name))
    reference.run_in_peer("mindspore", LOAD_BY_PATH.format(names=names), tmp_path)
    for name in names:
        assert_mindspores(np.load(tmp_path / f"{name}.npy"), name)
