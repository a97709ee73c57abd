"""Compiled loops against the Python that they are written in, and their cache."""

import math
import pickle
import subprocess
import sys
from collections import namedtuple
from types import ModuleType

import numpy as np
import pytest

from tailsvm._runtime import compiler, loops, machine_code
from tailsvm._runtime.simd import compiled

SOURCE = """
from tailsvm._runtime.simd import compiled, inlined
SHIFT = 1.0

@inlined
def shifted(x):
    return x + SHIFT

@compiled
def loop(x):
    return 2 * shifted(x)
"""
Line = namedtuple("Line", ["slope", "intercept"])


def fresh_loop(source=SOURCE):
    """The loop as a new process would find it."""
    module = ModuleType("example")
    exec(source, vars(module))
    return module.loop


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """The names of the loops compiled during a test, whose cache starts empty."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    names, compile_loop = [], compiler.compile_loop

    def counted(function, args):
        names.append(function.__name__)
        return compile_loop(function, args)

    monkeypatch.setattr(compiler, "compile_loop", counted)
    return names


@compiled
def summary(table, pair, is_doubled, nothing):
    line, rows = pair
    total = 0.0
    for i in rows:
        total += line.slope * table[i, 1] + line.intercept
    return 2 * total if is_doubled else total, len(rows), nothing is None


@compiled
def log_factorial(n):
    if n < 0:
        raise ValueError
    return math.lgamma(n + 1.0)


def test_arguments_of_every_kind():
    table, pair = np.arange(24.0).reshape(6, 4), (Line(np.float32(0.5), 3), np.array([2, 0]))
    frozen = np.frombuffer(table.tobytes()).reshape(6, 4)
    for view in (table, frozen, table.T, table[::-2, 1:]):
        assert summary(view, pair, True, None) == summary.__wrapped__(view, pair, True, None)
    with pytest.raises(TypeError, match="cannot take a list"):
        summary(table, (pair[0], [2, 0]), True, None)


def test_calls_leak_no_references():
    table, pair = np.ones((6, 4)), (Line(np.float32(0.5), 3), np.array([2, 0]))
    before = sys.getrefcount(table)
    result, unshared = summary(table, pair, True, None), tuple(range(3))
    assert sys.getrefcount(result) == sys.getrefcount(unshared)
    assert sys.getrefcount(table) == before


def test_a_loop_may_use_numbas_helpers_or_fail():
    assert log_factorial(5) == pytest.approx(math.log(120))
    with pytest.raises(RuntimeError, match="log_factorial"):
        log_factorial(-1)
    with pytest.raises(OverflowError):
        log_factorial(2**70)


@pytest.mark.slow
def test_a_kept_loop_fails_with_an_error_where_numba_was_never_imported(compilations):
    source = SOURCE.replace(
        "    return 2 *", "    if x < 0:\n        raise ValueError\n    return 2 *"
    )
    assert fresh_loop(source)(1.0) == 4
    script = f"""{source}
import sys
try:
    loop(-1.0)
except RuntimeError as error:
    print(error, "numba" in sys.modules)
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed == "The loop loop failed. False\n"


def test_a_loop_is_pickled_by_name():
    from tailsvm.kernels._fused import _products

    assert pickle.loads(pickle.dumps(_products)) is _products


def test_only_an_edit_that_the_loop_can_see_compiles_it_again(compilations):
    assert fresh_loop()(1.0) == 4
    assert fresh_loop("# A comment.\nOTHER = 3\n" + SOURCE)(np.float64(1)) == 4
    assert compilations == ["loop"]
    assert fresh_loop(SOURCE.replace("SHIFT = 1.0", "SHIFT = 2.0"))(1.0) == 6
    assert fresh_loop(SOURCE.replace("x + SHIFT", "x - SHIFT"))(1.0) == 0
    assert fresh_loop(SOURCE.replace("2 *", "3 *"))(1.0) == 6


@pytest.mark.parametrize("change", ["width", "processor", "intrinsics.py", "compiler.py"])
def test_another_processor_or_compiler_compiles_again(change, compilations, tmp_path, monkeypatch):
    monkeypatch.setattr(loops, "_toolchain", loops._toolchain.__wrapped__)
    for name in ("intrinsics.py", "compiler.py"):
        (tmp_path / name).write_text("before")
    monkeypatch.setattr(loops, "__file__", str(tmp_path / "loops.py"))
    fresh_loop()(1.0)
    if change == "width":
        monkeypatch.setattr(machine_code, "VECTOR_BYTES", 384 - machine_code.VECTOR_BYTES)
    elif change == "processor":
        monkeypatch.setattr(machine_code, "TARGET", (machine_code.TARGET[0], "generic", ""))
    else:
        (tmp_path / change).write_text("after")
    assert fresh_loop()(1.0) == 4
    assert len(compilations) == 2


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:-100], lambda data: data[:-900] + b"\xff" * 900]
)
def test_a_damaged_file_is_replaced(damage, compilations, tmp_path):
    fresh_loop()(1.0)
    (file,) = (tmp_path / "tailsvm").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert fresh_loop()(1.0) == fresh_loop()(1.0) == 4
    assert len(compilations) == 2


def test_a_cache_that_cannot_be_written(compilations, tmp_path):
    (tmp_path / "tailsvm").write_text("A file is in the folder's way, which stops even root.")
    assert fresh_loop()(1.0) == fresh_loop()(1.0) == 4
    assert len(compilations) == 2
