"""The decorators of compiled loops, and the key under which a loop's machine code is kept.

Numba takes a second to import, so it is imported only for a loop that has no machine code yet.
The key covers all that the code depends on: the loop, the loops and constants that it names, the
kinds of its arguments, the compiler's source and the processor. An edit elsewhere leaves it alone.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tailsvm._runtime import machine_code

Function = Callable[..., Any]

SOURCES: dict[Function, Function] = {}  # For each decorated function, the one that was written.
IN_USE: dict[str, machine_code.MachineCode] = {}  # What this process has loaded, by its key.
_NUMBERS = {np.float64: float, np.int64: int, np.bool_: bool}


def inlined(function: Function) -> Function:
    """Let compiled loops call `function`, by its bare name. From Python it stays as it is."""
    SOURCES[function] = function
    return function


def compiled(function: Function) -> Function:
    """Run `function` as machine code, without the interpreter's lock.

    Arguments are positional: arrays, numbers, None, and tuples of these. The loop returns numbers
    or None, allocates nothing, and calls compiled or inlined functions by their bare names.
    """
    loaded: dict[Any, Function] = {}

    @wraps(function)
    def call(*args: Any) -> Any:
        kinds = _kinds(args)
        if (entry := loaded.get(kinds)) is None:
            entry = loaded[kinds] = _load(call, args)
        return entry(args)

    SOURCES[call] = function
    return call


def _kinds(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """All that the machine code assumes of its arguments."""
    kinds: list[Any] = []
    for arg in args:
        if isinstance(arg, np.ndarray):
            kinds.append((arg.dtype, arg.ndim, arg.flags.c_contiguous))
        elif isinstance(arg, tuple):
            kinds.append((getattr(arg, "_fields", ()), _kinds(arg)))
        else:
            kinds.append(_NUMBERS.get(type(arg)) or type(arg))
    return tuple(kinds)


def _load(loop: Function, args: tuple[Any, ...]) -> Function:
    key = repr((_toolchain(), _fingerprint(loop), _kinds(args)))
    name = f"{loop.__name__.strip('_')}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    code = machine_code.read(name)
    if code is None or (entry := code.load()) is None:
        from tailsvm._runtime.compiler import compile_loop

        code = compile_loop(SOURCES[loop], args)
        machine_code.write(name, code)
        if (entry := code.load()) is None:
            raise RuntimeError(f"{loop.__name__} cannot find all of {code.symbols}.")
    IN_USE[name] = code
    return entry


@cache
def _toolchain() -> tuple[Any, ...]:
    files = [Path(__file__).with_name(f"{name}.py") for name in ("compiler", "intrinsics")]
    source = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    python = sys.implementation.cache_tag, object.__basicsize__
    return source, python, machine_code.TARGET, machine_code.VECTOR_BYTES


def names_in(code: CodeType) -> list[str]:
    """The global names and attributes that some code uses, with its inner functions."""
    inner = [names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return sorted(set(code.co_names).union(*inner))


def _fingerprint(value: Any, names: list[str] | None = None) -> Any:
    """A description whose `repr` changes with anything that a loop can see of the value.

    It rests on bytecode, since a source file may have changed since it was imported.
    """
    if isinstance(value, FunctionType):
        if value not in SOURCES:  # It only shares its name with an attribute.
            return None
        function: Any = SOURCES[value]
        names, scope = names_in(function.__code__), function.__globals__
        seen = [scope[name] for name in names if name in scope]
        seen += [cell.cell_contents for cell in function.__closure__ or ()]
        return _fingerprint((function.__code__, function.__defaults__, *seen), names)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, _fingerprint(value.co_consts)
    if isinstance(value, ModuleType):
        scope = vars(value) if value.__name__.startswith("tailsvm.") else {}
        return value.__name__, [_fingerprint(scope[name]) for name in names or () if name in scope]
    if isinstance(value, tuple):
        return [_fingerprint(item, names) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return value
