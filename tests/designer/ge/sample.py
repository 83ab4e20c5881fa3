"""The sample graph of GE's manual: its constants, its calls, and what it computes in NumPy."""

import numpy as np

from cellcraft import ge
from cellcraft.ge import op

random = np.random.default_rng(0)
X = random.uniform(-150, 150, (1, 1, 28, 28)).astype("f2")
CONSTANTS = {
    "conv_weight": np.array([3, -128, 127, -7], "i1").reshape(2, 2, 1, 1),
    "deq_scale": np.array([1e-4], "f4").view("u4").astype("u8"),
    "bias_1": np.array([0.00644882], "f4"),
    "kernel_1": random.normal(0, 0.1, (784, 512)).astype("f4"),
    "bias_2": random.normal(size=512).astype("f4"),
    "kernel_2": random.normal(0, 0.02, (512, 10)).astype("f4"),
    "bias_3": random.normal(size=10).astype("f4"),
}


def expected():
    """The softmax, and the sum of the input with itself."""
    weights = CONSTANTS
    whole = np.pad(np.clip(np.rint(X[0, 0].astype("f8")), -128, 127).astype("i8"), (0, 1))
    taps = np.ndenumerate(weights["conv_weight"][..., 0, 0])
    sums = sum(int(weight) * whole[i : i + 28, j : j + 28] for (i, j), weight in taps)
    features = (sums * 1e-4 + weights["bias_1"]).reshape(1, -1)
    hidden = np.clip(features @ weights["kernel_1"] + weights["bias_2"], 0, 6)
    powers = np.exp(hidden @ weights["kernel_2"] + weights["bias_3"])
    return powers / powers.sum(), X + X


def const(name, key, format=ge.FORMAT_ND):
    array = CONSTANTS[key]
    desc = ge.TensorDesc(ge.Shape(array.shape), format, array.dtype)
    return op.Const(name).set_attr_value(ge.Tensor(desc, array.tobytes()))


def graph():
    desc_data = ge.TensorDesc(ge.Shape([1, 1, 28, 28]), ge.FORMAT_ND, ge.DT_FLOAT16)
    data = op.Data("data")
    data.update_input_desc_x(desc_data)
    data.update_output_desc_y(desc_data)
    add = op.Add("add").set_input_x1(data).set_input_x2(data)
    quant = op.AscendQuant("quant").set_input_x(data).set_attr_scale(1.0).set_attr_offset(0.0)
    conv2d = (
        op.Conv2D("Conv2d1")
        .set_input_x(quant)
        .set_input_filter(const("Conv2D/weight", "conv_weight"))
        .set_attr_strides([1, 1, 1, 1])
        .set_attr_pads([0, 1, 0, 1])
        .set_attr_dilations([1, 1, 1, 1])
    )
    conv2d.update_input_desc_x(ge.TensorDesc(ge.Shape(), ge.FORMAT_NCHW, ge.DT_INT8))
    conv2d.update_input_desc_filter(ge.TensorDesc(ge.Shape(), ge.FORMAT_HWCN, ge.DT_INT8))
    conv2d.update_output_desc_y(ge.TensorDesc(ge.Shape(), ge.FORMAT_NCHW, ge.DT_INT8))
    scale = const("dequant_scale", "deq_scale")
    dequant = op.AscendDequant("dequant").set_input_x(conv2d).set_input_deq_scale(scale)

    def biased(name, x, bias):
        add = op.BiasAdd(name).set_input_x_by_name(x, "y").set_input_bias_by_name(bias, "y")
        return add.set_attr_data_format("NCHW")

    y = biased("bias_add_1", dequant, const("Bias/weight_1", "bias_1"))
    shape = op.Const("dynamic_const").set_attr_value(np.array([1, -1], "i4"))
    y = op.Reshape("Reshape").set_input_x(y).set_input_shape(shape)
    y = op.MatMul("MatMul_1").set_input_x1(y).set_input_x2(const("dense/kernel", "kernel_1"))
    y = op.Relu6("relu6").set_input_x(biased("bias_add_2", y, const("dense/bias", "bias_2")))
    y = op.MatMul("MatMul_2").set_input_x1(y).set_input_x2(const("OutputLayer/kernel", "kernel_2"))
    y = biased("bias_add_3", y, const("OutputLayer/bias", "bias_3"))
    softmax = op.SoftmaxV2("Softmax").set_input_x_by_name(y, "y")
    return ge.Graph("IrGraph1").set_inputs([data]).set_outputs([softmax, add])
