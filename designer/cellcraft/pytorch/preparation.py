"""A published model's tokenizer, picture scaling and class names, as the parts of an Encoding."""

import json
import re
from pathlib import Path
from typing import Any

import transformers

from cellcraft.data.published_tokenizers import tokenizer_of_model
from cellcraft_kernel.data.encoding import Standardize
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.data.published import FILTERS, FitAsPublished


def text_step(name: str, config: Any) -> tuple[Transform, ...]:
    tokenizer = tokenizer_of_model(name, config)
    return (tokenizer,) if tokenizer else ()


def picture_steps(name: str, config: Any) -> tuple[Transform, ...]:
    """From the processor's settings, since its class would need torchvision."""
    settings = _processor_settings(name, config)
    if "size" not in settings:
        return ()
    by_shorter_side = "crop_pct" in settings or settings.get("do_center_crop", False)
    scaled = _sizes(settings["size"], by_shorter_side)
    height, width = (scaled * 2)[:2]
    if settings.get("do_center_crop") and "crop_size" in settings:
        height, width = _sizes(settings["crop_size"], False)
    elif "crop_pct" in settings and len(scaled) == 1:
        # ConvNeXt's processor squeezes large pictures, and crops the others.
        scaled = (height, width) if height >= 384 else (int(height / settings["crop_pct"]),)
    channels = getattr(config, "num_channels", 3)
    fit = FitAsPublished(channels, height, width, scaled, FILTERS[settings.get("resample", 2)])
    # The step before gives values from 0 to 1.
    unit = 255 * (
        settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1
    )
    is_normalized = settings.get("do_normalize", True) and "image_mean" in settings
    figures = (settings["image_mean"], settings["image_std"]) if is_normalized else (0.0, 1.0)
    mean, std = (
        tuple(round(x / unit, 9) for x in (each if isinstance(each, list) else [each] * channels))
        for each in figures
    )
    return fit, Standardize(mean, std, 0)


def _processor_settings(name: str, config: Any) -> dict[str, Any]:
    if timm := getattr(config, "pretrained_cfg", None):
        side, resample = timm["input_size"][1:], FILTERS.index(timm["interpolation"])
        scaled = [int(each / timm["crop_pct"]) for each in side]
        size = scaled if timm.get("crop_mode") == "squash" else scaled[0]
        figures = {"image_mean": list(timm["mean"]), "image_std": list(timm["std"])}
        return figures | {
            "size": size,
            "do_center_crop": True,
            "crop_size": list(side),
            "resample": resample,
        }
    file = transformers.utils.cached_file(
        name, "preprocessor_config.json", _raise_exceptions_for_missing_entries=False
    )
    return json.loads(Path(file).read_text("utf-8")) if file else {}


def _sizes(size: Any, by_shorter_side: bool) -> tuple[int, ...]:
    """The height and the width, or only the shorter side."""
    if isinstance(size, int):
        return (size,) if by_shorter_side else (size, size)
    if isinstance(size, list):
        return tuple(size)
    return (size["height"], size["width"]) if "height" in size else (size["shortest_edge"],)


def class_names(model: Any) -> tuple[str, ...]:
    """Every config has labels, so they count only for a model with a head that classifies."""
    if not re.search("Classification|Segmentation", type(model).__name__):
        return ()
    labels = model.config.id2label
    return tuple(str(labels[index]) for index in sorted(labels)) if len(labels) > 1 else ()
