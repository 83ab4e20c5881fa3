import cellcraft as cc

SPIRALS = cc.data.spirals().split()


def stack(*widths, activation="ReLU", features=2, outputs=2, **attributes):
    """Dense layers fc0, fc1, … and then `scores`."""
    cc.set_seed(0)
    design = cc.Design()
    design.set("x", shape=("N", features))
    for index, width in enumerate(widths):
        design.add("Dense", name=f"fc{index}", out_channels=width, **attributes)
        design.add(activation, name=f"act{index}")
    design.add("Dense", name="scores", out_channels=outputs)
    _ = design.parameters  # They are drawn at their first use.
    return design


def trainer(design, data=SPIRALS, **settings):
    return cc.Trainer(design, *data, threads=1, **settings)


def weights(design):
    return {name: parameter.asnumpy().copy() for name, parameter in design.parameters.items()}


def same(first, second):
    return first.keys() == second.keys() and all((first[n] == second[n]).all() for n in first)
