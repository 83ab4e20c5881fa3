"""Giving a Model a Dataset, without silently changing what its inputs and outputs mean."""

import contextlib
import warnings
from typing import Any

from cellcraft.data.aligning import Meeting, as_trained
from cellcraft_kernel.data.dataset import Dataset
from cellcraft_kernel.errors import CellcraftError
from cellcraft_kernel.runtime.session import Session

KEPT = (
    "The data has another scale or order than the network was trained with, and is given to it in "
    "the trained one. Predict from raw samples, with predict_labels, and not from its arrays."
)


def meet(session: Session, data: Dataset) -> Meeting:
    """The data in the network's terms, or why it cannot be put in them."""
    trained = session.inputs.encoding
    if not (any(trained) and any(data.encoding)) or trained == data.encoding:
        return Meeting(data)
    takes, gives = next(iter(session.inputs.known().values()), None), None
    with contextlib.suppress(CellcraftError):  # A Cell that has not run yet has no sizes.
        gives = session.outputs.ports()[0].desc
    return as_trained(data, trained, takes, gives)


def to_learn(session: Session, data: Any) -> Any:
    """The data to train on. Where it does not fit the network's Encoding, its own takes over."""
    if not isinstance(data, Dataset) or not any(data.encoding):
        return data
    met = meet(session, data)
    if met.misfit:
        warnings.warn(f"{met.misfit} Training gives the network a new meaning.", stacklevel=4)
    elif met.is_converted:
        warnings.warn(KEPT, stacklevel=4)
    session.inputs.adopt(met.data.encoding)
    return met.data


def to_measure(session: Session, data: Any) -> Any:
    """The data to measure the network on, with a warning if the figures will mean little."""
    if not isinstance(data, Dataset):
        return data
    met = meet(session, data)
    if met.misfit:
        warnings.warn(f"{met.misfit} Figures on this data mean little.", stacklevel=4)
    return met.data
