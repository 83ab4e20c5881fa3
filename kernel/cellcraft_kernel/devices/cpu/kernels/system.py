"""What the runner needs of the machine: records, atomic words, C calls and processor flags."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from cellcraft_kernel.devices.cpu.kernels.language import WORD, call_intrinsic, define, primitive
from cellcraft_kernel.devices.cpu.target import host

IS_X86 = host().lanes > 4
CAN_PAUSE = IS_X86 or host().is_arm
FLUSH_DENORMALS = 0x8040


def record_at(address: int, layout: Any, index: int) -> Any:
    """One record of an array of them, whose fields are read and written by name."""


def _emit_record_at(context: Any, builder: ir.IRBuilder, signature: Any, operands: Any) -> Any:
    address, _, index = operands
    start = builder.add(address, builder.mul(index, WORD(signature.return_type.size)))
    return builder.inttoptr(start, context.get_value_type(signature.return_type))


define(record_at, lambda address, layout, index: layout.dtype, _emit_record_at)


def field(record: Any, name: str) -> Any:
    """A pointer to one word of a record."""


def _emit_field(context: Any, builder: ir.IRBuilder, signature: Any, operands: Any) -> Any:
    layout, name = signature.args
    return cgutils.get_record_member(builder, operands[0], layout.offset(name.literal_value), WORD)


define(
    field,
    lambda record, name: types.CPointer(types.int64) if isinstance(name, types.Literal) else None,
    _emit_field,
)


@primitive(lambda word: types.int64)
def atomic_read(builder: ir.IRBuilder, result: ir.Type, word: Any) -> Any:
    return builder.load_atomic(word, "seq_cst", 8)


@primitive(lambda word, amount: types.int64)
def atomic_add(builder: ir.IRBuilder, result: ir.Type, word: Any, amount: Any) -> Any:
    """Add to a word in one indivisible step. Returns what it held before."""
    return builder.atomic_rmw("add", word, amount, "seq_cst")


@primitive(lambda word, value: types.int64)
def atomic_exchange(builder: ir.IRBuilder, result: ir.Type, word: Any, value: Any) -> Any:
    return builder.atomic_rmw("xchg", word, value, "seq_cst")


@primitive(lambda word, value: types.int64)
def atomic_raise(builder: ir.IRBuilder, result: ir.Type, word: Any, value: Any) -> Any:
    """Make the word at least `value`. Returns what it held before."""
    return builder.atomic_rmw("max", word, value, "seq_cst")


@primitive(lambda function, first=None, second=None: types.none)
def call_address(builder: ir.IRBuilder, result: ir.Type, function: Any, *operands: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    builder.call(builder.inttoptr(function, signature.as_pointer()), operands)


@primitive(lambda target, source, size: types.none)
def copy_bytes(builder: ir.IRBuilder, result: ir.Type, target: Any, source: Any, size: Any) -> None:
    pointers = [builder.inttoptr(address, cgutils.voidptr_t) for address in (target, source)]
    cgutils.raw_memcpy(builder, *pointers, size, 1)


@primitive(lambda: types.none)
def pause(builder: ir.IRBuilder, result: ir.Type) -> None:
    """Tell the processor that this thread is spinning."""
    if IS_X86:
        call_intrinsic(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif host().is_arm:  # Most cores ignore YIELD, while this barrier waits about as PAUSE does.
        call_intrinsic(builder, "llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))


@primitive(lambda mode: types.int64)
def exchange_float_mode(builder: ir.IRBuilder, result: ir.Type, mode: Any) -> Any:
    """Set x86's flags for denormal numbers, on which it is a hundred times slower."""
    if not IS_X86:
        return mode
    register = cgutils.alloca_once(builder, ir.IntType(32))
    call_intrinsic(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), register)
    before = builder.zext(builder.load(register), WORD)
    after = builder.or_(builder.and_(before, WORD(~FLUSH_DENORMALS)), mode)
    builder.store(builder.trunc(after, ir.IntType(32)), register)
    call_intrinsic(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), register)
    return builder.and_(before, WORD(FLUSH_DENORMALS))
