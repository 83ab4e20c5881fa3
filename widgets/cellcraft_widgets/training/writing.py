"""Continuing the Inside tab's prompt, on a background thread, with the text on show as it grows."""

import logging
import threading
import time
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache

from cellcraft.api.design import Design
from cellcraft.model import Model
from cellcraft.training.basis import Basis
from cellcraft_kernel.devices import cpu
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_kernel.generation.chat import Template
from cellcraft_kernel.generation.sampling import Sampler
from cellcraft_widgets.protocol import SharedState, action
from cellcraft_widgets.protocol.inside import WritingOffer, Written
from cellcraft_widgets.training.controls import Controls
from cellcraft_widgets.training.what_if import WhatIf
from cellcraft_widgets.watching import Watch

MOST_TOKENS, LONGEST_PROMPT = 10_000, 100_000
UPDATE_SECONDS = 0.15
"""More frequent updates queue up in a busy browser, ahead of the answer to Stop."""


def _leaving_a_core(model: Model) -> Model:
    """As in training, one core is left for the browser and for other cells."""
    return Model(model, context=replace(model.context, threads=max(1, cpu.default_threads() - 1)))


class Writing:
    def __init__(
        self, design: Design, state: SharedState, controls: Controls, what_if: WhatIf
    ) -> None:
        self._design, self._state = design, state
        self._controls, self._what_if = controls, what_if
        self._shown: Written | None = None
        self._stop = threading.Event()
        """That of the latest text. An earlier text's thread may still be ending."""
        self._lock = threading.Lock()
        self._watch = Watch(design, self._mark_out_of_date)
        self._leaving_a_core = lru_cache(maxsize=1)(_leaving_a_core)
        state.update(written=None)

    @action
    def writing_offer(self) -> WritingOffer:
        encoding = self._design.encoding
        scores = next(iter(self._design.outputs.values()), None)
        is_decoder = scores is not None and scores.rank == 3 and not any(encoding)
        return {
            "writes": encoding.task == "next_token" or is_decoder,
            "chats": Template.of(encoding.tokenizer) is not None,
        }

    @action
    def write(
        self,
        prompt: str,
        tokens: int,
        temperature: float,
        top_k: int | None,
        seed: int | None,
        chat: bool,
    ) -> None:
        if not 1 <= tokens <= MOST_TOKENS:
            raise InvalidValueError(f"Set Tokens to a number from 1 to {MOST_TOKENS:,}.")
        if len(prompt) > LONGEST_PROMPT:
            raise InvalidValueError(f"Shorten the prompt to {LONGEST_PROMPT:,} characters.")
        for name, value, least in (
            ("Temperature", temperature, 0),
            ("Top k", top_k, 1),
            ("Seed", seed, 0),
        ):
            if value is not None and not value >= least:
                raise InvalidValueError(f"Set {name} to {least} or more.")
        sampler, (model, when) = Sampler(temperature, top_k, seed), self._model()
        self.stop_writing()
        self._stop = stop = threading.Event()
        first = Written(
            prompt=prompt, text="", isChat=chat, isRunning=True, status="Getting ready…",
            remarks=[], fault="", when=when, isOutOfDate=False,
        )  # fmt: skip
        with self._lock:
            self._shown = first
            self._state.update(written=first)
        self._watch.end()
        if not self._controls.is_running:
            self._watch.start(Basis.of(self._design))
        threading.Thread(
            target=self._work,
            args=[stop, model, first, tokens, sampler],
            name="cellcraft-writing",
            daemon=True,
        ).start()

    def _model(self) -> tuple[Model, str]:
        """The network with its muted parts, and words that say which weights it has."""
        notes = ["with parts muted"] * bool(self._what_if.changes)
        if self._controls.is_running and self._design.encoding.tokenizer:
            # One text comes from one set of weights, and does not hold up the training.
            model = Model(deepcopy(self._design))
            notes.insert(0, f"at epoch {self._controls.epochs_done:.2f}")
        elif any(self._design.encoding):
            model = self._what_if.plain_model()
        else:
            model = self._controls.data.trainer.current_stage().model
            notes.insert(0, "untrained")
        if model.session.inputs.encoding.tokenizer is None:
            raise InvalidValueError("The network knows no text. Choose one in the Data tab.")
        return self._leaving_a_core(self._what_if.altered(model)), ", ".join(notes)

    def _work(
        self, stop: threading.Event, model: Model, first: Written, tokens: int, sampler: Sampler
    ) -> None:
        pieces: list[str] = []
        status = fault = ""
        try:
            generator, prompt = model.generator, first["prompt"]
            asked = [{"role": "user", "content": prompt}] if first["isChat"] else prompt
            stream = generator.stream(asked, tokens, sampler)
            self._show(stop, remarks=generator.remarks)
            shown = started = time.monotonic()
            for piece in stream:
                if stop.is_set():
                    return
                pieces.append(piece)
                now = time.monotonic()
                started = now if len(pieces) == 1 else started  # The prompt took its time too.
                status = f"{len(pieces):,} of {tokens:,} tokens"
                if len(pieces) > 5 and now > started:
                    status += f", {(len(pieces) - 1) / (now - started):,.0f} a second"
                if now - shown > UPDATE_SECONDS:
                    shown = now
                    self._show(stop, text="".join(pieces), status=status)
            if len(pieces) < tokens:
                status = f"It ended the text after {len(pieces):,} tokens"
        except CellcraftError as error:
            fault = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("Writing failed")
            fault = f"Writing failed inside Cellcraft: {error!r}"
        self._show(stop, text="".join(pieces), status=status, fault=fault, isRunning=False)

    def _show(self, stop: threading.Event | None, **changes: object) -> None:
        """Change what is on show, unless the text that `stop` belongs to has been stopped."""
        with self._lock:
            if self._shown and not (stop and stop.is_set()):
                self._shown = self._shown | changes  # type: ignore[assignment]
                self._state.update(written=self._shown)

    def _mark_out_of_date(self) -> None:
        self._show(None, isOutOfDate=True)

    @action
    def stop_writing(self) -> None:
        """The view hears at once, although the token in progress may take a while."""
        self._stop.set()
        if self._shown and self._shown["isRunning"]:
            self._show(None, isRunning=False, status="Stopped")

    def close(self) -> None:
        self._stop.set()
        self._watch.end()
