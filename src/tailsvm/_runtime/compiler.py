"""A loop as an object file that needs only Python and the C library: Numba's code, and an entry.

The entry takes a tuple of Python objects, releases the interpreter's lock, and runs the loop.
This module and `intrinsics` rest on Numba's internals, hence the upper bound on its version.
"""

from functools import cache
from types import CellType, FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock
from numba.np.arrayobj import populate_array

from tailsvm._runtime import intrinsics  # noqa: F401  (Numba must know them before it starts)
from tailsvm._runtime.loops import SOURCES, Function, names_in
from tailsvm._runtime.machine_code import ENTRY, MachineCode, target_machine

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "forceinline": True,
    "no_cfunc_wrapper": True,
    "no_cpython_wrapper": True,
    # The loops allocate nothing, and counting references would spill their registers.
    "_nrt": False,
}


@global_compiler_lock
def compile_loop(function: Function, args: tuple[Any, ...]) -> MachineCode:
    """The machine code of `function` for arguments of the same kinds as `args`."""
    dispatcher, signature = _dispatcher(function), tuple(map(_type_of, args))
    dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    module = binding.parse_assembly(str(_entry(result)))
    module.link_in(binding.parse_assembly(result.library.get_llvm_str()))
    values = [*module.functions, *module.global_variables]
    outside = [value.name for value in values if value.is_declaration]
    symbols = tuple(name for name in outside if not name.startswith("llvm."))
    return MachineCode(target_machine().emit_object(module), symbols)


@cache
def _dispatcher(function: Any) -> Any:
    """Numba's form of a function, in which the loops that it names are in Numba's form too."""

    def converted(value: Any) -> Any:
        is_loop = isinstance(value, FunctionType) and value in SOURCES
        return _dispatcher(SOURCES[value]) if is_loop else value

    code, scope = function.__code__, dict(function.__globals__)
    scope |= {name: converted(scope[name]) for name in names_in(code) if name in scope}
    cells = tuple(CellType(converted(cell.cell_contents)) for cell in function.__closure__ or ())
    return numba.njit(**_OPTIONS)(FunctionType(code, scope, None, function.__defaults__, cells))


def _type_of(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        layout: Any = "C" if value.flags.c_contiguous else "A"
        return types.Array(numba.from_dtype(value.dtype), value.ndim, layout)
    if isinstance(value, tuple):
        return types.BaseTuple.from_types(list(map(_type_of, value)), type(value))
    if value is None or isinstance(value, int | float | np.number | np.bool_):
        return numba.typeof(value)
    raise TypeError(f"A compiled loop cannot take a {type(value).__name__}.")


def _entry(result: Any) -> Any:
    """The LLVM module of a C function that calls Numba's `result` with the items of a tuple."""
    context, signature = result.target_context, result.signature
    module, pointer = context.create_module(ENTRY), context.get_value_type(types.pyobject)
    function = ir.Function(module, ir.FunctionType(pointer, [pointer]), ENTRY)
    builder = ir.IRBuilder(function.append_basic_block())
    python = context.get_python_api(builder)
    args = _unboxed_items(python, signature.args, function.args[0])
    with builder.if_then(python.c_api_error()):
        builder.ret(pointer(None))
    state = python.save_thread()
    loop = context.declare_function(module, result.fndesc)
    status, value = context.call_conv.call_function(
        builder, loop, signature.return_type, signature.args, args
    )
    python.restore_thread(state)
    with builder.if_then(status.is_error):
        python.err_set_string("PyExc_RuntimeError", f"The loop {result.fndesc.qualname} failed.")
        builder.ret(pointer(None))
    builder.ret(python.from_native_return(signature.return_type, value, None))
    return module


def _unboxed_items(python: Any, kinds: Any, items: Any) -> list[Any]:
    return [_unboxed(python, kind, python.tuple_getitem(items, i)) for i, kind in enumerate(kinds)]


def _unboxed(python: Any, kind: Any, item: Any) -> Any:
    """Numba's own way with arrays calls its C helpers, so their fields are read here instead."""
    context, builder = python.context, python.builder
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, _unboxed_items(python, kind, item))
    if not isinstance(kind, types.Array):
        return python.to_native_value(kind, item).value
    index, element = context.get_value_type(types.intp), context.get_data_type(kind.dtype)
    sizes = ir.ArrayType(index, kind.ndim).as_pointer()
    # NumPy's PyArrayObject: the object's head, the data, the dimensions, the shape, the strides.
    head = ir.ArrayType(ir.IntType(8), object.__basicsize__)
    layout = ir.LiteralStructType([head, element.as_pointer(), ir.IntType(32), sizes, sizes])
    fields = builder.load(builder.bitcast(item, layout.as_pointer()))
    data, shape, strides = (builder.extract_value(fields, i) for i in (1, 3, 4))
    array, size = context.make_array(kind)(context, builder), index(context.get_abi_sizeof(element))
    populate_array(array, data, builder.load(shape), builder.load(strides), size, meminfo=None)
    return array._getvalue()  # noqa: SLF001
