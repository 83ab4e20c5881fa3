"""The driver of a sweep: it asks Optuna for variants, hands epochs to Dask, and keeps the runs."""

import hashlib
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from tqdm.auto import tqdm

from cellcraft.api.design import Design
from cellcraft.cluster.connection import connected, default_workers
from cellcraft.design.document import json_format
from cellcraft.design.document.literals import encode
from cellcraft.design.weights.meaning import Meaning
from cellcraft.inside.tables import Table
from cellcraft.training.runs import Run, Runs, folder_for
from cellcraft.training.sweeps.epoch_tasks import EpochTasks
from cellcraft.training.sweeps.space import Space
from cellcraft.training.sweeps.study import Study, final_score, point_of
from cellcraft.training.sweeps.trial import Data, Trial
from cellcraft.training.trainer import Trainer
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.data.conversion import converted
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError
from cellcraft_kernel.numerals import decimal

POLL_SECONDS = 0.2
MOST_PROBED = 64


class Sweep:
    """The trials of one space on one design and one set of data, which `run` adds to.

    They are kept as runs, and a Sweep made later with the same arguments finds them again.
    """

    def __init__(
        self,
        design: Design,
        space: Mapping[str, Any],
        data: Dataset | Data,
        runs: Runs | str | os.PathLike[str] | None = None,
        **settings: Any,
    ) -> None:
        data = converted(data)
        parts = data.split() if isinstance(data, Dataset) else data
        if not isinstance(parts, tuple | list) or len(parts) != 2:
            raise InvalidValueError("The data is a Dataset, or a pair: (training, validation).")
        trainer = Trainer(design, *parts, **settings)
        self._seed = trainer.settings.seed
        if any(part.is_streamed for part in parts):
            raise UnsupportedError("Workers are sent the data once, so it must fit in memory.")
        self.runs = runs if isinstance(runs, Runs) else Runs(runs or folder_for(design))
        self._design = design.snapshot()
        self._space, self._settings = Space(self._design, space), settings
        self._data: Data = trainer.train_data, trainer.test_data or parts[1]
        self._stopping = threading.Event()
        self.name = self._name()
        if (problems := trainer.problems) and not self._has_sound_variant():
            raise InvalidValueError(
                f"The network cannot train, so neither can a sweep: {problems[0]}"
            )

    def _has_sound_variant(self) -> bool:
        """Whether some values of the space mend the network, as far as a quick look shows."""
        trials = (
            Trial(self._design, self._space, values, self._data, self._settings)
            for values in self._space.samples(MOST_PROBED)
        )
        return any(trial.record.state != "failed" for trial in trials)

    def _name(self) -> str:
        """The fingerprint with the data's classes and scale, which the first release left out."""
        fingerprint = self._fingerprint()
        if any(run.record.tags.get("sweep") == fingerprint for run in self.runs):
            return fingerprint
        meaning = Meaning(self._data[0].encoding).to_text()
        return hashlib.sha256(f"{fingerprint}{meaning}".encode()).hexdigest()[:12]

    def _fingerprint(self) -> str:
        """A digest of what decides the results: not the canvas, nor weights that start afresh."""
        bare = Design.from_json(self._design.to_json())
        bare.tidy()
        bare.configure(sweep=None)
        # Stored sweeps go by this digest, so it does not change with the format's version.
        structure = json_format.to_text(bare.document, version=1)
        space = self._space.choices, self._space.intervals
        digest = hashlib.sha256(repr((structure, space, sorted(self._settings.items()))).encode())
        columns = [column for part in self._data for column in part.columns]
        frozen = {name for info in self._design.nodes if info.frozen for name in info.parameters}
        kept = [p.asnumpy() for name, p in self._design.parameters.items() if name in frozen]
        for array in (*columns, *kept):
            digest.update(array.data)
        return digest.hexdigest()[:12]

    @property
    def trials(self) -> list[Run]:
        """The best first, and those that failed last. `tags["values"]` says what each tried."""
        own = [run for run in self.runs if run.record.tags.get("sweep") == self.name]
        rank = {"finished": 0, "pruned": 1}
        return sorted(own, key=lambda r: (rank.get(r.record.state, 2), -final_score(r.record)))

    @property
    def best(self) -> Run:
        """The best trial that trained to the end. Its `open()` gives the trained design."""
        trials = self.trials
        if not trials or trials[0].record.state != "finished":
            reason = f" The first failed: {trials[0].record.message}" if trials else ""
            raise InvalidValueError(f"No trial has finished.{reason}")
        return trials[0]

    def stop(self) -> None:
        """From any thread: make `run` return. Trials that were under way start again next time."""
        self._stopping.set()

    def run(
        self,
        trials: int = 20,
        *,
        workers: int | None = None,
        client: Any = None,
        prune: bool = True,
        progress: bool = True,
        on_trial: Callable[[Run], object] | None = None,
    ) -> "Sweep":
        """Go on until there are `trials`, or none is left to try."""
        wanted = int(min(check_count("trials", trials), self._space.size))
        workers = None if workers is None else check_count("workers", workers)
        study = Study(self._space, self._seed, prune, [run.record for run in self.trials])
        if (missing := wanted - study.count) <= 0:
            return self
        try:
            with (
                tqdm(total=wanted, initial=study.count, unit="trial", disable=not progress) as bar,
                connected(client, min(workers or default_workers(), missing)) as connection,
            ):
                report = [lambda _: bar.update(), *filter(None, [on_trial])]
                self._drive(study, connection, wanted, workers, report)
        finally:
            self._stopping.clear()
        return self

    def _drive(
        self,
        study: Study,
        client: Any,
        wanted: int,
        workers: int | None,
        report: list[Callable[[Run], object]],
    ) -> None:
        epochs = EpochTasks(client, self._data)

        def go_on(trial: Trial, ticket: Any) -> None:
            if trial.record.state == "running":
                epochs.start(trial, ticket)
                return
            study.conclude(ticket, trial.record)
            run = self.runs.add(trial.outcome(), trial.record)
            for listener in report:
                listener(run)

        try:
            while (len(epochs) or study.count < wanted) and not self._stopping.is_set():
                if study.count < wanted and len(epochs) < (workers or epochs.workers or 1):
                    go_on(*self._next_trial(study))
                    continue
                for trial, ticket, result in epochs.finished(POLL_SECONDS):
                    if isinstance(result, str):
                        trial.fail(result)
                    else:
                        trial.advance(result)
                        study.judge(ticket, trial.record)
                    go_on(trial, ticket)
        finally:
            epochs.cancel()

    def _next_trial(self, study: Study) -> tuple[Trial, Any]:
        ticket = study.ask()
        values = self._space.values_at(ticket.params)
        trial = Trial(self._design, self._space, values, self._data, self._settings)
        shown = {key: encode(value) for key, value in values.items()}
        trial.record.tags = {"sweep": self.name, "values": shown, "point": ticket.params}
        return trial, ticket

    def table(self) -> Table:
        keys = [*self._space.choices, *self._space.intervals]
        rows: list[tuple[Any, ...]] = []
        trials = self.trials
        main = next((name for run in trials for name in run.record.scores), "accuracy")
        for run in trials:
            record, values = run.record, self._space.values_at(point_of(run.record))
            known = {"accuracy": record.accuracy} | {n: s.value for n, s in record.scores.items()}
            figures = known.get(main), record.loss, *(values[key] for key in keys)
            cells = [
                "–" if v is None else decimal(v, 4) if type(v) is float else v for v in figures
            ]
            is_best = not rows and record.state == "finished"
            state = record.message or record.state + " (best)" * is_best
            rows.append((run.id, *cells, f"{record.parameters:,}", state))
        return Table(("run", main, "loss", *keys, "parameters", "state"), rows)

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def __repr__(self) -> str:
        return repr(self.table())


def sweep(
    design: Design,
    space: Mapping[str, Any],
    data: Dataset | Data,
    *,
    trials: int = 20,
    workers: int | None = None,
    client: Any = None,
    runs: Runs | str | os.PathLike[str] | None = None,
    prune: bool = True,
    progress: bool = True,
    **settings: Any,
) -> Sweep:
    """Train up to `trials` variants of a design, and return them ranked. See docs/cluster.md.

    `space` maps "node.attribute", "node.repeat" or a training setting to its values. `data` is a
    pair for training and validation, or one Dataset to split. The other keywords are training
    settings, as for Trainer. Called again with the same arguments, it goes on where it was.
    """
    made = Sweep(design, space, data, runs, **settings)
    return made.run(trials, workers=workers, client=client, prune=prune, progress=progress)
