"""Record what TensorFlow computes for the operators that Cellcraft reads.

Run it where TensorFlow is installed. It writes one GraphDef, in binary and as text, in which each
case is a node `case/NAME`, and the inputs and results of one run.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()
random, raw = np.random.default_rng(0), tf.raw_ops
FEEDS = {
    "image": random.normal(size=(2, 6, 7, 4)).astype("f4"),
    "rows": random.normal(size=(2, 5)).astype("f4"),
    "volume": random.normal(size=(2, 3, 4, 5, 2)).astype("f4"),
    "whole": np.array([[7, -7, 3, 0, 4], [-1, 2, -9, 5, 1]], "i4"),
}
x, rows, volume, whole = (
    tf.placeholder(array.dtype, (None, *array.shape[1:]), name) for name, array in FEEDS.items()
)
FEEDS["sound"] = random.uniform(-1, 1, (700, 1)).astype("f4")
sound = tf.placeholder("float32", (700, 1), "sound")


def weights(*shape):
    return tf.constant(random.normal(size=shape).astype("f4"))


def normalised(training):
    statistics = (None, None) if training else (weights(4), tf.abs(weights(4)))
    return tf.nn.fused_batch_norm(x, weights(4), weights(4), *statistics, is_training=training)


def transposed(padding, height, width):
    shape = tf.stack([tf.shape(x)[0], height, width, 3])
    return tf.nn.conv2d_transpose(x, weights(3, 2, 3, 4), shape, [1, 2, 2, 1], padding)


def branch(condition):
    phase = tf.placeholder_with_default(condition, ())
    return tf.cond(phase, lambda: rows * weights(5) + 1, lambda: tf.nn.relu(rows) - 2)


def after(first, second):
    with tf.control_dependencies([first, tf.Assert(tf.reduce_all(rows < 100), [rows])]):
        return tf.identity(second)


small, positive, batch = tf.tanh(rows), tf.abs(rows) + 0.5, tf.shape(x)[0]
spectrogram = raw.AudioSpectrogram(input=sound, window_size=200, stride=120, magnitude_squared=True)
UNARY = """Abs Asinh Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor LogSoftmax Neg OnesLike Relu
    Relu6 Rint Round Selu Sigmoid Sign Sin Sinh Softmax Softplus Softsign Square StopGradient Tan
    Tanh ZerosLike IsNan IsInf"""
BINARY = """Add AddV2 Sub Mul RealDiv Div DivNoNan FloorDiv FloorMod Maximum Minimum
    SquaredDifference Equal NotEqual Less LessEqual Greater GreaterEqual"""


def unary(name, value):
    (argument,) = tf.get_default_graph().op_def_for_type(name).input_arg
    return getattr(raw, name)(**{argument.name: value})


CASES = {
    **{name: unary(name, rows * 3) for name in UNARY.split()},
    **{name: unary(name, positive) for name in ("Log", "Log1p", "Sqrt", "Rsqrt", "Reciprocal")},
    **{name: unary(name, small) for name in ("Asin", "Acos", "Atanh")},
    **{name: getattr(raw, name)(x=rows, y=weights(5)) for name in BINARY.split()},
    **{
        f"{name}_of_integers": getattr(raw, name)(x=whole, y=[2, 3, -2, 5, -3])
        for name in ("Div", "FloorDiv", "FloorMod", "TruncateMod", "TruncateDiv")
    },
    **{
        f"{name}_{len(axes)}": getattr(raw, name)(
            input=x, axis=tf.constant(axes, tf.int32), keep_dims=len(axes) == 2
        )
        for name in ("Mean", "Sum", "Max", "Min", "Prod")
        for axes in ([], [-1], [1, 2])
    },
    **{
        f"conv_{padding}_{stride}_{side}": tf.nn.conv2d(x, weights(side, 3, 4, 2), stride, padding)
        for padding in ("SAME", "VALID")
        for stride, side in ((1, 2), (2, 3), (3, 4))
    },
    **{
        f"{pool.__name__}_{padding}": pool(x, [1, 3, 2, 1], [1, 2, 3, 1], padding)
        for pool in (tf.nn.max_pool, tf.nn.avg_pool)
        for padding in ("SAME", "VALID")
    },
    **{
        f"{name}_{size[0]}_{corners}_{centres}": getattr(raw, name)(
            images=x[..., :1], size=size, align_corners=corners, half_pixel_centers=centres
        )
        for name in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor")
        for size in ((11, 14), (3, 4))
        for corners, centres in ((False, False), (True, False), (False, True))
    },
    **{
        f"pad_{mode}": tf.pad(x[..., :1], [[0, 0], [1, 2], [3, 0], [0, 0]], mode)
        for mode in ("CONSTANT", "REFLECT", "SYMMETRIC")
    },
    "pad_with_value": tf.pad(rows, [[1, 0], [0, 2]], constant_values=1.5),
    "conv_explicit": tf.nn.conv2d(x, weights(3, 3, 4, 2), 1, [[0, 0], [2, 0], [1, 3], [0, 0]]),
    "conv_dilated": tf.nn.conv2d(x, weights(2, 3, 4, 2), 1, "SAME", dilations=[1, 3, 2, 1]),
    "conv_atrous": tf.nn.atrous_conv2d(x, weights(3, 3, 4, 2), 2, "SAME"),
    "conv_1d_dilated": tf.nn.convolution(x[:, 0], weights(2, 4, 3), "VALID", dilation_rate=[3]),
    "conv_depthwise": tf.nn.depthwise_conv2d(x, weights(3, 3, 4, 2), [1, 2, 2, 1], "SAME"),
    "conv_transposed_same": transposed("SAME", 12, 13),
    "conv_transposed_valid": transposed("VALID", 14, 14),
    "conv_3d": tf.nn.conv3d(volume, weights(2, 3, 2, 2, 3), [1, 1, 2, 2, 1], "SAME"),
    "max_pool_3d": tf.nn.max_pool3d(volume, 2, 2, "SAME"),
    "avg_pool_3d": tf.nn.avg_pool3d(volume, 2, 2, "SAME"),
    "batch_norm": normalised(False)[0],
    **{f"batch_norm_training_{n}": value for n, value in enumerate(normalised(True))},
    "lrn": tf.nn.lrn(x, 1, 2.0, 0.3, 0.75),
    "lrn_wider_than_the_channels": tf.nn.lrn(x),
    "bias_add": tf.nn.bias_add(x, weights(4)),
    "leaky_relu": tf.nn.leaky_relu(rows),
    "l2_normalize": tf.nn.l2_normalize(x, 3),
    "moments": tf.nn.moments(x, [1, 2])[1],
    "flatten_into_dense": tf.matmul(tf.reshape(x, [batch, -1]), weights(168, 3)),
    "matmul_transposed": tf.matmul(weights(5, 3), rows, True, True),
    "batch_matmul": tf.matmul(x, x, adjoint_b=True),
    "tensordot": tf.tensordot(x, weights(4, 3), 1),
    "depth_to_space": tf.depth_to_space(tf.concat([x, -x], 3), 2),
    "space_to_depth": tf.space_to_depth(x[:, :, :6], 2),
    "space_to_batch": tf.space_to_batch_nd(x, [2, 3], [[0, 0], [1, 1]]),
    "batch_to_space": tf.batch_to_space_nd(tf.concat([x, x * 2], 0), [2, 1], [[1, 2], [0, 3]]),
    "upsample_by_shape": tf.image.resize_nearest_neighbor(x[..., :1], tf.shape(x)[1:3] * 2),
    "reshape_by_arithmetic": tf.reshape(x, [tf.reduce_prod(tf.shape(x)[:2]) // 2, 2, -1]),
    "shape": tf.shape(x),
    "size_as_float": rows / tf.cast(tf.size(x), tf.float32),
    "slice_by_size": tf.slice(x, [0, 1, 2, 0], [-1, 2, -1, 3]),
    "slice_backwards": x[:, ::-2, 5:1:-1, -1],
    "slice_with_new_axes": x[:, None, 1, ..., None, 1:3],
    "reverse": tf.reverse(x, [1, -1]),
    "gather": tf.gather(x, [[2, 0], [1, 1]], axis=2),
    "gather_nd": tf.gather_nd(x, [[0, 1], [1, 5]]),
    "split": tf.split(x, 2, 3)[1],
    "split_by_sizes": tf.split(x, [1, -1, 2], 2)[1],
    "stack": tf.stack([rows, small], -1),
    "unstack": tf.unstack(x, axis=1)[4],
    "squeeze": tf.squeeze(tf.expand_dims(tf.expand_dims(rows, -1), 1), [1]),
    "transpose": tf.transpose(x, [0, 3, 1, 2]),
    "tile": tf.tile(rows, [2, 3]),
    "fill": tf.fill([batch, 3], 2.5),
    "broadcast_to": tf.broadcast_to(weights(3), [batch, 3]),
    "range": tf.range(batch * 2),
    "range_of_floats": rows + tf.range(0.5, 2.9, 0.5),
    "one_hot": tf.one_hot(whole, 4, 2.0, -1.0, axis=1),
    "arg_max": tf.argmax(x, 2),
    "arg_min": tf.argmin(x, -1, output_type=tf.int32),
    "top_k_values": tf.nn.top_k(rows, 3)[0],
    "top_k_indices": tf.nn.top_k(rows, 3)[1],
    "cumsum": tf.cumsum(rows, 1, exclusive=True, reverse=True),
    "clip": raw.ClipByValue(t=rows, clip_value_min=-0.5, clip_value_max=0.25),
    "cast": tf.cast(rows * 3, tf.int32),
    "half": tf.cast(rows, tf.float16) * tf.constant([1, 2, 0.5, 4, 8], tf.float16),
    "pow": tf.pow(positive, rows),
    "add_n": tf.add_n([rows, small, positive]),
    "select_rows": tf.where(rows[:, 0] > rows[:, 1], rows, small),
    "select": tf.where_v2(tf.logical_or(rows > 1, tf.logical_not(rows > 0)), rows, 0.0),
    "any": tf.reduce_any(rows > 0.5, 1),
    "all": tf.reduce_all(rows > -0.5, 0),
    "cross_entropy": raw.SoftmaxCrossEntropyWithLogits(features=rows, labels=tf.nn.softmax(small))[
        0
    ],
    "cross_entropy_slope": raw.SoftmaxCrossEntropyWithLogits(
        features=rows, labels=tf.nn.softmax(small)
    )[1],
    "branch_not_taken": branch(False),
    "branch_taken": branch(True),
    "control_edges": after(small, positive),
    "swish": tf.nn.silu(rows),
    "conv_grouped": tf.nn.conv2d(x, weights(3, 2, 2, 6), 1, "SAME"),
    "einsum": raw.Einsum(inputs=[x, weights(4, 2, 3)], equation="...ac,cde->...ead"),
    "fake_quant": raw.FakeQuantWithMinMaxVars(inputs=x, min=-0.7, max=1.9, num_bits=4),
    "fake_quant_args": raw.FakeQuantWithMinMaxArgs(inputs=x, min=0.1, max=2, narrow_range=True),
    "fake_quant_channels": raw.FakeQuantWithMinMaxVarsPerChannel(
        inputs=x, min=[-1, -2, 0, -3], max=[1.1, 0.5, 3, -1], num_bits=3
    ),
    "stft": tf.abs(tf.signal.stft(tf.transpose(sound), 100, 40, 128)),
    "mel_weights": tf.signal.linear_to_mel_weight_matrix(6, 17, 16000, 125, 7500),
    "band": tf.linalg.band_part(x, 1, 2),
    "lower_triangle": tf.linalg.band_part(rows > 0, -1, 0),
    "second_identity": tf.identity_n([rows, small])[1],
    "patches": tf.image.extract_patches(x, [1, 2, 3, 1], [1, 3, 2, 1], [1, 2, 1, 1], "SAME"),
    "rfft_cut": tf.abs(raw.RFFT(input=x, fft_length=[3])),
    "spectrogram": tf.sqrt(spectrogram),
    "mfcc": raw.Mfcc(spectrogram=spectrogram, sample_rate=16000, filterbank_channel_count=20),
}

results = {name: tf.identity(value, f"case/{name}") for name, value in CASES.items()}
with tf.Session() as session:
    values = session.run(results, {f"{name}:0": array for name, array in FEEDS.items()})
folder, graph = Path(sys.argv[1]), tf.get_default_graph().as_graph_def()
(folder / "tensorflow.pb").write_bytes(graph.SerializeToString(deterministic=True))
(folder / "tensorflow.pbtxt.gz").write_bytes(gzip.compress(str(graph).encode(), mtime=0))
arrays = {f"in:{k}": v for k, v in FEEDS.items()} | {f"out:{k}": v for k, v in values.items()}
np.savez_compressed(folder / "tensorflow.npz", **arrays)
