"""Compiled loops against the Python that they are written in, and their cache."""

import pickle
from collections import namedtuple
from types import ModuleType

import numpy as np
import pytest
from numba.core import config, event

from tailsvm._runtime import compiler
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
    module.__name__ = __name__  # Numba looks for the module when it loads a function.
    return module.loop


@pytest.fixture
def n_compiled(tmp_path, monkeypatch):
    """A function that counts the loops compiled so far in a test, whose cache starts empty."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    with event.install_recorder("numba:compile") as recorder:
        yield lambda: sum(
            each.is_start and isinstance(each.data["dispatcher"], compiler.CachedLoop)
            for _, each in recorder.buffer
        )


@compiled
def summary(table, pair, is_doubled, nothing):
    line, rows = pair
    total = 0.0
    for i in rows:
        total += line.slope * table[i, 1] + line.intercept
    return 2 * total if is_doubled else total, len(rows), nothing is None


def test_arguments_of_every_kind():
    table, pair = np.arange(24.0).reshape(6, 4), (Line(np.float32(0.5), 3), np.array([2, 0]))
    frozen = np.frombuffer(table.tobytes()).reshape(6, 4)
    for view in (frozen, table[::-2, 1:]):
        assert summary(view, pair, True, None) == summary.__wrapped__(view, pair, True, None)


def test_a_loop_is_pickled_by_name():
    from tailsvm.kernels._fused import _products

    assert pickle.loads(pickle.dumps(_products)) is _products


def test_only_an_edit_that_the_loop_can_see_compiles_it_again(n_compiled):
    assert fresh_loop()(1.0) == 4
    assert fresh_loop("# A comment.\nOTHER = 3\n" + SOURCE)(np.float64(1)) == 4
    assert n_compiled() == 1
    assert fresh_loop(SOURCE.replace("SHIFT = 1.0", "SHIFT = 2.0"))(1.0) == 6
    assert fresh_loop(SOURCE.replace("x + SHIFT", "x - SHIFT"))(1.0) == 0
    assert fresh_loop(SOURCE.replace("2 *", "3 *"))(1.0) == 6


def test_reordered_fields_of_a_named_tuple_compile_again(n_compiled):
    source = SOURCE.replace("x + SHIFT", "x.slope")
    assert fresh_loop(source)(Line(1.0, 5.0)) == 2
    assert fresh_loop(source)(namedtuple("Line", ["intercept", "slope"])(1.0, 5.0)) == 10


@pytest.mark.parametrize(
    ("holder", "name", "value"),
    [(compiler, "VECTOR_BYTES", 64), (compiler, "_TOOLS", ["edited"]), (config, "BOUNDSCHECK", 1)],
)
def test_other_vectors_tools_or_settings_compile_again(
    holder, name, value, n_compiled, monkeypatch
):
    fresh_loop()(1.0)
    monkeypatch.setattr(holder, name, value)
    assert fresh_loop()(1.0) == 4
    assert n_compiled() == 2


def test_signatures_share_no_file_that_two_processes_could_race_for(n_compiled, tmp_path):
    assert fresh_loop()(1.0) == fresh_loop()(1) == 4
    assert len({file.parent for file in tmp_path.rglob("*.nbc")}) == 2


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-100], lambda data: data[:150] + b"\xcc" * 200 + data[350:]],
    ids=["cut short", "overwritten"],
)
def test_a_damaged_file_is_replaced(damage, pattern, n_compiled, tmp_path):
    fresh_loop()(1.0)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(damage(file.read_bytes()))
    assert fresh_loop()(1.0) == fresh_loop()(1.0) == 4
    assert n_compiled() == 2


def test_a_cache_that_cannot_be_written(n_compiled, tmp_path, caplog):
    (tmp_path / "tailsvm").write_text("A file is in the folder's way, which stops even root.")
    assert fresh_loop()(1.0) == fresh_loop()(1.0) == 4
    assert n_compiled() == 2
    (message,) = caplog.messages
    assert "cannot be written" in message
