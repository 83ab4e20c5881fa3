"""What kernels are written in: numba without arrays or exceptions, over raw pointers.

A pointer supports `pointer[index]` and `pointer + count`, and is false when it is null. Nothing
checks bounds here: the planner has checked every extent before a kernel runs.
"""

import operator
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import PassManager
from numba.core.typed_passes import NopythonTypeInference
from numba.core.untyped_passes import FixupArgs, IRProcessing, TranslateByteCode
from numba.extending import lower_builtin, register_jitable, type_callable

Floats: TypeAlias = Annotated[Any, types.CPointer(types.float32)]
Offsets: TypeAlias = Annotated[Any, types.CPointer(types.int32)]
Words: TypeAlias = Annotated[Any, types.CPointer(types.int64)]
Rest: TypeAlias = Annotated[Any, types.CPointer(types.int64), "the remaining arguments"]

Function = TypeVar("Function", bound=Callable[..., Any])


class Pipeline(CompilerBase):  # type: ignore[misc]
    """numba's compiler without the passes for features that kernels lack, which saves seconds."""

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("kernels")
        for each in (TranslateByteCode, FixupArgs, IRProcessing, NopythonTypeInference):
            passes.add_pass(each)
        passes.passes += DefaultPassBuilder.define_nopython_lowering_pipeline(self.state).passes
        passes.finalize()
        return [passes]


OPTIONS = {"pipeline_class": Pipeline, "_nrt": False, "error_model": "numpy", "forceinline": True}
OPTIONS |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
WORD = ir.IntType(64)


class Kernel(NamedTuple):
    function: Callable[..., Any]
    constants: dict[str, int]


KERNELS: dict[str, Kernel] = {}


def kernel(function: Function, name: str = "", **constants: int) -> Function:
    """Declare an entry point, which plans call by its name and its parameters' names.

    `constants` fix some of the parameters, and LLVM compiles the function for just those values.
    """
    KERNELS[name or function.__name__] = Kernel(function, constants)
    return function


def inline(function: Function) -> Function:
    """Declare a function that kernels call."""
    return cast(Function, register_jitable(**OPTIONS)(function))


def define(name: Any, typer: Callable[..., Any], emit: Callable[..., Any], *accepts: Any) -> None:
    """Give numba a meaning for calls of `name`: their result's type, and their LLVM code."""
    type_callable(name)(lambda _: typer)
    lower_builtin(name, *accepts or [types.VarArg(types.Any)])(emit)


def primitive(typer: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Declare an operation whose body emits LLVM code, from a builder and the LLVM operands.

    `typer` maps the operands' types to the result's, which the body gets as `result`.
    """

    def decorate(body: Callable[..., Any]) -> Callable[..., Any]:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, operands: Any) -> Any:
            result = context.get_value_type(signature.return_type)
            value = body(builder, result, *operands)
            return context.get_dummy_value() if signature.return_type == types.none else value

        define(body, typer, emit)
        return body

    return decorate


def call_intrinsic(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: Any) -> Any:
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


define(
    operator.add,
    lambda pointer, count: pointer if isinstance(pointer, types.CPointer) else None,
    lambda context, builder, signature, operands: builder.gep(
        operands[0], [context.cast(builder, operands[1], signature.args[1], types.int64)]
    ),
    types.CPointer,
    types.Integer,
)
define(
    bool,
    lambda pointer: types.boolean if isinstance(pointer, types.CPointer) else None,
    lambda context, builder, signature, operands: cgutils.is_not_null(builder, operands[0]),
    types.CPointer,
)


@primitive(lambda address: types.CPointer(types.float32))
def floats_at(builder: ir.IRBuilder, result: ir.Type, address: Any) -> Any:
    return builder.inttoptr(address, result)


@primitive(lambda address: types.CPointer(types.int64))
def words_at(builder: ir.IRBuilder, result: ir.Type, address: Any) -> Any:
    return builder.inttoptr(address, result)


@primitive(lambda pointer: types.int64)
def address_of(builder: ir.IRBuilder, result: ir.Type, pointer: Any) -> Any:
    return builder.ptrtoint(pointer, result)


def local_array(count: int, example: Any) -> Any:
    """Room for values like `example`. If every index is constant, they live in registers."""


define(
    local_array,
    lambda count, example: types.CPointer(example) if isinstance(count, types.Literal) else None,
    lambda context, builder, signature, operands: cgutils.alloca_once(
        builder, operands[1].type, size=signature.args[0].literal_value
    ),
)


@primitive(lambda pointer: pointer)
def opaque(builder: ir.IRBuilder, result: ir.Type, pointer: Any) -> Any:
    """The same pointer. LLVM cannot see its origin, so keeps it instead of computing it again."""
    return builder.asm(ir.FunctionType(result, [result]), "", "=r,0", [pointer], False)


@primitive(lambda pointer: types.none)
def prefetch(builder: ir.IRBuilder, result: ir.Type, pointer: Any) -> None:
    """Start bringing a line into the second-level cache. Any address is harmless."""
    read, second_level, data = map(ir.IntType(32), (0, 2, 1))
    call_intrinsic(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, read, second_level, data)


@inline
def integer_at(integers: Offsets, size: int, index: int) -> Any:
    """An element of an array of int32 or int64, as `size` says in bytes."""
    return words_at(address_of(integers))[index] if size == 8 else integers[index]
