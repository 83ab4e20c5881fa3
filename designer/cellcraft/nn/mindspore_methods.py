"""The methods that MindSpore code calls on a Cell to keep its state and to steer the compiler."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from cellcraft.catalogue import Attribute
from cellcraft.catalogue.absent import refuse
from cellcraft.ops.dtypes import FLOATS, DType
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Operand, as_tensor
from cellcraft_kernel.errors import InvalidValueError, ShapeError
from cellcraft_kernel.graph import format_shape


class MindSporeMethods:
    """Those that steer the compiler have nothing to steer here, and change no result."""

    if TYPE_CHECKING:

        def parameters_and_names(
            self, name_prefix: str = "", expand: bool = True
        ) -> Iterator[tuple[str, Parameter]]: ...

    else:

        def __getattr__(self, name):
            refuse("mindspore.nn.Cell", name, (), f"{type(self).__name__!r} object")

    @property
    def cls_name(self) -> str:
        return type(self).__name__

    def register_buffer(self, name: str, tensor: Operand | None, persistent: bool = True) -> None:
        """Hold a tensor that does not learn. A persistent one is a Parameter, and so is saved."""
        is_saved = persistent and tensor is not None
        setattr(self, name, Parameter(tensor, requires_grad=False) if is_saved else tensor)  # type: ignore[arg-type]

    def state_dict(self, *, prefix: str = "") -> dict[str, Parameter]:
        return {prefix + name: parameter for name, parameter in self.parameters_and_names()}

    def load_state_dict(
        self, state_dict: Mapping[str, Operand], strict: bool = True
    ) -> tuple[list[str], list[str]]:
        """Load by name, and return the names that were missing and those that went unused."""
        own = dict(self.parameters_and_names())
        missing = [name for name in own if name not in state_dict]
        unused = [name for name in state_dict if name not in own]
        if strict and (missing or unused):
            raise InvalidValueError(
                f"Nothing was loaded. Missing: {missing!s:.300}. Not in the network: "
                f"{unused!s:.300}. With strict=False, the others are loaded."
            )
        given = {name: as_tensor(state_dict[name]) for name in own if name in state_dict}
        for name, tensor in given.items():
            if tensor.shape != own[name].shape:
                raise ShapeError(
                    f"Nothing was loaded: {name} is {format_shape(own[name].shape)} in the "
                    f"network, but {format_shape(tensor.shape)} in the state."
                )
        for name, tensor in given.items():
            own[name].set_data(tensor)
        return missing, unused

    def init_parameters_data(self) -> None:
        """A Parameter's values are made when they are first read."""

    def to_float(self, dst_type: Any) -> Self:
        """A layer computes in the dtype of its Parameters, whichever this names: see `amp`."""
        Attribute(DType(*FLOATS), "", name="dst_type").parse(dst_type, "to_float")
        return self

    def add_flags(self, **flags: Any) -> Self:
        """Set these attributes, which `construct` may read."""
        for name, value in flags.items():
            setattr(self, name, value)
        return self

    def add_flags_recursive(self, **flags: Any) -> Self:
        for _, cell in self.cells_and_names():  # type: ignore[attr-defined]
            cell.add_flags(**flags)
        return self

    def recompute(self, **options: Any) -> None:
        """Activations are always kept for the way back, which gives the same gradients."""

    def set_inputs(self, *inputs: Any) -> None:
        """A Cell takes inputs of any size without being told of them."""
