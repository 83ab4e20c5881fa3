"""Steps on one image, for a pipeline's `map`.

Resize, CenterCrop, Rescale, Normalize and HWC2CHW can also be a model's preprocessing.
"""

# ruff: noqa: I001
# fmt: off
from typing import TYPE_CHECKING

from cellcraft.catalogue.absent import module_getattr
from cellcraft.dataset.transforms import TypeCast as ToType
from cellcraft.dataset.vision.colours import (
    AutoContrast, Equalize, GaussianBlur, Grayscale, Invert, RandomColor, RandomColorAdjust,
    RandomGrayscale, RandomPosterize, RandomSelectSubpolicy, RandomSharpness, RandomSolarize,
)
from cellcraft.dataset.vision.geometry import (
    Border, Crop, CutOut, HorizontalFlip, Pad, RandomAffine, RandomCrop, RandomCropDecodeResize,
    RandomErasing, RandomHorizontalFlip, RandomResizedCrop, RandomRotation, RandomVerticalFlip,
    Rotate, VerticalFlip,
)
from cellcraft.dataset.vision.pictures import Decode, ToNumpy, ToPIL, ToTensor
from cellcraft_kernel.data.preprocessing import (
    CenterCrop, HWC2CHW, Inter, Normalize, Rescale, Resize,
)

__all__ = [
    "HWC2CHW", "AutoContrast", "Border", "CenterCrop", "Crop", "CutOut", "Decode", "Equalize",
    "GaussianBlur", "Grayscale", "HorizontalFlip", "Inter", "Invert", "Normalize", "Pad",
    "RandomAffine", "RandomColor", "RandomColorAdjust", "RandomCrop", "RandomCropDecodeResize",
    "RandomErasing", "RandomGrayscale", "RandomHorizontalFlip", "RandomPosterize",
    "RandomResizedCrop", "RandomRotation", "RandomSelectSubpolicy", "RandomSharpness",
    "RandomSolarize", "RandomVerticalFlip", "Rescale", "Resize", "Rotate", "ToNumpy", "ToPIL",
    "ToTensor", "ToType", "VerticalFlip",
]

if not TYPE_CHECKING:
    __getattr__ = module_getattr(__name__, __all__)
