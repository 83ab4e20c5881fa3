"""A Model's settings by section, as an INI file, a dict or a TrainCfg gives them."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from cellcraft_kernel.arguments import look_up
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError
from cellcraft_kernel.runtime.context import TrainCfg, parse_flag
from cellcraft_kernel.runtime.session import by_name
from cellcraft_kernel.training.state import TrainingState

PARSERS: dict[str, dict[str, Callable[[str], Any]]] = {
    "context": {
        "device": str,
        "threads": int,
        "max_plans": int,
        "bind_threads": parse_flag,
        "winograd": parse_flag,
        "precision": str,
    },
    "train": {"loss_name": str, "accumulation": int, "learning_rate": float},
}
"""For each section, how each setting's text is read."""


def configure(state: TrainingState, sections: Mapping[str, Mapping[str, Any]]) -> None:
    """Apply every setting, or none if one is wrong."""
    values, session = _parsed(sections), state.session
    train = values["train"]
    with session.lock:
        context = dataclasses.replace(session.context, **values["context"])
        TrainCfg(accumulation=train.get("accumulation", 1))
        if "loss_name" in train:
            state.check_loss_name(train["loss_name"])
        if "learning_rate" in train:
            state.learning_rate = train["learning_rate"]
        if "loss_name" in train:
            state.set_loss_name(train["loss_name"])
        if "accumulation" in train:
            state.set_virtual_batch(train["accumulation"])
        if context != session.context:
            session.context = context


def configure_section(state: TrainingState, section: str, config: Any) -> None:
    """Apply a dict of one section's settings, or one (name, value) pair."""
    look_up(PARSERS, section, "section")
    pairs = dict([config]) if isinstance(config, tuple) and len(config) == 2 else config
    configure(state, {section: by_name(pairs, "setting")})


def apply_train_cfg(state: TrainingState, train_cfg: TrainCfg) -> None:
    if not isinstance(train_cfg, TrainCfg):
        raise InvalidTypeError(f"train_cfg must be a TrainCfg, not {train_cfg!r:.60}.")
    if train_cfg.loss_name is not None:
        state.set_loss_name(train_cfg.loss_name)
    state.set_virtual_batch(train_cfg.accumulation)


def _parsed(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    values: dict[str, dict[str, Any]] = {section: {} for section in PARSERS}
    for section, settings in sections.items():
        parsers = look_up(PARSERS, section, "section")
        for name, value in settings.items():
            parse = look_up(parsers, name, f"[{section}] setting")
            try:
                values[section][name] = parse(value) if isinstance(value, str) else value
            except (ValueError, KeyError):
                raise InvalidValueError(f"[{section}] {name} cannot be {value!r}.") from None
    return values
