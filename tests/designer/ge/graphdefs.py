"""Small GraphDefs, as text."""


def node(name, op, *inputs, **attributes):
    wires = "".join(f' input: "{each}"' for each in inputs)
    values = "".join(f' attr {{ key: "{k}" value {{ {v} }} }}' for k, v in attributes.items())
    return f'node {{ name: "{name}" op: "{op}"{wires}{values} }}\n'


def sizes(*shape):
    return "".join(f" dim {{ size: {size} }}" for size in shape)


def placeholder(name, *shape):
    return node(name, "Placeholder", dtype="type: DT_FLOAT", shape=f"shape {{{sizes(*shape)} }}")


def const(name, array):
    dtype, field = ("DT_FLOAT", "float_val") if array.dtype.kind == "f" else ("DT_INT32", "int_val")
    values = f"{field}: {array.ravel().tolist()}"
    tensor = f"tensor {{ dtype: {dtype} tensor_shape {{{sizes(*array.shape)} }} {values} }}"
    return node(name, "Const", value=tensor)
