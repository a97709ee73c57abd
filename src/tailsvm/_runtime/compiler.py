"""Numba's dispatcher for a loop, with Numba's cache in a folder named by the hash of its source.

Plain `cache=True` would not do: it misses an edit to a function or constant in another file, runs
damaged code, and lets two processes that compile at once swap the code of two signatures. So each
signature has a folder of its own, and its code a checksum.

This module and `intrinsics` subclass Numba's internals, hence the upper bound on its version.
"""

import hashlib
import logging
import os
import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CellType, FunctionType
from typing import Any, cast

import numba
from numba.core import caching, config, serialize
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.misc.appdirs import user_cache_dir

from tailsvm._runtime import intrinsics
from tailsvm._runtime.loops import SOURCES, Function, fingerprint, names_in
from tailsvm._runtime.simd import VECTOR_BYTES

# The loops allocate nothing, and counting references would spill their registers.
_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_SETTINGS = ("OPT", "BOUNDSCHECK", "LOOP_VECTORIZE", "SLP_VECTORIZE")  # Those that change code.


def _hash(value: Any) -> str:
    return hashlib.sha256(value if isinstance(value, bytes) else repr(value).encode()).hexdigest()


_TOOLS = [_hash(Path(file).read_bytes()) for file in (__file__, intrinsics.__file__)]


class CachedLoop(CPUDispatcher):
    """A `compiled` function, which compiles or loads each signature when it first meets it."""

    def __init__(self, loop: Function) -> None:
        function = _with_inlined_callees(SOURCES[loop])
        # Numba names files and symbols after this.
        function.__qualname__ += "_" + _hash((fingerprint(loop), _TOOLS, VECTOR_BYTES))[:16]
        super().__init__(function, targetoptions=_OPTIONS | {"nogil": True})

    @global_compiler_lock
    def compile(self, signature: Any) -> Any:
        function, context = cast(Any, self.py_func), cast(Any, self.targetctx)
        machine = numba.__version__, context.codegen().magic_tuple()
        settings = [getattr(config, name) for name in _SETTINGS]
        variant = _hash((list(map(_described, signature)), machine, settings))[:16]
        function.folder = _cache_folder() / f"{function.__qualname__}_{variant}"
        self._cache = _Cache(function)
        # The vector operations have no form in Python, so NUMBA_DISABLE_JIT cannot apply.
        is_disabled, config.DISABLE_JIT = config.DISABLE_JIT, False  # type: ignore[attr-defined]
        try:
            return super().compile(signature)
        finally:
            config.DISABLE_JIT = is_disabled  # type: ignore[attr-defined]


def _with_inlined_callees(function: Any) -> Any:
    """A copy of the function, in which the loops that it names are Numba's."""

    def converted(value: Any) -> Any:
        is_loop = isinstance(value, FunctionType) and value in SOURCES
        return _callee(SOURCES[value]) if is_loop else value

    code, scope = function.__code__, dict(function.__globals__)
    scope |= {name: converted(scope[name]) for name in names_in(code) if name in scope}
    cells = tuple(CellType(converted(cell.cell_contents)) for cell in function.__closure__ or ())
    return FunctionType(code, scope, None, function.__defaults__, cells)


@cache
def _callee(function: Function) -> Any:
    options = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}
    return CPUDispatcher(_with_inlined_callees(function), targetoptions=options)


def _described(kind: Any) -> Any:
    """An argument's type, with the order of a named tuple's fields, which its name leaves out."""
    if hasattr(kind, "types"):
        return getattr(kind, "fields", None), list(map(_described, kind))
    return kind.name


def _cache_folder() -> Path:
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen, "tailsvm") if chosen else Path(user_cache_dir("tailsvm", False))


@cache
def _announce(folder: Path, is_kept: bool) -> None:
    """Say once that loops are being compiled: on standard error, unless logging is set up."""
    later = (
        f"Later runs load them from {folder}."
        if is_kept
        else f"Every run will, since {folder} cannot be written: set NUMBA_CACHE_DIR to a folder."
    )
    logging.getLogger("tailsvm").warning(
        "tailsvm is compiling its inner loops, which takes some seconds. %s", later
    )


class _Locator(caching.UserProvidedCacheLocator):
    """Puts a loop's files in its own folder, whose hashed name stands in for a timestamp."""

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "_Locator":
        locator = cls(py_func, py_file)
        locator._cache_path = str(py_func.folder)
        return locator

    def get_source_stamp(self) -> None:
        return None

    def get_disambiguator(self) -> str:
        return "0"


class _Checksummed(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)  # type: ignore[assignment]

    def check_cachable(self, result: Any) -> bool:
        """NUMBA_OPT=0 leaves addresses of this process in the code, which merits no warning."""
        return not result.library.has_dynamic_globals

    def reduce(self, result: Any) -> tuple[str, bytes]:
        data = serialize.dumps(super().reduce(result))
        return _hash(data), data

    def rebuild(self, context: Any, payload: tuple[str, bytes]) -> Any:
        checksum, data = payload
        return super().rebuild(context, pickle.loads(data)) if checksum == _hash(data) else None


class _Cache(caching.FunctionCache):
    """A file that cannot be read is a miss, and one that cannot be written is no error."""

    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        with suppress(Exception):  # Unpickling a damaged file can raise anything.
            if (result := super().load_overload(signature, context)) is not None:
                return result
        try:
            self._impl.locator.ensure_cache_path()
            self.flush()
        except OSError:
            self.disable()
        _announce(_cache_folder(), self._enabled)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, result)
