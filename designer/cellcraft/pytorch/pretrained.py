"""A `transformers` model as a design, with what prepares its inputs and names its outputs."""

import inspect
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from tqdm.auto import tqdm

from cellcraft.design.history import State
from cellcraft.design.weights.meaning import Meaning
from cellcraft.pytorch import CONFIG, STATE_DICT_SUFFIXES
from cellcraft.pytorch.examples import Examples
from cellcraft.pytorch.importing import Import, remark
from cellcraft.pytorch.preparation import class_names, picture_steps, text_step
from cellcraft.pytorch.state_dicts import read_state_dict
from cellcraft_kernel.data.encoding import Encoding
from cellcraft_kernel.data.preprocessing import Transform
from cellcraft_kernel.errors import CellcraftError, FileError, InvalidTypeError, UnsupportedError

Progress = Callable[[str, float | None], None]
"""Hears what is being done, and the share of that which is done, where it is known."""

EXAMPLE_LENGTH = 7
RATE = 5e-5
"""The Trainer's usual learning rate would undo the pretraining within a few steps."""
_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_USUAL_WEIGHTS = (_WEIGHTS, _INDEX, "pytorch_model.bin", "pytorch_model.bin.index.json")


def from_pretrained(source: object, progress: Progress | None = None) -> State:
    if not isinstance(source, str | os.PathLike):
        raise InvalidTypeError(
            f"A model is given by its name or its folder, not as {source!r:.80}."
        )
    name = os.fspath(source).strip()
    folder = Path(name).expanduser()
    name = str(folder) if folder.is_dir() else name
    with _progress_bar() if progress is None else _reporting_to(progress) as report:
        with _explained(name):
            config = _config(name)
            if not folder.is_dir():
                _download(name, report)
            report("Reading the weights", None)
            model = _model(name, config)
            steps = _steps(name, model)
        report("Following the network", None)
        examples = Examples.of(model, (), _examples(model, steps))
        state = Import(model, _forward(model, steps), examples).state()
    continues_text = model.can_generate() and not model.config.is_encoder_decoder
    task = "next_token" if continues_text and model.main_input_name == "input_ids" else ""
    state.pool.meaning = Meaning(Encoding(steps, class_names(model), task=task))
    return state._replace(document=replace(state.document, settings={"learning_rate": RATE}))


@contextmanager
def _progress_bar() -> Iterator[Progress]:
    with tqdm(total=1.0, bar_format="{desc} {bar}", leave=False, delay=1) as bar:

        def show(text: str, share: float | None) -> None:
            bar.set_description_str(text, refresh=False)
            bar.update((1.0 if share is None else share) - bar.n)

        with _reporting_to(show):
            yield show


@contextmanager
def _reporting_to(progress: Progress) -> Iterator[Progress]:
    """With the library's own bars turned off."""
    logging = transformers.utils.logging
    had_bars = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield progress
    finally:
        if had_bars:
            logging.enable_progress_bar()


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except CellcraftError:
        raise
    except Exception as error:  # The libraries raise a dozen kinds, for files and for the hub.
        cause = " ".join(str(error).split())
        raise FileError(
            f"{name:.200} cannot be opened as a transformers model. {cause:.500}"
        ) from error


def _config(name: str) -> Any:
    if Path(name).is_file() or (Path(name).is_dir() and not Path(name, CONFIG).is_file()):
        raise FileError(f"{name} is not a model's folder, which has a {CONFIG}.")
    if not Path(name).is_dir() and not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise FileError(f"{name!r:.200} is no folder, and no name such as microsoft/resnet-50.")
    settings, _ = transformers.PreTrainedConfig.get_config_dict(name)
    if "auto_map" in settings and settings.get("model_type") not in transformers.CONFIG_MAPPING:
        raise UnsupportedError(
            f"{name} is defined by code in its repository, which Cellcraft never runs. If you "
            "trust that code, load the model yourself and use Design.from_torch."
        )
    if settings.get("quantization_config"):
        raise UnsupportedError(f"{name} is quantized. Open the model that it was made from.")
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    for part in (config, *(getattr(config, key, None) for key in config.sub_configs)):
        if part is not None and hasattr(part, "use_cache"):
            part.use_cache = False
    return config


def _download(name: str, report: Progress) -> None:
    """Fetch the weights into the hub's cache, where `transformers` would, but with progress."""

    class Bar(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            self._done, self._all = kwargs.get("initial", 0), kwargs.get("total")
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            self._done += n or 0
            report("Downloading the weights", self._done / self._all if self._all else None)

    fetch = partial(huggingface_hub.hf_hub_download, name, tqdm_class=Bar)
    for first in (_WEIGHTS, _INDEX, "pytorch_model.bin"):
        try:
            path = Path(fetch(first))
        except huggingface_hub.errors.EntryNotFoundError:
            continue
        for shard in (
            {*json.loads(path.read_text())["weight_map"].values()} if first == _INDEX else ()
        ):
            fetch(shard)
        return


def _model(name: str, config: Any) -> Any:
    # A timm model's config names no class, and the library would leave its head out.
    usual = ["TimmWrapperForImageClassification"] * (config.model_type == "timm_wrapper")
    named = (getattr(transformers, each, None) for each in config.architectures or usual)
    kinds = [
        k for k in named if isinstance(k, type) and issubclass(k, transformers.PreTrainedModel)
    ]
    kind: Any = kinds[0] if kinds else transformers.MODEL_MAPPING[type(config)]
    kind = kind[0] if isinstance(kind, tuple) else kind
    # A config may name kernels on the hub as its implementations, and those are code.
    attention = "sdpa" if getattr(kind, "_supports_sdpa", False) else "eager"
    options: dict[str, Any] = {"attn_implementation": attention, "experts_implementation": "eager"}
    options |= {"config": config, "dtype": torch.float32, "output_loading_info": True}
    folder = Path(name)
    if folder.is_dir() and not any((folder / each).exists() for each in _USUAL_WEIGHTS):
        files = sorted(
            file for file in folder.iterdir() if file.suffix.lower() in STATE_DICT_SUFFIXES
        )
        if len(files) != 1:
            found = ", ".join(file.name for file in files) or "none"
            raise FileError(f"{name} needs {_WEIGHTS} or one .pt file of weights, but has {found}.")
        model, report = kind.from_pretrained(None, state_dict=read_state_dict(files[0]), **options)
    else:
        model, report = kind.from_pretrained(name, weights_only=True, **options)
    if missing := sorted(report["missing_keys"]):
        remark(f"{name} has no weights for {', '.join(missing):.300}, which start afresh.")
    return model


def _steps(name: str, model: Any) -> tuple[Transform, ...]:
    read = {"input_ids": text_step, "pixel_values": picture_steps}.get(model.main_input_name)
    steps = read(name, model.config) if read else ()
    if not steps:
        remark(f"The design takes {model.main_input_name} as numbers, which you must prepare.")
    return steps


def _examples(model: Any, steps: tuple[Transform, ...]) -> dict[str, Any]:
    config, main = model.config, model.main_input_name
    vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
    side = getattr(vision, "image_size", None) or 224
    sides = (side, side) if isinstance(side, int) else tuple(side)
    picture = getattr(vision, "num_channels", 3), *sides
    if main == "pixel_values" and steps:
        picture = steps[0].channels, steps[0].height, steps[0].width  # type: ignore[attr-defined]
    noise = partial(torch.randn, generator=torch.Generator().manual_seed(0))
    ids = torch.arange(2 * EXAMPLE_LENGTH).reshape(2, -1) + 3
    makers = {
        "input_ids": lambda: ids,
        "decoder_input_ids": lambda: ids[:, 2:],
        "pixel_values": lambda: noise(2, *picture),
        "input_values": lambda: noise(2, 16_000),
        "input_features": lambda: noise(2, config.num_mel_bins, 2 * config.max_source_positions),
    }
    wanted = [main, *["decoder_input_ids"] * bool(config.is_encoder_decoder)]
    if hasattr(config, "text_config") and hasattr(config, "vision_config"):
        wanted += ["input_ids", "pixel_values"]
    accepted = inspect.signature(model.forward).parameters
    try:
        return {key: makers[key]() for key in wanted if key in accepted}
    except (KeyError, AttributeError):
        raise UnsupportedError(
            f"{type(model).__name__} takes {main}, whose shape is not known. Load it with "
            "transformers, and give it to Design.from_torch with example inputs."
        ) from None


def _forward(model: Any, steps: tuple[Transform, ...]) -> Callable[..., Any]:
    """The model's call as the design makes it: it finds the padding itself, and gives only its
    answers."""
    padding = getattr(steps[0] if steps else None, "padding", None)
    padding = getattr(model.config, "pad_token_id", None) if padding is None else padding
    # Padding comes last, so a model that only looks back never sees it.
    looks_back = model.can_generate() and not model.config.is_encoder_decoder
    takes_mask = "attention_mask" in inspect.signature(model.forward).parameters

    def forward(**inputs: Any) -> dict[str, Any]:
        if "input_ids" in inputs and takes_mask and padding is not None and not looks_back:
            inputs["attention_mask"] = inputs["input_ids"] != padding
        result = model(**inputs, return_dict=True)
        tensors = {key: value for key, value in result.items() if torch.is_tensor(value)}
        answers = {key: value for key, value in tensors.items() if "hidden_state" not in key}
        return answers if any("logits" in key for key in answers) else tensors

    return forward
