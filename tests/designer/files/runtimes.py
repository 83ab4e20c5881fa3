"""Running exported files in runtimes that have environments of their own."""

import json

import numpy as np

from tests import reference
from tests.designer import designs

RUNS = {
    "onnxruntime": """
import onnxruntime
def run(name, inputs):
    session = onnxruntime.InferenceSession(name + ".onnx", providers=["CPUExecutionProvider"])
    return session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs)})
""",
    "lite": """
import mindspore_lite as lite
def run(name, inputs):
    context, model = lite.Context(), lite.Model()
    context.target, context.cpu.thread_num = ["cpu"], 1
    model.build_from_file(name + ".ms", lite.ModelType.MINDIR_LITE, context)
    model.resize(model.get_inputs(), [list(x.shape) for x in inputs])
    tensors = model.get_inputs()
    for tensor, x in zip(tensors, inputs):
        tensor.set_data_from_numpy(x.astype("int32") if x.dtype == "int64" else x)
    return [y.get_data_to_numpy().copy() for y in model.predict(tensors)]
""",
}
RUN_ALL = """
import json, multiprocessing, os, numpy as np
def attempt(name):
    os.dup2(os.open(name + ".log", os.O_WRONLY | os.O_CREAT), 2)
    inputs = np.load(name + "_in.npz")
    np.savez(name + "_out.npz", *run(name, [inputs["arr_%d" % i] for i in range(len(inputs))]))
for name in json.load(open("names.json")):
    process = multiprocessing.get_context("fork").Process(target=attempt, args=(name,))
    process.start()  # Lite answers some faults with a crash.
    process.join()
"""


def check_in(peer, cases, tolerance, folder, **options):
    """Export each of {name: (design, inputs, outputs)}, and compare what the peer makes of it."""
    suffix = ".ms" if peer == "lite" else ".onnx"
    for name, (design, inputs, _) in cases.items():
        design.export(folder / f"{name}{suffix}", check=False, **options)
        np.savez(folder / f"{name}_in.npz", *inputs)
    (folder / "names.json").write_text(json.dumps(list(cases)))
    reference.run_in_peer(peer, RUNS[peer.removesuffix("-old")] + RUN_ALL, folder)
    failures = {}
    for name, (_, _, expected) in cases.items():
        try:
            with np.load(folder / f"{name}_out.npz") as outputs:
                got, want = ([np.float64(x) for x in xs] for xs in (outputs.values(), expected))
            designs.assert_same_outputs(got, want, tolerance)
        except (AssertionError, FileNotFoundError) as error:
            log = (folder / f"{name}.log").read_text().splitlines()
            said = [line.rpartition("] ")[2] for line in log if "[WARNING]" not in line]
            failures[name] = " ".join(said or str(error).split())[-400:]
    assert not failures, "\n".join(f"{name}: {text}" for name, text in failures.items())


def templates(batch):
    """A case for each template, with random weights."""
    made = {name: designs.randomise(designs.small(name)) for name in designs.SMALL_TEMPLATES}
    inputs = {name: designs.examples(design, batch) for name, design in made.items()}
    return {n: (d, inputs[n], designs.outputs(d.cell, inputs[n])) for n, d in made.items()}
