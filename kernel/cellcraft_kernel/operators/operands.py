"""Checks that the shape rules of the layers' operators share."""

from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import Shape, TensorDesc, format_shape


def check_same_floats(first: TensorDesc, *others: TensorDesc | None) -> None:
    if first.dtype.kind != "f":
        raise InvalidTypeError(f"expects floats, but got {first.dtype}. Cast the input to float32.")
    check_same_dtype(first, *others)


def check_same_dtype(first: TensorDesc, *others: TensorDesc | None) -> None:
    for other in others:
        if other is not None and other.dtype != first.dtype:
            raise InvalidTypeError(
                f"expects {other.dtype}, but got {first.dtype}. Cast one to the other's dtype."
            )


def check_shape(role: str, desc: TensorDesc | None, shape: Shape) -> None:
    if desc is not None and desc.shape != shape:
        raise ShapeError(
            f"expects {role} to be {format_shape(shape)}, but it is {format_shape(desc.shape)}."
        )
