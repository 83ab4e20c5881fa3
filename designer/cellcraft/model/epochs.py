"""Checks of the arguments with which `fit` is told which epochs to train and to evaluate."""

from collections.abc import Callable, Sequence

from cellcraft_kernel.arguments import check_count, check_flags
from cellcraft_kernel.data.batches import Batches
from cellcraft_kernel.errors import UnsupportedError


def validation_epochs(frequency: int | Sequence[int]) -> Callable[[int], bool]:
    """From a period or a list of epochs, a test of whether an epoch ends with an evaluation."""
    if isinstance(frequency, list | tuple):
        return [check_count("valid_frequency", each) for each in frequency].__contains__
    period = check_count("valid_frequency", frequency)
    return lambda epoch: epoch % period == 0


def epochs_left(epoch: int, initial_epoch: int) -> int:
    if not check_count("initial_epoch", initial_epoch, 0):
        return epoch
    return check_count("With this initial_epoch, epoch", epoch, initial_epoch + 1) - initial_epoch


def check_sinking(batches: Batches, sink_size: int, **modes: bool) -> None:
    check_flags(**modes)
    if check_count("sink_size", sink_size, -1) not in (-1, batches.steps):
        raise UnsupportedError(
            "An epoch is one pass over the data, so leave sink_size at -1. max_steps ends a "
            "run sooner."
        )
