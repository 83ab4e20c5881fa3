"""Listing problems. Each fix is tried on a copy of the design, which an edit must not wait for."""

import threading
from collections.abc import Callable

from cellcraft.design.analysis.problems import Problem
from cellcraft.design.editor import DesignEditor
from cellcraft_widgets import settings
from cellcraft_widgets.protocol import describe_problem
from cellcraft_widgets.protocol.panels import ListedProblem

MOST_PROBLEMS = 200
NODES_AT_ONCE = 600
"""Problems get their fixes with the drawing while their number times the design's size is less."""
PAUSE = 0.3
"""The seconds without an edit after which the others get theirs, in the background."""

Send = Callable[[list[ListedProblem]], None]


class ProblemList:
    def __init__(self, design: DesignEditor) -> None:
        self._design = design
        self._search: threading.Timer | None = None

    def show(self, problems: list[Problem], send: Send) -> None:
        """Send problems of the design, and again as their fixes come. The caller holds its lock."""
        self.close()
        design = self._design
        problems, with_fixes = problems[:MOST_PROBLEMS], settings.offers_fixes(design)
        ready = NODES_AT_ONCE // (len(design.nodes) + 1) if with_fixes else 0
        send(_listed(problems, ready, with_fixes))
        if with_fixes and problems[ready:]:
            self._search = threading.Timer(PAUSE, self._find_fixes, (problems, ready, send))
            self._search.daemon = True
            self._search.start()

    def close(self) -> None:
        """Stop looking for fixes."""
        if self._search:
            self._search.cancel()
        self._search = None

    def _find_fixes(self, problems: list[Problem], ready: int, send: Send) -> None:
        for count, problem in enumerate(problems[ready:], ready + 1):
            _ = problem.fixes  # The trials, which need no lock.
            with self._design.lock:
                if self._search is not threading.current_thread():
                    return
                send(_listed(problems, count, with_fixes=True))


def _listed(problems: list[Problem], ready: int, with_fixes: bool) -> list[ListedProblem]:
    listed = [describe_problem(each, index < ready) for index, each in enumerate(problems)]
    for waiting in listed[ready:] if with_fixes else ():
        waiting["searching"] = True
    return listed
