"""The sample graph of GE's manual: its constants, and what it computes, in plain NumPy."""

import numpy as np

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
