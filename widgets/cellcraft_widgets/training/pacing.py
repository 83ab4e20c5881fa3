"""Answers about a network that is training, which keep neither it nor the Stop button waiting."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, TypeVar

from cellcraft.training.blas import one_blas_thread
from cellcraft.training.stage import Stage

LIVE_SHARE = 0.012
"""Each question's answers take at most this share of the time, unless it has its own."""
PATIENCE_SECONDS, FIRST_REST_SECONDS = 0.04, 5.0
MOST_REMEMBERED = 8
Answer = TypeVar("Answer")


@dataclass
class _Question:
    stage: Stage
    coming: Future[None] | None = None
    answer: Any = None
    due: float = 0.0


class Pacer:
    """Requests are served one by one, so the work is done on another thread."""

    def __init__(self) -> None:
        self._questions: dict[Hashable, _Question] = {}
        self._worker = ThreadPoolExecutor(1, "cellcraft-insight")

    def latest(
        self, key: Hashable, stage: Stage, work: Callable[[Stage], Answer], share: float
    ) -> Answer | None:
        """The latest answer to a question about a network that is training.

        None until there is one. The views ask again as long as the training goes on.
        """
        self._keep([k for k, each in self._questions.items() if each.stage is stage])
        question = self._questions.pop(key, None) or _Question(stage)
        self._keep(list(self._questions)[-MOST_REMEMBERED:])
        self._questions[key] = question

        @one_blas_thread()
        def answer() -> None:
            started, used = time.monotonic(), time.thread_time()
            try:
                question.answer = work(stage)
            finally:
                rest = (time.thread_time() - used) / share
                # The first answer also makes the plans, so it says little of what the next costs.
                question.due = started + (rest if question.due else min(rest, FIRST_REST_SECONDS))

        if question.coming is None or (question.coming.done() and time.monotonic() > question.due):
            question.coming = self._worker.submit(answer)
            wait([question.coming], PATIENCE_SECONDS)
        if question.coming.done():
            question.coming.result()  # It raises what the work raised.
        latest: Answer | None = question.answer
        return latest

    def forget(self) -> None:
        self._keep([])

    def _keep(self, keys: list[Hashable]) -> None:
        for key in self._questions.keys() - keys:
            if coming := self._questions.pop(key).coming:
                coming.cancel()
