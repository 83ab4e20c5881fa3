"""Steps on one image, for a pipeline's `map` or a model's preprocessing."""

from cellcraft_kernel.data.preprocessing import HWC2CHW, CenterCrop, Normalize, Rescale, Resize

__all__ = ["HWC2CHW", "CenterCrop", "Normalize", "Rescale", "Resize"]
