"""Networks and checks that the tests of designs, pictures and exports share."""

import numpy as np

import cellcraft as cc
from cellcraft import nn, ops
from cellcraft.design.probe import leaves
from cellcraft_kernel.graph import substitute
from tests import reference

AWKWARD_NAMES = [
    "a/b:0",
    "a/b_0",
    "class",
    "1x",
    "层",
    "a:b",
    "<b>x</b>",
    '"q"',
    "back\\N",
    "cells",
]

SMALL_TEMPLATES = {
    "mlp": {"shape": (12,), "classes": 3},
    "lenet5": {"shape": (1, 16, 16), "classes": 3},
    "conv_bn_relu": {"shape": (3, 7, 6)},
    "vgg": {"shape": (1, 8, 8), "classes": 3},
    "resnet8": {"shape": (3, 9, 8), "classes": 3},
    "resnet18": {"shape": (3, 40, 36), "classes": 3},
    "mobilenet": {"shape": (3, 18, 15), "classes": 3},
    "unet": {"shape": (1, 8, 8), "classes": 3},
    "autoencoder": {"shape": (1, 4, 4), "code": 3},
    "lstm_classifier": {"shape": (5, 4), "classes": 3},
    "transformer_encoder": {"shape": (5, 4), "classes": 3},
    "gpt": {"vocabulary": 3, "context": 32, "width": 16, "layers": 2, "heads": 2},
    "llama": {"vocabulary": 3, "width": 16, "layers": 2},
    "text_classifier": {"vocabulary": 4, "classes": 3, "width": 16},
    "vision_transformer": {"shape": (2, 7, 8), "classes": 3, "width": 16},
    "forecaster": {"features": 4, "horizon": 3},
    "vae": {"shape": (1, 4, 4), "code": 3},
    "diffusion": {"shape": (1, 6, 7), "width": 4},
}


def small(name):
    cc.set_seed(0)
    return getattr(cc.templates, name)(**SMALL_TEMPLATES[name])


def chain(*types, shape=("N", 1, 8, 8)):
    """A design with these nodes in a row. Each is a type's name, or (name, attributes)."""
    design = cc.Design()
    design.set("x", shape=shape)
    for entry in types:
        name, attributes = (entry, {}) if isinstance(entry, str) else entry
        design.add(name, **attributes)
    return design


def awkwardly_named():
    design = chain(
        *[("Dense", {"name": name, "out_channels": 3}) for name in AWKWARD_NAMES], shape=("N", 3)
    )
    design.rename("x", "in put")
    return design


def recorded_network(case_id):
    """A network of the reference cases, with its weights, and the case's arrays."""
    case = reference.case(case_id)
    arrays = reference.arrays(case)
    scope = {"nn": nn, "ops": ops, "np": np, "Parameter": cc.Parameter, "Tensor": cc.Tensor}
    exec(case["source"], scope)
    net = list(scope.values())[-1]()
    for name, parameter in net.parameters_and_names():
        parameter.set_data(arrays[f"param/{name}"])
    return net, arrays


def numbered(arrays, prefix):
    return [arrays[key] for key in sorted(arrays) if key.startswith(f"{prefix}/")]


def randomise(design, seed=0):
    """Move weights that start at 0 or 1 away from there, so that ignoring one shows."""
    random = np.random.default_rng(seed)
    for parameter in design.parameters.values():
        if len(np.unique(parameter.asnumpy())) == 1:
            parameter.set_data(parameter.asnumpy() + random.uniform(0, 0.2, parameter.shape))
    return design


def examples(design, batch=2, seed=0, length=6):
    random = np.random.default_rng(seed)
    made = []
    for desc in design.inputs.values():
        shape = substitute(desc.shape, {"N": batch, "T": length})
        values = (
            random.standard_normal(shape)
            if desc.dtype.kind == "f"
            else random.integers(2, size=shape)
        )
        made.append(np.asarray(values, desc.dtype))
    return made


def outputs(cell, inputs):
    return [np.asarray(output) for output in leaves(cell(*map(cc.Tensor, inputs)))]


def assert_same_outputs(got, want, tolerance=1e-5):
    assert len(got) == len(want)
    for mine, theirs in zip(got, want, strict=True):
        reference.assert_close(mine, theirs, tolerance)


def addresses(design):
    return [node.address for node in design.nodes]


def flow(design):
    """The wires between innermost nodes, as pairs of addresses."""
    return sorted((wire.source.address, wire.target.address) for wire in design.innermost_wires)


def errors(design):
    return [problem for problem in design.problems if problem.severity == "error"]
