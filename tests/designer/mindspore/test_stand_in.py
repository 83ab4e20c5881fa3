"""`import mindspore` gives Cellcraft, and what is missing says whose it is."""

import importlib
import sys
from types import ModuleType

import numpy as np
import pytest

import cellcraft as cc
from cellcraft import amp, nn, ops
from tests import reference

LIBRARY = """
import mindspore as ms
from mindspore import RowTensor, nn
from mindspore.boost.grad_accumulation import gradient_clear_op
from mindspore.common import dtype as mstype
from mindspore.nn.layer.conv import Conv2d
from mindspore.ops import functional as F

class Accumulating(ms.boost.GradientAccumulation): ...

LOSSES = {"plain": nn.MSELoss, "aligned": nn.CTCLoss}
"""


@pytest.fixture
def ms(monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    cc.stand_in_for_mindspore()
    yield importlib.import_module("mindspore")
    for name in [name for name in sys.modules if name.partition(".")[0] == "mindspore"]:
        del sys.modules[name]


def test_a_library_imports_and_only_what_is_absent_raises(ms, tmp_path, monkeypatch):
    (tmp_path / "a_library.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    library = importlib.import_module("a_library")
    assert (library.Conv2d, library.F.relu, library.mstype.int32) == (nn.Conv2d, ops.relu, cc.int32)
    assert ms.LossMonitor is cc.train.LossMonitor
    for absent in (library.Accumulating, library.RowTensor, library.LOSSES["aligned"]):
        with pytest.raises(cc.CellcraftError, match="is MindSpore's, and Cellcraft does not"):
            absent(4)


@pytest.mark.parametrize(
    ("statement", "error", "words"),
    [
        ("from mindspore.dataset import MindDataset", ImportError, "MindSpore's.*GeneratorDataset"),
        ("import mindspore.communication", ImportError, "MindSpore's.*several machines"),
        ("ms.nn.CTCLoss", AttributeError, "MindSpore's.*Subclass nn.LossBase"),
        ("cc.ops.svd", AttributeError, "MindSpore's.*functions of ops"),
        ("cc.Tensor([1.0]).cholesky", AttributeError, "Tensor.cholesky is MindSpore's"),
        ("ms.nn.Densse", AttributeError, "has no attribute 'Densse'"),
        ("from mindspore import ms_function", ImportError, "cannot import name"),
    ],
)
def test_an_absent_name_raises_at_once_in_a_users_own_code(ms, statement, error, words):
    with pytest.raises(error, match=words):
        exec(statement, {"ms": ms, "cc": cc})


def test_it_refuses_beside_the_real_mindspore(monkeypatch):
    monkeypatch.setitem(sys.modules, "mindspore", ModuleType("mindspore"))
    with pytest.raises(cc.CellcraftError, match="already loaded"):
        cc.stand_in_for_mindspore()


def test_a_checkpoint_with_the_names_that_mindspore_gives_loads():
    net = nn.Cell()
    net.blocks = nn.CellList([nn.SequentialCell(nn.Dense(1, 1, has_bias=False)) for _ in "ab"])
    net.last = nn.Dense(1, 1, has_bias=False)
    net.head = nn.SequentialCell(nn.ReLU(), net.last)
    stored = {"0.0.weight": [[1.0]], "0.1.0.weight": [[2.0]], "head.1.weight": [[3.0]]}
    assert cc.load_param_into_net(net, stored) == ([], [])
    assert [parameter.item() for parameter in net.get_parameters()] == [1, 2, 3]


def test_hooks_and_bprop_change_values_and_gradients():
    class Straight(nn.Cell):
        def construct(self, x):
            return x.round()

        def bprop(self, x, out, dout):
            return (dout * 5,)

    cell, x = Straight(), cc.Tensor([1.2])
    cell.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2)
    cell.register_forward_hook(lambda _, inputs, output: output + 1)
    handle = cell.register_backward_hook(lambda _, grad_input, grad_output: grad_input[0] * 3)
    assert (cell(x).item(), cc.grad(cell)(x).item()) == (3, 30)
    handle.remove()
    assert cc.grad(cell)(x).item() == 10
    with pytest.raises(cc.CellcraftError, match="has hooks"):
        cc.Design.from_cell(cell, x)


@pytest.mark.parametrize("drops", [False, True])
def test_a_scaled_loss_gives_the_updates_of_a_plain_one(drops):
    x, weights = cc.Tensor(np.eye(2, dtype="float32")), []
    for scale in (None, 1024.0):
        net = nn.Dense(2, 2, 0.5)
        optimizer = nn.SGD(net.trainable_params(), loss_scale=scale if scale and not drops else 1)
        manager = scale and amp.FixedLossScaleManager(scale, drops)
        amp.build_train_network(net, optimizer, nn.MSELoss(), "O2", loss_scale_manager=manager)(
            x, x
        )
        weights.append(net.weight.asnumpy())
    assert np.ptp(weights[0]) > 0
    reference.assert_close(*weights)


def test_a_dynamic_scale_halves_on_overflow_and_doubles_after_its_window():
    scaler, scales = amp.DynamicLossScaler(8, 2, 2), []
    for gradient in (np.inf, 1.0, 1.0):
        scaler.adjust(amp.all_finite([cc.Tensor([gradient])]))
        scales.append(scaler.scale(cc.Tensor(1.0)).item())
    assert scales == [4, 4, 8]
