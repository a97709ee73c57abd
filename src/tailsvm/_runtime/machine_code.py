"""Machine code for this processor: keeping it on disk, and loading it without Numba.

An install brings the code that ordinary fits need. Any other goes into the user's cache folder.
"""

import ctypes
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from llvmlite import binding

INSTALLED = Path(__file__).with_name("precompiled")
ENTRY = "tailsvm_entry"
# Numba's code takes this symbol for the class itself. In C it is a pointer to the class.
binding.add_symbol("PyExc_RuntimeError", id(RuntimeError))

_V3 = {"avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe"}
_V4 = _V3 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}


def _processor() -> tuple[str, str]:
    """LLVM's name and features for it; a standard level if possible, so that code can travel."""
    features = binding.get_host_cpu_features()
    present = {name for name, is_present in features.items() if is_present}
    if present >= _V3:
        return "x86-64-v4" if present >= _V4 else "x86-64-v3", ""
    return binding.get_host_cpu_name(), features.flatten()


TARGET = (binding.get_process_triple(), *_processor())
# With AVX-512 there are registers for four vectors of sums. Otherwise more than two would spill.
IS_WIDE = TARGET[1] == "x86-64-v4"
VECTOR_BYTES = 256 if IS_WIDE else 128


def target_machine() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    triple, cpu, features = TARGET
    # LLVM's loader wants this relocation model on x86, which is also Numba's choice.
    reloc = "static" if triple.startswith("x86") else "default"
    target = binding.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=3, reloc=reloc, jit=True)


@dataclass(frozen=True)
class MachineCode:
    """An object file with the function `ENTRY`, and the names of the outside symbols it uses."""

    contents: bytes
    symbols: tuple[str, ...]

    def load(self) -> Callable[[tuple[Any, ...]], Any] | None:
        """The function, which takes a tuple of arguments; None while a symbol is missing."""
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
        if not all(map(binding.address_of_symbol, self.symbols)):
            return None
        engine.add_object_file(binding.ObjectFileRef.from_data(self.contents))
        engine.finalize_object()
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object)
        function: Any = prototype(engine.get_function_address(ENTRY))
        function.engine = engine  # It owns the memory that the code lies in.
        return function


def _cache_folder() -> Path:
    default = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or default, "tailsvm")


def _checksum(name: str, body: bytes) -> bytes:
    return hashlib.sha256(name.encode() + body).hexdigest().encode()


def read(name: str) -> MachineCode | None:
    """The code kept under this name, unless it is absent or damaged."""
    for folder in (INSTALLED, _cache_folder()):
        with suppress(OSError):
            checksum, _, body = (folder / name).read_bytes().partition(b"\n")
            if checksum == _checksum(name, body):
                symbols, _, contents = body.partition(b"\n")
                return MachineCode(contents, tuple(symbols.decode().split()))
    return None


def write(name: str, code: MachineCode) -> None:
    """Keep the code if the cache can be written. Other processes never see a part of it."""
    with suppress(OSError):
        _write(_cache_folder(), name, code)


def install(codes: dict[str, MachineCode]) -> None:
    """Make these the package's own code, in place of what it had."""
    shutil.rmtree(INSTALLED, ignore_errors=True)
    for name, code in codes.items():
        _write(INSTALLED, name, code)


def _write(folder: Path, name: str, code: MachineCode) -> None:
    body = " ".join(code.symbols).encode() + b"\n" + code.contents
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, name).write_bytes(_checksum(name, body) + b"\n" + body)
        Path(scratch, name).replace(folder / name)
