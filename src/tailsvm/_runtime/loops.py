"""The decorators of compiled loops, and a description of all the source that a loop can see.

Numba takes half a second to import, so that waits for the first call of a loop.
"""

import dis
from collections.abc import Callable, Sequence
from functools import wraps
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

Function = Callable[..., Any]

SOURCES: dict[Function, Function] = {}  # For each decorated function, the one that was written.


def inlined(function: Function) -> Function:
    """Let compiled loops call `function`, by its bare name. From Python it stays as it is."""
    SOURCES[function] = function
    return function


def compiled(function: Function) -> Function:
    """Run `function` as machine code, without the interpreter's lock.

    Arguments are positional: arrays, numbers, None, and tuples of these. The loop returns numbers
    or None, allocates nothing, and calls compiled or inlined functions by their bare names.
    """
    dispatcher = None

    @wraps(function)
    def call(*args: Any) -> Any:
        nonlocal dispatcher
        if dispatcher is None:
            from tailsvm._runtime.compiler import CachedLoop

            dispatcher = CachedLoop(call)
        return dispatcher(*args)

    SOURCES[call] = function
    return call


def names_in(code: CodeType, kinds: tuple[str, ...] = ("LOAD_GLOBAL",)) -> list[str]:
    """The global names, or those of other kinds, that some code and its inner functions read."""
    own = {each.argval for each in dis.get_instructions(code) if each.opname in kinds}
    inner = [names_in(each, kinds) for each in code.co_consts if isinstance(each, CodeType)]
    return sorted(own.union(*inner))


def fingerprint(value: Any, attributes: Sequence[str] = ()) -> Any:
    """A description whose `repr` changes with anything that a loop can see of the value.

    It rests on bytecode, since a source file may have changed since it was imported.
    """
    if isinstance(value, FunctionType):
        function: Any = SOURCES.get(value, value)
        code, scope = function.__code__, function.__globals__
        seen = [scope[name] for name in names_in(code) if name in scope]
        seen += [cell.cell_contents for cell in function.__closure__ or ()]
        attributes = names_in(code, ("LOAD_ATTR", "LOAD_METHOD"))
        return fingerprint((code, function.__defaults__, *seen), attributes)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, fingerprint(value.co_consts)
    if isinstance(value, ModuleType):
        scope = vars(value) if value.__name__.startswith("tailsvm.") else {}
        return value.__name__, [fingerprint(scope[name]) for name in attributes if name in scope]
    if isinstance(value, tuple):
        return [fingerprint(item, attributes) for item in value]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return value
