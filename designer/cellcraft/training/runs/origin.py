"""Finding the run that a design's weights came from."""

import contextlib

import numpy as np

from cellcraft.api.design import Design
from cellcraft.training.basis import Basis
from cellcraft.training.runs.folder import Runs, folder_for
from cellcraft.training.runs.record import RunRecord
from cellcraft_kernel.errors import CellcraftError

MOST_OPENED = 20


def run_behind(design: Design) -> tuple[RunRecord, bool] | None:
    """The run that left these weights, and False. Failing that, its latest in this process, and
    True: the network or its weights have changed since.
    """
    record, basis = design.last_run or (None, None)
    if record and basis == Basis.of(design):
        return record, False
    if design.loss is not None:  # It has been trained.
        count = sum(int(np.prod(each.shape)) for each in design.parameters.values())
        runs = [run for run in Runs(folder_for(design)) if run.record.parameters == count]
        for run in runs[::-1][:MOST_OPENED]:
            with contextlib.suppress(CellcraftError):
                if _are_alike(run.open(), design):
                    return run.record, False
    return (record, True) if record else None


def _are_alike(first: Design, second: Design) -> bool:
    mine, theirs = first.held_arrays(), second.held_arrays()
    return (
        str(first.tree()) == str(second.tree())
        and mine.keys() == theirs.keys()
        and all(np.array_equal(mine[key], theirs[key]) for key in mine)
    )
