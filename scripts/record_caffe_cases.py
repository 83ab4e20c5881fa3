"""Record what Caffe computes for each of its layers, and what its solver does.

Run it where Caffe 1.0 is installed, as from conda-forge, with the folder to write to. It writes one
network with a layer for each case, the weights that Caffe saved for it, and the inputs and results
of one run. It also writes a network that is trained for a few steps, and what that leads to.
"""

import os
import sys
import tempfile
from pathlib import Path

import caffe
import numpy as np

random = np.random.RandomState(0)
FEEDS = {
    "x": random.normal(size=(2, 4, 6, 7)),
    "other": random.normal(size=(2, 4, 6, 7)),
    "small": random.normal(size=(2, 2, 3, 4)),
    "five": random.normal(size=(1, 2, 5, 5)),
    "positive": random.uniform(0.1, 1, (6, 5)),
    "rows": random.normal(size=(6, 5)),
    "volume": random.normal(size=(2, 2, 3, 4, 5)),
    "channels": random.normal(size=(2, 4)),
    "label": np.array([0, 4, 2, 2, 1, 3]),
    "pixel_labels": random.randint(0, 4, (2, 6, 7)),
    "bits": random.randint(0, 2, (6, 5)),
    "similar": np.array([1, 0, 0, 1, 0, 0]),
    "order": np.array([1, 0, 1]),
    "gains": random.uniform(size=(1, 1, 5, 5)),
    "steps": random.normal(size=(4, 2, 3)),
    "goes_on": np.array([[0, 0], [1, 1], [1, 0], [1, 1]]),
    "always_on": np.ones((4, 2)),
    "hidden": random.normal(size=(1, 2, 3)),
    "cell": random.normal(size=(1, 2, 3)),
}

# A case's name, its layer's type, its bottoms, the layer's other fields, and its number of tops.
CONV = "convolution_param {{ num_output: {} }}".format
POOL = "pooling_param {{ {} }}".format
LOSS = "loss_param {{ {} }}".format
CASES = [
    ("abs", "AbsVal", "rows", ""),
    ("bnll", "BNLL", "rows", ""),
    ("sigmoid", "Sigmoid", "rows", ""),
    ("tanh", "TanH", "rows", ""),
    ("relu", "ReLU", "rows", ""),
    ("relu_leaky", "ReLU", "rows", "relu_param { negative_slope: 0.1 }"),
    ("elu", "ELU", "rows", "elu_param { alpha: 0.7 }"),
    ("exp", "Exp", "rows", ""),
    ("exp_base", "Exp", "rows", "exp_param { base: 2 scale: 0.5 shift: -1 }"),
    ("log", "Log", "positive", ""),
    ("log_base", "Log", "positive", "log_param { base: 10 scale: 3 shift: 1 }"),
    ("power", "Power", "positive", "power_param { power: 1.5 scale: 2 shift: 1 }"),
    ("power_of_negatives", "Power", "rows", "power_param { power: 2 }"),
    ("power_linear", "Power", "rows", "power_param { scale: -1 shift: 1 }"),
    ("threshold", "Threshold", "rows", "threshold_param { threshold: 0.3 }"),
    ("dropout", "Dropout", "rows", "dropout_param { dropout_ratio: 0.3 }"),
    ("prelu", "PReLU", "x", ""),
    ("prelu_rows", "PReLU", "rows", ""),
    ("prelu_shared", "PReLU", "rows", "prelu_param { channel_shared: true }"),
    ("conv", "Convolution", "x", CONV("3 kernel_size: 3")),
    ("conv_strided", "Convolution", "x", CONV("3 kernel_size: 3 stride: 2 pad: 1")),
    ("conv_uneven", "Convolution", "x",
     CONV("3 kernel_h: 2 kernel_w: 3 stride_h: 1 stride_w: 2 pad_h: 0 pad_w: 2")),
    ("conv_listed", "Convolution", "x",
     CONV("3 kernel_size: [3, 2] stride: [2, 1] pad: [1, 0] dilation: [1, 3]")),
    ("conv_grouped", "Convolution", "x", CONV("6 kernel_size: 3 group: 2 bias_term: false")),
    ("conv_depthwise", "Convolution", "x", CONV("4 kernel_size: 3 group: 4 dilation: 2 pad: 2")),
    ("conv_3d", "Convolution", "volume", CONV("3 kernel_size: [2, 3, 2] stride: [1, 1, 2] pad: 1")),
    ("deconv", "Deconvolution", "small", CONV("3 kernel_size: 4 stride: 2 pad: 1")),
    ("deconv_grouped", "Deconvolution", "small",
     CONV("4 kernel_h: 2 kernel_w: 3 stride_h: 3 stride_w: 2 group: 2 dilation: 2")),
    ("im2col", "Im2col", "small", "convolution_param { kernel_size: 2 stride: 2 pad: 1 }"),
    ("dense", "InnerProduct", "x", "inner_product_param { num_output: 3 }"),
    ("dense_axis", "InnerProduct", "x", "inner_product_param { num_output: 3 axis: -2 }"),
    ("dense_transposed", "InnerProduct", "rows",
     "inner_product_param { num_output: 3 transpose: true bias_term: false }"),
    ("embed", "Embed", "label", "embed_param { num_output: 3 input_dim: 5 }"),
    ("max_pool", "Pooling", "x", POOL("kernel_size: 3 stride: 2")),
    ("max_pool_dropped_window", "Pooling", "five", POOL("kernel_size: 2 stride: 2 pad: 1")),
    ("mean_pool", "Pooling", "x", POOL("pool: AVE kernel_size: 3 stride: 2")),
    ("mean_pool_padded", "Pooling", "x", POOL("pool: AVE kernel_size: 3 stride: 2 pad: 1")),
    ("mean_pool_dropped_window", "Pooling", "five",
     POOL("pool: AVE kernel_size: 2 stride: 2 pad: 1")),
    ("pool_uneven", "Pooling", "x",
     POOL("pool: AVE kernel_h: 2 kernel_w: 3 stride_h: 1 stride_w: 3 pad_h: 1 pad_w: 0")),
    ("max_pool_global", "Pooling", "x", POOL("global_pooling: true")),
    ("mean_pool_global", "Pooling", "x", POOL("pool: AVE global_pooling: true")),
    ("spp", "SPP", "x", "spp_param { pyramid_height: 2 }"),
    ("spp_mean", "SPP", "x", "spp_param { pyramid_height: 3 pool: AVE }"),
    ("spp_one_level", "SPP", "x", "spp_param { pyramid_height: 1 }"),
    ("lrn", "LRN", "x", "lrn_param { local_size: 3 alpha: 0.5 beta: 0.6 k: 2 }"),
    ("lrn_defaults", "LRN", "x", ""),
    ("lrn_within", "LRN", "x", "lrn_param { local_size: 3 k: 2 norm_region: WITHIN_CHANNEL }"),
    ("mvn", "MVN", "small", ""),
    ("mvn_across", "MVN", "small", "mvn_param { across_channels: true }"),
    ("mvn_mean", "MVN", "small", "mvn_param { normalize_variance: false }"),
    ("batch_norm", "BatchNorm", "small", "batch_norm_param { eps: 0.01 }"),
    ("batch_norm_rows", "BatchNorm", "rows", ""),
    ("batch_norm_of_batch", "BatchNorm", "small", "batch_norm_param { use_global_stats: false }"),
    ("scale", "Scale", "small", "scale_param { bias_term: true }"),
    ("scale_span", "Scale", "small", "scale_param { axis: 2 num_axes: -1 bias_term: true }"),
    ("scale_last", "Scale", "small", "scale_param { axis: -1 }"),
    ("scale_scalar", "Scale", "small", "scale_param { num_axes: 0 }"),
    ("scale_by_input", "Scale", "x channels", "scale_param { axis: 0 }"),
    ("bias", "Bias", "small", "bias_param { num_axes: 2 }"),
    ("bias_by_input", "Bias", "x channels", "bias_param { axis: 0 }"),
    ("softmax", "Softmax", "small", ""),
    ("softmax_axis", "Softmax", "small", "softmax_param { axis: -1 }"),
    ("sum", "Eltwise", "rows positive bits", "eltwise_param { coeff: [1, -2, 0.5] }"),
    ("product", "Eltwise", "rows positive", "eltwise_param { operation: PROD }"),
    ("maximum", "Eltwise", "rows positive", "eltwise_param { operation: MAX }"),
    ("concat", "Concat", "rows positive", ""),
    ("concat_rows", "Concat", "rows positive", "concat_param { concat_dim: 0 }"),
    ("slice", "Slice", "small", "", 2),
    ("slice_points", "Slice", "rows", "slice_param { axis: -1 slice_point: [1, 4] }", 3),
    ("split", "Split", "rows", "", 2),
    ("flatten", "Flatten", "small", ""),
    ("flatten_span", "Flatten", "small", "flatten_param { axis: 0 end_axis: -2 }"),
    ("reshape", "Reshape", "small", "reshape_param { shape { dim: [0, -1, 3] } }"),
    ("reshape_span", "Reshape", "small",
     "reshape_param { shape { dim: [1, 0, -1] } axis: 1 num_axes: 2 }"),
    ("reshape_insert", "Reshape", "rows", "reshape_param { shape { dim: 1 } axis: -1 }"),
    ("tile", "Tile", "small", "tile_param { axis: 2 tiles: 2 }"),
    ("crop", "Crop", "x small", "crop_param { offset: 2 }"),
    ("crop_axis", "Crop", "x small", "crop_param { axis: 1 offset: [1, 0, 3] }"),
    ("reindex", "BatchReindex", "small order", ""),
    ("reduce_sum", "Reduction", "small", ""),
    ("reduce_magnitudes", "Reduction", "small", "reduction_param { operation: ASUM axis: 1 }"),
    ("reduce_squares", "Reduction", "small", "reduction_param { operation: SUMSQ axis: -1 }"),
    ("reduce_mean", "Reduction", "small", "reduction_param { operation: MEAN axis: 2 coeff: 3 }"),
    ("argmax", "ArgMax", "small", ""),
    ("argmax_values", "ArgMax", "rows", "argmax_param { top_k: 2 out_max_val: true }"),
    ("argmax_axis", "ArgMax", "small", "argmax_param { axis: -1 top_k: 2 }"),
    ("argmax_axis_values", "ArgMax", "small", "argmax_param { axis: 1 out_max_val: true }"),
    ("parameter", "Parameter", "", "parameter_param { shape { dim: [2, 3] } }"),
    ("lstm", "LSTM", "steps goes_on", "recurrent_param { num_output: 3 }"),
    ("lstm_static", "LSTM", "steps goes_on channels", "recurrent_param { num_output: 2 }"),
    ("lstm_state", "LSTM", "steps always_on hidden cell",
     "recurrent_param { num_output: 3 expose_hidden: true }", 3),
    ("rnn", "RNN", "steps goes_on", "recurrent_param { num_output: 3 }"),
    ("rnn_static", "RNN", "steps goes_on channels", "recurrent_param { num_output: 2 }"),
    ("rnn_state", "RNN", "steps always_on hidden",
     "recurrent_param { num_output: 3 expose_hidden: true }", 2),
    ("accuracy", "Accuracy", "rows label", ""),
    ("accuracy_top", "Accuracy", "rows label", "accuracy_param { top_k: 3 ignore_label: 2 }"),
    ("accuracy_pixels", "Accuracy", "x pixel_labels", ""),
    ("softmax_loss", "SoftmaxWithLoss", "rows label", ""),
    ("softmax_loss_ignoring", "SoftmaxWithLoss", "x pixel_labels", LOSS("ignore_label: 1")),
    ("softmax_loss_full", "SoftmaxWithLoss", "x pixel_labels",
     LOSS("ignore_label: 1 normalization: FULL")),
    ("softmax_loss_batch", "SoftmaxWithLoss", "x pixel_labels", LOSS("normalize: false")),
    ("softmax_loss_sum", "SoftmaxWithLoss", "rows label", LOSS("normalization: NONE")),
    ("sigmoid_loss", "SigmoidCrossEntropyLoss", "rows positive", ""),
    ("sigmoid_loss_ignoring", "SigmoidCrossEntropyLoss", "rows bits",
     LOSS("ignore_label: 0 normalization: VALID")),
    ("euclidean_loss", "EuclideanLoss", "x other", ""),
    ("logistic_loss", "MultinomialLogisticLoss", "positive label", ""),
    ("infogain_loss", "InfogainLoss", "rows label gains", ""),
    ("hinge_loss", "HingeLoss", "rows label", ""),
    ("hinge_loss_squared", "HingeLoss", "rows label", "hinge_loss_param { norm: L2 }"),
    ("contrastive_loss", "ContrastiveLoss", "rows positive similar",
     "contrastive_loss_param { margin: 3 }"),
    ("contrastive_loss_legacy", "ContrastiveLoss", "rows positive similar",
     "contrastive_loss_param { margin: 8 legacy_version: true }"),
]  # fmt: skip

# In-place layers, shared and frozen weights, moving statistics, and two weighted losses.
TRAINED = """
layer { name: "conv" type: "Convolution" bottom: "x" top: "conv"
        param { lr_mult: 1 } param { lr_mult: 0 }
        convolution_param { num_output: 3 kernel_size: 3 pad: 1 } }
layer { name: "norm" type: "BatchNorm" bottom: "conv" top: "conv"
        batch_norm_param { moving_average_fraction: 0.9 } }
layer { name: "scale" type: "Scale" bottom: "conv" top: "conv" scale_param { bias_term: true } }
layer { name: "prelu" type: "PReLU" bottom: "conv" top: "bent" }
layer { name: "lrn" type: "LRN" bottom: "bent" top: "lrn" lrn_param { local_size: 3 } }
layer { name: "max" type: "Pooling" bottom: "lrn" top: "max"
        pooling_param { kernel_size: 3 stride: 2 } }
layer { name: "mean" type: "Pooling" bottom: "lrn" top: "mean"
        pooling_param { pool: AVE kernel_size: 3 stride: 2 } }
layer { name: "a" type: "InnerProduct" bottom: "max" top: "a" param { name: "w" }
        inner_product_param { num_output: 4 } }
layer { name: "b" type: "InnerProduct" bottom: "mean" top: "b" param { name: "w" }
        inner_product_param { num_output: 4 } }
layer { name: "main" type: "SoftmaxWithLoss" bottom: "a" bottom: "classes" top: "main" }
layer { name: "side" type: "EuclideanLoss" bottom: "b" bottom: "channels" top: "side"
        loss_weight: 0.03 }
"""
TRAINED_FEEDS = {"x": FEEDS["x"], "classes": np.array([3, 1]), "channels": FEEDS["channels"]}
STEPS, RATE = 3, 0.05


def layer(name, kind, bottoms, fields, count=1):
    tops = [name, *(f"{name}_{number}" for number in range(1, count))]
    wires = [f'bottom: "{each}"' for each in bottoms.split()] + [f'top: "{each}"' for each in tops]
    return " ".join(
        filter(None, ["layer {", f'name: "{name}" type: "{kind}"', *wires, fields, "}"])
    )


def write(name, feeds, layers):
    shapes = {
        key: f"input_param {{ shape {{ dim: {list(array.shape)} }} }}"
        for key, array in feeds.items()
    }
    inputs = [layer(key, "Input", "", shape) for key, shape in shapes.items()]
    Path(f"{name}.prototxt").write_text("\n".join([*inputs, *layers, ""]))


def prepare(net, name, feeds):
    for key, blobs in net.params.items():
        is_statistic = net.layer_dict[key].type == "BatchNorm"
        for blob in blobs:
            blob.data[...] = random.uniform(0.5 if is_statistic else -0.5, 1, blob.data.shape)
    net.save(f"{name}.caffemodel")
    for key, array in feeds.items():
        net.blobs[key].data[...] = array
    return {f"in:{key}": array.astype("f4") for key, array in feeds.items()}


os.chdir(sys.argv[1])
write("caffe", FEEDS, [layer(*case) for case in CASES])
net = caffe.Net("caffe.prototxt", caffe.TEST)
arrays = prepare(net, "caffe", FEEDS)
arrays.update((f"out:{key}", array) for key, array in net.forward().items())
np.savez_compressed("caffe.npz", **arrays)

write("caffe_trained", TRAINED_FEEDS, [TRAINED.strip()])
with tempfile.NamedTemporaryFile("w") as settings:
    settings.write(f'train_net: "caffe_trained.prototxt" base_lr: {RATE} lr_policy: "fixed"')
    settings.flush()
    solver = caffe.SGDSolver(settings.name)
arrays = prepare(solver.net, "caffe_trained", TRAINED_FEEDS)
solver.step(STEPS)
for key, blobs in solver.net.params.items():
    arrays.update((f"weight:{key}:{index}", blob.data) for index, blob in enumerate(blobs))
np.savez_compressed("caffe_trained.npz", steps=STEPS, rate=RATE, **arrays)
