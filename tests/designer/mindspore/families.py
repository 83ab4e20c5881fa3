"""MindCV's model families, and a program that runs each in the real MindSpore.

`python families.py FOLDER` leaves a checkpoint and the outputs of each family in the folder, or
MindSpore's error. Families that are already there are skipped.
"""

import sys
from pathlib import Path

import numpy as np

# A small variant of each family, and the side of its pictures.
FAMILIES = {
    "BiT_resnet50": 64, "cait_xxs24_224": 224, "cmt_tiny": 160, "coat_lite_tiny": 224,
    "convit_tiny": 224, "convnextv2_atto": 64, "crossvit_9": 240, "densenet121": 64, "dpn92": 64,
    "edgenext_xx_small": 256, "efficientnet_b0": 64, "ghostnet_050": 64, "googlenet": 224,
    "halonet_50t": 256, "hrnet_w32": 64, "inception_v3": 299, "inception_v4": 96,
    "mae_b_16_224_finetune": 224, "mixnet_s": 224, "mlp_mixer_s_p32": 224, "mnasnet_050": 64,
    "mobilenet_v1_025": 64, "mobilenet_v2_035_96": 96, "mobilenet_v3_small_075": 64,
    "mobilevit_xx_small": 256, "nasnet_a_4x1056": 224, "pit_ti": 224, "pnasnet": 224,
    "poolformer_s12": 64, "pvt_tiny": 224, "pvt_v2_b0": 224, "regnet_x_200mf": 64,
    "repmlp_t224": 224, "repvgg_a0": 64, "res2net50": 64, "resnest14": 64, "resnet18": 64,
    "resnetv2_50": 64, "rexnet_09": 64, "seresnet18": 64, "shufflenet_v1_g3_05": 64,
    "shufflenet_v2_x0_5": 64, "skresnet18": 64, "squeezenet1_1": 64, "swin_tiny": 224,
    "swinv2_tiny_window8": 256, "vgg11": 224, "visformer_tiny": 224, "vit_b_32_224": 224,
    "volo_d1": 224, "xception": 96, "xcit_tiny_12_p16_224": 224,
}  # fmt: skip


def pictures(name):
    side = FAMILIES[name]
    return np.random.default_rng(0).standard_normal((2, 3, side, side), "float32")


def lively(name, shape, random):
    """Values under which every layer shows in the output, as zeros and tiny starts would not."""
    noise = random.standard_normal(shape, "float32")
    if name.endswith(("gamma", "moving_variance")):
        return 1 + np.abs(noise) * np.float32(0.1)
    return noise * np.float32(np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1)


def run_in_mindspore(name, folder):
    import mindcv
    import mindspore as ms

    net, random = mindcv.create_model(name), np.random.default_rng(1)
    for parameter in net.get_parameters():
        if parameter.requires_grad or "moving_" in parameter.name:
            values = lively(parameter.name, parameter.shape, random)
            parameter.set_data(ms.Tensor(values, parameter.dtype))
    ms.save_checkpoint(net, str(folder / f"{name}.ckpt"))
    np.save(folder / f"{name}.npy", net.set_train(False)(ms.Tensor(pictures(name))).asnumpy())


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name in FAMILIES:
        failure = folder / f"{name}.txt"
        if not failure.exists() and not (folder / f"{name}.npy").exists():
            failure.write_text("MindSpore's process ended.")
            try:
                run_in_mindspore(name, folder)
                failure.unlink()
            except Exception as error:
                failure.write_text(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
