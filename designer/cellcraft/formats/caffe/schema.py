"""The fields of Caffe's NetParameter that have a bearing on what a network computes."""

from cellcraft.formats.messages import Schema

# The number and the name of each V1 layer type, and the name that it has now.
V1_TYPES = {
    number: (old, new)
    for number, old, new in [
        (1, "ACCURACY", "Accuracy"), (2, "BNLL", "BNLL"), (3, "CONCAT", "Concat"),
        (4, "CONVOLUTION", "Convolution"), (5, "DATA", "Data"), (6, "DROPOUT", "Dropout"),
        (7, "EUCLIDEAN_LOSS", "EuclideanLoss"), (8, "FLATTEN", "Flatten"),
        (9, "HDF5_DATA", "HDF5Data"), (10, "HDF5_OUTPUT", "HDF5Output"), (11, "IM2COL", "Im2col"),
        (12, "IMAGE_DATA", "ImageData"), (13, "INFOGAIN_LOSS", "InfogainLoss"),
        (14, "INNER_PRODUCT", "InnerProduct"), (15, "LRN", "LRN"),
        (16, "MULTINOMIAL_LOGISTIC_LOSS", "MultinomialLogisticLoss"), (17, "POOLING", "Pooling"),
        (18, "RELU", "ReLU"), (19, "SIGMOID", "Sigmoid"), (20, "SOFTMAX", "Softmax"),
        (21, "SOFTMAX_LOSS", "SoftmaxWithLoss"), (22, "SPLIT", "Split"), (23, "TANH", "TanH"),
        (24, "WINDOW_DATA", "WindowData"), (25, "ELTWISE", "Eltwise"), (26, "POWER", "Power"),
        (27, "SIGMOID_CROSS_ENTROPY_LOSS", "SigmoidCrossEntropyLoss"),
        (28, "HINGE_LOSS", "HingeLoss"), (29, "MEMORY_DATA", "MemoryData"),
        (30, "ARGMAX", "ArgMax"), (31, "THRESHOLD", "Threshold"), (32, "DUMMY_DATA", "DummyData"),
        (33, "SLICE", "Slice"), (34, "MVN", "MVN"), (35, "ABSVAL", "AbsVal"),
        (36, "SILENCE", "Silence"), (37, "CONTRASTIVE_LOSS", "ContrastiveLoss"), (38, "EXP", "Exp"),
        (39, "DECONVOLUTION", "Deconvolution"),
    ]
}  # fmt: skip

_FILLERS = "weight_filler:Filler={} bias_filler:Filler={}".format
_AFFINE = "base:float=1 scale:float=2 shift:float=3"

# Each layer's `NAME_param`: its number in a layer and in a V1 layer, and its fields.
_PARAMETERS = {
    "transform": (100, 36, "scale:float=1 mirror:bool=2 crop_size:uint32=3 mean_file:bytes=4 "
                           "mean_value:float*=5 force_color:bool=6 force_gray:bool=7"),
    "loss": (101, 42, "ignore_label:int32=1 normalize:bool=2 normalization:Normalization=3"),
    "accuracy": (102, 27, "top_k:uint32=1 axis:int32=2 ignore_label:int32=3"),
    "argmax": (103, 23, "out_max_val:bool=1 top_k:uint32=2 axis:int32=3"),
    "concat": (104, 9, "concat_dim:uint32=1 axis:int32=2"),
    "contrastive_loss": (105, 40, "margin:float=1 legacy_version:bool=2"),
    "convolution": (106, 10, "num_output:uint32=1 bias_term:bool=2 pad:uint32*=3 "
                             "kernel_size:uint32*=4 group:uint32=5 stride:uint32*=6 pad_h:uint32=9 "
                             "pad_w:uint32=10 kernel_h:uint32=11 kernel_w:uint32=12 "
                             "stride_h:uint32=13 stride_w:uint32=14 engine:int32=15 axis:int32=16 "
                             f"force_nd_im2col:bool=17 dilation:uint32*=18 {_FILLERS(7, 8)}"),
    "data": (107, 11, "source:bytes=1 batch_size:uint32=4"),
    "dropout": (108, 12, "dropout_ratio:float=1"),
    "dummy_data": (109, 26, "num:uint32*=2 channels:uint32*=3 height:uint32*=4 width:uint32*=5 "
                            "shape:Shape*=6"),
    "eltwise": (110, 24, "operation:Joining=1 coeff:float*=2 stable_prod_grad:bool=3"),
    "exp": (111, 41, _AFFINE),
    "hinge_loss": (114, 29, "norm:Norm=1"),
    "image_data": (115, 15, "new_height:uint32=9 new_width:uint32=10 is_color:bool=11"),
    "infogain_loss": (116, 16, "source:bytes=1 axis:int32=2"),
    "inner_product": (117, 17, "num_output:uint32=1 bias_term:bool=2 axis:int32=5 "
                               f"transpose:bool=6 {_FILLERS(3, 4)}"),
    "lrn": (118, 18, "local_size:uint32=1 alpha:float=2 beta:float=3 norm_region:Region=4 "
                     "k:float=5 engine:int32=6"),
    "memory_data": (119, 22, "batch_size:uint32=1 channels:uint32=2 height:uint32=3 "
                             "width:uint32=4"),
    "mvn": (120, 34, "normalize_variance:bool=1 across_channels:bool=2 eps:float=3"),
    "pooling": (121, 19, "pool:Pool=1 kernel_size:uint32=2 stride:uint32=3 pad:uint32=4 "
                         "kernel_h:uint32=5 kernel_w:uint32=6 stride_h:uint32=7 stride_w:uint32=8 "
                         "pad_h:uint32=9 pad_w:uint32=10 engine:int32=11 global_pooling:bool=12 "
                         "round_mode:Rounding=13"),
    "power": (122, 21, "power:float=1 scale:float=2 shift:float=3"),
    "relu": (123, 30, "negative_slope:float=1 engine:int32=2"),
    "sigmoid": (124, 38, "engine:int32=1"),
    "softmax": (125, 39, "engine:int32=1 axis:int32=2"),
    "slice": (126, 31, "slice_dim:uint32=1 slice_point:uint32*=2 axis:int32=3"),
    "tanh": (127, 37, "engine:int32=1"),
    "threshold": (128, 25, "threshold:float=1"),
    "prelu": (131, 0, "filler:Filler=1 channel_shared:bool=2"),
    "spp": (132, 0, "pyramid_height:uint32=1 pool:Pool=2 engine:int32=6"),
    "reshape": (133, 0, "shape:Shape=1 axis:int32=2 num_axes:int32=3"),
    "log": (134, 0, _AFFINE),
    "flatten": (135, 0, "axis:int32=1 end_axis:int32=2"),
    "reduction": (136, 0, "operation:Reducing=1 axis:int32=2 coeff:float=3"),
    "embed": (137, 0, f"num_output:uint32=1 input_dim:uint32=2 bias_term:bool=3 {_FILLERS(4, 5)}"),
    "tile": (138, 0, "axis:int32=1 tiles:int32=2"),
    "batch_norm": (139, 0, "use_global_stats:bool=1 moving_average_fraction:float=2 eps:float=3"),
    "elu": (140, 0, "alpha:float=1"),
    "bias": (141, 0, "axis:int32=1 num_axes:int32=2 filler:Filler=3"),
    "scale": (142, 0, "axis:int32=1 num_axes:int32=2 filler:Filler=3 bias_term:bool=4 "
                      "bias_filler:Filler=5"),
    "input": (143, 0, "shape:Shape*=1"),
    "crop": (144, 0, "axis:int32=1 offset:uint32*=2"),
    "parameter": (145, 0, "shape:Shape=1"),
    "recurrent": (146, 0, "num_output:uint32=1 debug_info:bool=4 expose_hidden:bool=5 "
                          f"{_FILLERS(2, 3)}"),
    "swish": (147, 0, "beta:float=1"),
    "clip": (148, 0, "min:float=1 max:float=2"),
    "permute": (202, 0, "order:uint32*=1"),
    "norm": (206, 0, "across_spatial:bool=1 scale_filler:Filler=2 channel_shared:bool=3 "
                     "eps:float=4"),
}  # fmt: skip


def _parameters(version: int) -> str:
    numbers = {name: entry[version] for name, entry in _PARAMETERS.items()}
    return " ".join(f"{name}_param:of_{name}={n}" for name, n in numbers.items() if n)


NET = Schema(
    {
        "Net": "name:bytes=1 layers:V1Layer*=2 input:bytes*=3 input_dim:int32*=4 state:State=6 "
        "input_shape:Shape*=8 layer:Layer*=100",
        "Layer": "name:bytes=1 type:bytes=2 bottom:bytes*=3 top:bytes*=4 loss_weight:float*=5 "
        "param:Spec*=6 blobs:Blob*=7 include:Rule*=8 exclude:Rule*=9 phase:Phase=10 "
        f"propagate_down:bool*=11 {_parameters(0)}",
        "V1Layer": "layer:bytes=1 bottom:bytes*=2 top:bytes*=3 name:bytes=4 type:V1Type=5 "
        "blobs:Blob*=6 blobs_lr:float*=7 weight_decay:float*=8 include:Rule*=32 exclude:Rule*=33 "
        f"loss_weight:float*=35 param:bytes*=1001 blob_share_mode:int32*=1002 {_parameters(1)}",
        "Shape": "dim:int64*=1",
        "Blob": "num:int32=1 channels:int32=2 height:int32=3 width:int32=4 data:float*=5 "
        "shape:Shape=7 double_data:double*=8",
        "Spec": "name:bytes=1 share_mode:int32=2 lr_mult:float=3 decay_mult:float=4",
        "State": "phase:Phase=1 level:int32=2 stage:bytes*=3",
        "Rule": "phase:Phase=1 min_level:int32=2 max_level:int32=3 stage:bytes*=4 "
        "not_stage:bytes*=5",
        "Filler": "type:bytes=1 value:float=2 min:float=3 max:float=4 mean:float=5 std:float=6 "
        "sparse:int32=7 variance_norm:Fan=8",
        **{f"of_{name}": fields for name, (_, _, fields) in _PARAMETERS.items()},
    },
    ENUMS := {
        "V1Type": {number: old for number, (old, _) in V1_TYPES.items()},
        "Phase": dict(enumerate(("TRAIN", "TEST"))),
        "Fan": dict(enumerate(("FAN_IN", "FAN_OUT", "AVERAGE"))),
        "Normalization": dict(enumerate(("FULL", "VALID", "BATCH_SIZE", "NONE"))),
        "Joining": dict(enumerate(("PROD", "SUM", "MAX"))),
        "Norm": dict(enumerate(("L1", "L2"), 1)),
        "Region": dict(enumerate(("ACROSS_CHANNELS", "WITHIN_CHANNEL"))),
        "Pool": dict(enumerate(("MAX", "AVE", "STOCHASTIC"))),
        "Rounding": dict(enumerate(("CEIL", "FLOOR"))),
        "Reducing": dict(enumerate(("SUM", "ASUM", "SUMSQ", "MEAN"), 1)),
    },
)
