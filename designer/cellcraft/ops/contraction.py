"""Sums of products in Einstein's notation, spelled out as transposes and matrix products.

A design shows those steps, so its code also runs where a framework has no einsum.
"""

import re

from cellcraft.ops.math_ops import matmul, mul
from cellcraft.ops.tensor import Operand, Tensor, as_tensor
from cellcraft_kernel.errors import InvalidValueError, ShapeError, UnsupportedError
from cellcraft_kernel.graph import Dim, format_shape, product

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"


def einsum(equation: str, *operands: Operand) -> Tensor:
    """`einsum("bij,bjk->bik", a, b)` sums products over the letters that the result lacks."""
    tensors = [as_tensor(operand) for operand in operands]
    terms, result = _parse(equation, tensors)
    sizes: dict[str, Dim] = {}
    for term, tensor in zip(terms, tensors, strict=True):
        for letter, size in zip(term, tensor.shape, strict=True):
            if sizes.setdefault(letter, size) != size:
                shapes = " and ".join(format_shape(each.shape) for each in tensors)
                raise ShapeError(
                    f"einsum needs one size for each letter of {equation!r}, but {shapes} give "
                    f"{sizes[letter]} and {size}."
                )

    def arranged(x: Tensor, term: str, order: str) -> Tensor:
        if gone := tuple(axis for axis, letter in enumerate(term) if letter not in order):
            x, term = x.sum(gone), _only(term, order)
        return x if term == order else x.permute(*map(term.index, order))

    def grouped(x: Tensor, *groups: str) -> Tensor:
        shape = tuple(product(sizes[letter] for letter in group) for group in groups)
        return x if shape == x.shape else x.reshape(shape)

    x, mine = tensors[0], terms[0]
    for position, (y, theirs) in enumerate(zip(tensors[1:], terms[1:], strict=True), 2):
        later, shared = result + "".join(terms[position:]), _only(mine, theirs)
        stack, inner = _only(shared, later), _without(shared, later)
        rows, columns = (_only(_without(term, shared), later) for term in (mine, theirs))
        x, y = arranged(x, mine, stack + rows + inner), arranged(y, theirs, stack + inner + columns)
        mine = stack + rows + columns
        if rows or inner or columns:
            x = matmul(grouped(x, *stack, rows, inner), grouped(y, *stack, inner, columns))
            x = grouped(x, *mine)
        else:
            x = mul(x, y)
    return arranged(x, mine, result)


def _only(letters: str, others: str) -> str:
    return "".join(letter for letter in letters if letter in others)


def _without(letters: str, others: str) -> str:
    return "".join(letter for letter in letters if letter not in others)


def _parse(equation: str, tensors: list[Tensor]) -> tuple[list[str], str]:
    """A letter for each axis of each operand and of the result, the axes under `...` too."""
    text = equation.replace(" ", "") if isinstance(equation, str) else "?"
    given, arrow, result = text.partition("->")
    terms = given.split(",")
    if len(terms) != len(tensors) or not all(re.fullmatch(_TERM, t) for t in (*terms, result)):
        raise InvalidValueError(
            f'einsum takes an equation such as "ij,jk->ik" with a term for each of its '
            f"{len(tensors)} tensor(s), not {equation!r:.80}."
        )
    hidden = [x.ndim - len(t.replace("...", "")) for t, x in zip(terms, tensors, strict=True)]
    for term, count, x in zip(terms, hidden, tensors, strict=True):
        if count < 0 or (count and "..." not in term):
            raise ShapeError(f"einsum's {term!r} does not name the axes of {x.value.desc}.")
    dots = "".join(chr(256 + axis) for axis in range(max(hidden)))
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    result = result.replace("...", dots)
    terms = [t.replace("...", dots[len(dots) - n :]) for t, n in zip(terms, hidden, strict=True)]
    if len(set(result)) < len(result) or _without(result, "".join(terms)):
        raise InvalidValueError(
            f"einsum's result must name letters of its operands, once each, unlike {equation!r}."
        )
    if any(len(set(term)) < len(term) for term in terms):
        raise UnsupportedError(f"einsum cannot take the diagonal that {equation!r} asks for.")
    return terms, result
