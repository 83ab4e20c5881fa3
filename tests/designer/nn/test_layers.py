"""What layers do beyond the recorded cases: starting values, randomness, and refusals."""

import inspect
import re

import numpy as np
import pytest

from cellcraft import nn, ops
from cellcraft.common import initializer as init
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.graph import set_seed
from tests import reference


@pytest.mark.parametrize(
    ("start", "sigma", "bound"),
    [
        (None, 0.01, None),
        ("he_uniform", (2 / 288) ** 0.5, (6 / 288) ** 0.5),
        ("HeNormal", (2 / 288) ** 0.5, None),
        (init.HeUniform(5**0.5), (3 * 288) ** -0.5, 288**-0.5),
        (init.HeNormal(mode="fan_out", nonlinearity="tanh"), 5 / 3 / 576**0.5, None),
        ("xavier_uniform", (2 / 864) ** 0.5, (6 / 864) ** 0.5),
        (init.XavierNormal(2), 2 * (2 / 864) ** 0.5, None),
        (init.TruncatedNormal(1.0), 0.8796, 2),
        (init.Uniform(0.3), 0.3 / 3**0.5, 0.3),
    ],
)
def test_starting_weights_have_the_promised_spread(start, sigma, bound):
    weight = nn.Conv2d(32, 64, 3, weight_init=start).weight.asnumpy()
    assert weight.dtype == np.float32
    assert weight.std() == pytest.approx(sigma, rel=0.02)
    assert abs(weight.mean()) < sigma / 30
    assert bound is None or 0.99 * bound < np.abs(weight).max() <= bound


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal_weights_keep_lengths(shape):
    weight = init.initializer(init.Orthogonal(2), shape).asnumpy()
    reference.assert_close(np.linalg.svd(weight)[1], [2, 2, 2])


def test_numbers_arrays_and_users_initializers_are_starting_values():
    class Counting(init.Initializer):
        def _initialize(self, arr):
            arr.flat = range(arr.size)

    assert nn.Dense(2, 1, Counting(), 0.5)(np.float32([1, 10])).tolist() == [10.5]
    assert nn.Dense(2, 1, np.array([[1, 2]])).weight.tolist() == [[1, 2]]
    assert nn.Dense(2, 2, False).bias.tolist() == [0, 0]
    assert nn.Conv1d(1, 1, 2, weight_init=Tensor([[[1, 2]]])).weight.shape == (1, 1, 1, 2)


def test_the_seed_decides_the_weights_whenever_they_are_first_read():
    first, second = nn.Dense(3, 3), nn.Dense(3, 3)
    late = second.weight.tolist(), first.weight.tolist()
    set_seed(0)
    assert (nn.Dense(3, 3).weight.tolist(), nn.Dense(3, 3).weight.tolist()) == late[::-1]
    assert late[0] != late[1]


def test_the_padding_row_starts_empty():
    table = nn.Embedding(4, 3, padding_idx=2).embedding_table.asnumpy()
    assert (table.dtype, table.any(axis=1).tolist()) == (np.float32, [True, True, False, True])


@pytest.mark.parametrize("layer", [nn.Dropout(0.8), nn.Dropout(p=0.2), nn.Dropout2d(0.2)], ids=repr)
def test_dropout_drops_only_in_training_and_keeps_the_mean(layer):
    x = np.ones((100, 100, 2, 2), np.float32)
    assert (layer(x).asnumpy() == 1).all()
    y = layer.set_train()(x).asnumpy()
    assert set(np.unique(y)) == {0, 1.25}
    assert y.mean() == pytest.approx(1, abs=0.02)
    assert (y.std(axis=(2, 3)) == 0).all() == isinstance(layer, nn.Dropout2d)
    assert not np.array_equal(y, layer(x))


def test_floating_point_input_takes_the_weights_dtype():
    class Residual(nn.Cell):
        def __init__(self):
            super().__init__()
            self.fc = nn.Dense(2, 2)

        def construct(self, x):
            return x + self.fc(x)

    assert Residual()(np.ones((1, 2))).dtype == np.float32
    assert nn.Dense(2, 2)(Tensor(np.ones((1, 2)))).dtype == np.float32
    assert nn.Dense(2, 2, dtype=np.float64)(np.ones((1, 2), np.float32)).dtype == np.float64


@pytest.mark.parametrize(
    ("activation", "expected"),
    [("ReLU", 0), (nn.ReLU(), 0), (nn.LeakyReLU(0.5), -1), (ops.abs, 2), (ops.Neg(), 2)],
)
def test_a_dense_layers_activation_is_a_name_a_cell_or_a_function(activation, expected):
    assert nn.Dense(1, 1, 1.0, activation=activation)(np.float32([-2])).item() == expected


def test_a_removed_activation_leaves_the_tree():
    layer = nn.Dense(4, 2, activation="relu")
    layer.activation = None
    assert repr(layer) == repr(nn.Dense(4, 2))


def test_a_changed_attribute_takes_effect_or_changes_nothing():
    conv = nn.Conv2d(1, 1, 3)
    conv.stride = 2
    with pytest.raises(CellcraftError, match="pad_mode"):
        conv.padding = 1
    assert conv(np.ones((1, 1, 8, 8))).shape == (1, 1, 4, 4)
    assert (conv.stride, conv.attribute_values["stride"], conv.padding) == ((2, 2), 2, 0)


def test_a_nearest_upsample_takes_a_scale():
    x = np.float32([[[[1, 2], [3, 4]]]])
    reference.assert_close(nn.Upsample(scale_factor=2)(x), x.repeat(2, 2).repeat(2, 3))


def test_layers_show_their_arguments_to_completion():
    assert list(inspect.signature(nn.Dropout).parameters) == ["keep_prob", "p", "dtype"]


REFUSALS = {
    "nn.SequentialCell({'fc1': nn.Dense(400, 9)})(ones(2, 256))": (
        "fc1 (Dense) expects 400 input features, but got 256. Set its in_channels to 256."
    ),
    "nn.Conv2d(3, 8, 3)(ones(2, 1, 5, 5))": "expects 3 input channels, but got 1",
    "nn.Conv2d(3, 8, 3)(ones(3, 5, 5))": "expects input of shape N×C×H×W, but got 3×5×5",
    "nn.Dense(2, 2)(ones(1, 2).int())": "Dense expects float32 input, not int32",
    "nn.Embedding(5, 2)(Tensor([-1]))": "index -1, but they start at 0",
    "nn.Embedding(5, 2)(ones(2))": "expects whole numbers",
    "nn.Embedding(5, 2)(Tensor([5]))": "index 5, but there are only 5",
    "nn.LayerNorm((4,))(ones(2, 3))": "Set its normalized_shape to (3,)",
    "nn.LSTM(2, 3)(ones(4, 1, 2), ones(1, 1, 3))": "as a pair",
    "nn.GRU(2, 3)(ones(4, 1, 2), ones(2, 1, 3))": "initial state of 1×1×3",
    "nn.MultiheadAttention(4, 2)(*[ones(3, 2, 4)] * 3, ones(3, 2))": "mask of shape 2×3",
    "nn.Conv2d(3, 8, 3, padding=1)": "Set pad_mode to 'pad'",
    "nn.Conv2d(3, 8, 3, groups=3)": "Did you mean 'group'?",
    "nn.Conv2d(3, 8, 3, group=2)": "into 2 groups",
    "nn.Conv2d(3, 8, 0)": "kernel_size must be a whole number from 1",
    "nn.Conv2d(3, 8)": "needs kernel_size",
    "nn.Conv2d(3, 8, 3, data_format='NHWC')": "data_format must be 'NCHW'",
    "nn.Dense(2, 2, Tensor([1.0]))": "cannot use this weight_init",
    "nn.Dense(2, 2, bias_init='he_uniform')": "cannot use this bias_init",
    "nn.Dense(2, 2, activation=nn.ReLU)": "activation must be",
    "nn.Dense(10**6, 10**6)": "the limit for one tensor is 2 GB",
    "setattr(nn.Dense(2, 2), 'out_channels', 3)": "Make a new Dense",
    "nn.Dropout(0.8, p=0.1)": "both keep_prob and p",
    "nn.MaxPool2d(2, ceil_mode=True)": "needs pad_mode='pad'",
    "nn.MaxPool2d(2, return_indices=True)": "return_indices must be False",
    "nn.MultiheadAttention(6, 4)": "Set num_heads to a number that divides 6",
    "nn.TransformerEncoderLayer(4, 2, activation=nn.GELU())": "activation must be",
    "nn.Upsample()": "either size or scale_factor",
    "nn.Upsample(scale_factor=1.5)(ones(1, 1, 3, 3))": "recompute_scale_factor",
    "nn.SequentialCell(nn.ReLU)": "Call the class to make one",
    "nn.CellList([nn.ReLU()])(ones(1))": "Call them in a loop",
    "type('Net', (nn.Cell,), {'forward': None})()(ones(1))": "Rename its forward to construct",
}


@pytest.mark.parametrize("code", REFUSALS)
def test_a_refusal_names_the_cause(code):
    with pytest.raises(CellcraftError, match=re.escape(REFUSALS[code])):
        eval(code, {"nn": nn, "Tensor": Tensor, "ones": lambda *shape: ops.ones(shape)})
