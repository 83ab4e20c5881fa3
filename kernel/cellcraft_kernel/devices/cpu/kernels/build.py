"""Compiles kernels to machine code, as a process of its own.

A notebook therefore never imports numba, and none of its threads waits for the compiler. numba
makes LLVM code, which is optimised here and given the entry points that the runner calls: each
takes one array of words. Each line of input names a family, and is answered by a line of JSON.
"""

import base64
import gc
import importlib
import itertools
import json
import sys
import typing
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba import types

from cellcraft_kernel.devices.cpu.kernels.language import KERNELS, OPTIONS, WORD, Kernel, Rest
from cellcraft_kernel.devices.cpu.target import Target, host

# All that the machine code may need of the process that loads it.
C_LIBRARY = {"memcpy", "memmove", "memset"}
SCALARS = {int: (types.int64, WORD), float: (types.float32, ir.FloatType())}


def parameters(function: Callable[..., Any]) -> dict[str, Any]:
    hints = typing.get_type_hints(function, include_extras=True)
    return {name: hint for name, hint in hints.items() if name != "return"}


def entry_point(name: str, callee: str, kernel: Kernel) -> str:
    """LLVM code for `name(words)`, which passes each word to `callee` as one argument."""
    module = ir.Module()
    entry = ir.Function(module, ir.FunctionType(ir.VoidType(), [WORD.as_pointer()]), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    # numba's functions first take places for a result and for an exception.
    arguments, places = [builder.alloca(WORD), builder.alloca(WORD)], itertools.count()
    for parameter, hint in parameters(kernel.function).items():
        if parameter in kernel.constants:
            arguments.append(WORD(int(kernel.constants[parameter])))
            continue
        place = builder.gep(entry.args[0], [WORD(next(places))])
        kind = SCALARS[hint][1] if hint in SCALARS else WORD.as_pointer()
        typed_place = builder.bitcast(place, kind.as_pointer())
        arguments.append(place if hint == Rest else builder.load(typed_place))
    signature = ir.FunctionType(ir.IntType(32), [argument.type for argument in arguments])
    builder.call(ir.Function(module, signature, callee), arguments)
    builder.ret_void()
    return str(module)


def translate(kernels: dict[str, Kernel]) -> llvm.ModuleRef:
    """The kernels as unoptimised LLVM code, in which only their entry points are public."""
    module, symbols = llvm.parse_assembly(""), {}
    for name, kernel in kernels.items():
        if (function := kernel.function) not in symbols:
            hints = parameters(function).values()
            kinds = tuple(SCALARS[h][0] if h in SCALARS else h.__metadata__[0] for h in hints)
            compiled = numba.njit(kinds, **OPTIONS)(function).overloads[kinds]
            module.link_in(llvm.parse_assembly(compiled.library.get_llvm_str()))
            symbols[function] = compiled.fndesc.mangled_name
        module.link_in(llvm.parse_assembly(entry_point(name, symbols[function], kernel)))
    for symbol in [*module.functions, *module.global_variables]:
        if not symbol.is_declaration and symbol.name not in kernels:
            symbol.linkage = "internal"
    return module


def optimise(module: llvm.ModuleRef, target: Target) -> llvm.TargetMachine:
    machine = target.machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    # A tile stays in registers only if the loops over it are unrolled. Other loops are best left.
    llvm.set_option("", "-unroll-threshold=4000")
    llvm.set_option("", "-unroll-runtime=false")
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    needed = {function.name for function in module.functions if function.is_declaration}
    if missing := {name for name in needed if not name.startswith("llvm.")} - C_LIBRARY:
        raise RuntimeError(f"A kernel needs {missing}, which only numba's runtime has.")
    return machine


def family_kernels(family: str) -> dict[str, Kernel]:
    importlib.import_module(f"{__package__}.{family.partition('.')[0]}")

    def family_of(name: str) -> str:
        return name.rpartition(".")[0] or KERNELS[name].function.__module__.rpartition(".")[2]

    return {name: each for name, each in KERNELS.items() if family_of(name) == family}


def main() -> None:
    gc.disable()  # the process is short-lived, and collecting would take a tenth of its time
    while family := sys.stdin.readline().strip():
        kernels = family_kernels(family)
        module = translate(kernels)
        code = optimise(module, host()).emit_object(module)
        names = {
            name: [each for each in parameters(function) if each not in constants]
            for name, (function, constants) in kernels.items()
        }
        built = {"parameters": names, "code": base64.b64encode(code).decode()}
        print(json.dumps(built), flush=True)


if __name__ == "__main__":
    main()
