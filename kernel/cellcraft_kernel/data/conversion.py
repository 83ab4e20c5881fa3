"""What can stand for a Dataset, such as a pipeline of `cellcraft.dataset`."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from cellcraft_kernel.data.dataset import Dataset

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Convertible(ABC):
    @abstractmethod
    def to_dataset(self) -> Dataset: ...


def converted(data: Any) -> Any:
    """The Dataset that `data` stands for. Anything else comes back as it is."""
    return data.to_dataset() if isinstance(data, Convertible) else data


def converts_data(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let a function that takes Datasets also take what stands for one."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Result:
        return function(*map(converted, args), **{k: converted(v) for k, v in kwargs.items()})

    return call
