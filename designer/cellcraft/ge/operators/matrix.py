"""Matrix products."""

from cellcraft.design.operators.registry import Text, operator
from cellcraft.ge.operators.conventions import is_float, reshape, transpose, whole
from cellcraft.ge.operators.elementwise import bias_add, check_count, count_attribute
from cellcraft.ge.operators.quantisation import MOST_EXACT_TERMS, integer_product, refuse_offsets
from cellcraft.nn.layer import attribute
from cellcraft.ops.contraction import einsum
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import InvalidTypeError, ShapeError
from cellcraft_kernel.graph import Value, format_shape, product
from cellcraft_kernel.operators.indexing import Gather
from cellcraft_kernel.operators.logic import cast
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.shape import resolve_axis


def _product(a: Value, b: Value, bias: Value | None, flip_a: bool, flip_b: bool) -> Value:
    gemm = Gemm(transA=flip_a, transB=flip_b)
    if is_float(a) and bias is not None and bias.shape == b.shape[1 - flip_b :][:1]:
        return gemm(a, b, bias)
    if is_float(a):
        y = gemm(a, b)
    elif a.dtype == "int32" and a.desc.rank == b.desc.rank == 2:
        y = MatMul()(_flipped(a, flip_a), _flipped(b, flip_b))
    else:
        y = integer_product(gemm, a, b, max(b.sizes[flip_b:][:1], default=0) <= MOST_EXACT_TERMS)
    return y if bias is None else bias_add(y, bias, data_format="NHWC")


def _flipped(x: Value, flip: bool) -> Value:
    if x.desc.rank < 2:
        raise ShapeError(f"expects matrices, but got {format_shape(x.shape)}.")
    *stack, rows, columns = range(x.desc.rank)
    return transpose(x, (*stack, columns, rows)) if flip else x


@operator("ge.MatMul")
def matmul(
    x1: Value,
    x2: Value,
    bias: Value | None = None,
    *,
    transpose_x1: bool = False,
    transpose_x2: bool = False,
) -> Value:
    """The product of two matrices, plus a bias."""
    if x1.dtype == "int8":
        raise InvalidTypeError("does not take int8. Use MatMulV2.")
    return _product(x1, x2, bias, transpose_x1, transpose_x2)


@operator("ge.MatMulV2")
def matmul_v2(
    x1: Value,
    x2: Value,
    bias: Value | None = None,
    offset_w: Value | None = None,
    *,
    transpose_x1: bool = False,
    transpose_x2: bool = False,
    offset_x: int = 0,
) -> Value:
    """The product of two matrices, plus a bias. int8 by int8 gives int32."""
    refuse_offsets(offset_x, offset_w)
    return _product(x1, x2, bias, transpose_x1, transpose_x2)


@operator("ge.BatchMatMul")
def batch_matmul(x1: Value, x2: Value, *, adj_x1: bool = False, adj_x2: bool = False) -> Value:
    """The product over the last two axes. The others broadcast."""
    if x1.dtype.itemsize < 4 and not is_float(x1):
        raise InvalidTypeError(f"does not take {x1.dtype}.")
    return MatMul()(_flipped(x1, adj_x1), _flipped(x2, adj_x2))


@operator("ge.Einsum")
def sum_of_products(
    *x: Value,
    equation: str = attribute(Text(), "Such as bij,bjk->bik.", palette="ij->ji", common=True),
    N: int | None = count_attribute(),
) -> Value:
    """Sums products over the letters that the equation's result lacks."""
    check_count(x, N)
    return einsum(equation, *map(Tensor.wrap, x)).value


@operator("ge.FullyConnection")
def fully_connection(
    x: Value,
    w: Value,
    b: Value | None = None,
    offset_w: Value | None = None,
    *,
    num_output: int = whole("The number of outputs.", palette=10, least=1),
    transpose: bool = False,
    axis: int = whole("The axes from this one on are flattened.", 1),
    offset_x: int = 0,
) -> Value:
    """Caffe's InnerProduct. w is outputs × inputs, or with `transpose` the reverse."""
    refuse_offsets(offset_x, offset_w)
    axis = resolve_axis(axis, x.shape)
    rows = reshape(x, (product(x.shape[:axis]), product(x.shape[axis:])))
    if w.desc.rank > 2 and not transpose:
        w = reshape(w, (w.shape[0], product(w.shape[1:])))
    if w.desc.rank != 2 or w.shape[transpose] != num_output:
        raise ShapeError(
            f"has num_output={num_output}, but its weight is {format_shape(w.shape)} and keeps "
            f"that size. For a new layer of {num_output}, delete this one and add a Dense."
        )
    return reshape(_product(rows, w, b, False, not transpose), (*x.shape[:axis], num_output))


@operator("ge.Embed")
def embed(x: Value, w: Value, b: Value | None = None) -> Value:
    """Caffe's Embed: the row of w for each index, plus a bias. The indices may be floats."""
    rows = Gather(0)(w, cast(x, "int32") if is_float(x) else x)
    return rows if b is None else bias_add(rows, b, data_format="NHWC")
