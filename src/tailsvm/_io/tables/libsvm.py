"""LIBSVM's text format, `label index:value ...`, as a column "label" beside sparse rows."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables.grid import RawRows, Source
from tailsvm._io.tables.limits import MAX_LINE_LENGTH, MAX_SPARSE_COLUMNS, count, quote
from tailsvm._io.tables.names import HEAD_ROWS
from tailsvm._io.tables.rules import Options, Rules

_OPENING = re.compile(rb"\s*[-+]?[0-9.][-+0-9.eE]*\s+(?:qid:[0-9]+\s+)?[0-9]+:[-+0-9.eE]+(?:\s|$)")


@dataclass(frozen=True, eq=False)
class SparseFile:
    """`matrix` has a column for each index from 0, and a row for each of the `lines`."""

    matrix: Any
    lines: np.ndarray

    def settled(self, rules: Rules, options: Options, notes: list[str]) -> Rules:
        """The rules with the first index and the width, which a fit takes from its file."""
        has_zero = self.matrix.nnz > 0 and self.matrix.indices.min() == 0
        known = (options.first_index, rules.first_index, 0 if has_zero else None)
        if (first := next((each for each in known if each is not None), None)) is None:
            notes.append("Indices were taken to start at 1; --first-index 0 changes that.")
            first = 1
        if first and has_zero:
            line = self.lines[self.matrix[:, [0]].tocoo().coords[0][0]]
            raise InputError(
                f"Line {line} has the index 0, but indices were taken to start at 1. If all of "
                "this file's are one lower, give --first-index 0."
            )
        width = rules.sparse_width or self.matrix.shape[1] - first
        if n_new := np.count_nonzero(self.matrix.indices >= first + width):
            notes.append(
                f"Ignored {count(int(n_new), 'value')} at indices beyond those of training."
            )
        return replace(rules, first_index=first, sparse_width=width)

    def rows(self, lines: pl.Series, rules: Rules) -> Any:
        """The rows on these lines, with the model's columns."""
        rows, first = self.matrix[np.searchsorted(self.lines, lines)], rules.first_index or 0
        rows.resize(len(lines), first + rules.sparse_width)
        return rows[:, first:]


def with_sparse_rules(file: Source, rules: Rules, options: Options, notes: list[str]) -> Rules:
    """Refuse a table of another sort than the model's."""
    if rules.sparse_width and file.sparse is None:
        raise InputError("The model has sparse rows, so it needs a file in LIBSVM's format.")
    return file.sparse.settled(rules, options, notes) if file.sparse else rules


def _lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """The lines that hold a row, with their numbers and without their comments."""
    with path.open("rb") as file:
        numbered = enumerate((line.partition(b"#")[0] for line in file), 1)
        yield from ((number, line) for number, line in numbered if line.strip())


def is_libsvm(path: Path) -> bool:
    """Whether the first row with more than a label is written so. A table starts with names."""
    with path.open("rb") as file:
        head = file.read(MAX_LINE_LENGTH // 100).removeprefix(b"\xef\xbb\xbf").splitlines()
    rows = (
        line for line in islice(head, HEAD_ROWS) if not re.fullmatch(rb"[-+0-9.\s]*(#.*)?", line)
    )
    return bool(_OPENING.match(next(rows, b"")))


def open_libsvm(path: Path) -> Source:
    from scipy.sparse import csr_array
    from sklearn.datasets import load_svmlight_file

    try:
        with path.open("rb") as file:
            file.seek(3 if file.read(3) == b"\xef\xbb\xbf" else 0)
            matrix, y = load_svmlight_file(file, zero_based=True)
    except (ValueError, OverflowError) as error:
        raise _malformed(path, str(error)) from None
    if matrix.shape[1] > MAX_SPARSE_COLUMNS or not np.isfinite([*y, matrix.data.sum()]).all():
        raise _malformed(path, "its values are too large")
    lines = pl.Series([number for number, _ in _lines(path)])
    labels = pl.Series("0", y).cast(pl.String).str.strip_suffix(".0").to_frame()
    grid = RawRows(lines, labels, pl.DataFrame({"0": np.ones(len(y), bool)}))
    sparse = SparseFile(csr_array(matrix), lines.to_numpy())
    description = f"LIBSVM's format, with {count(matrix.nnz, 'value')}"
    return Source(["label"], lambda _: iter([grid]), description, sparse=sparse)


def _malformed(path: Path, reason: str) -> InputError:
    """The library's reader does not say where it stopped."""
    for number, line in _lines(path):
        if b"\r" in line.strip():
            return InputError("The file's lines end in a carriage return alone. Save it with LF.")
        if fault := _fault(line.decode("utf-8-sig", "replace").split()):
            return InputError(f"Line {number} is not in LIBSVM's format: {fault}. Correct it.")
    return InputError(f"The file cannot be read in LIBSVM's format: {reason}.")


def _fault(words: list[str]) -> str | None:
    if words and not _is_finite(words[0]):
        return f"the label {quote(words[0])} is not one number"
    last = -1
    for word in (each for each in words[1:] if not each.startswith("qid:")):
        index, _, value = word.partition(":")
        if not (re.fullmatch("[0-9]{1,18}", index) and _is_finite(value)):
            return f"{quote(word)} is not an index and a number, like 7:0.5"
        if int(index) <= last:
            return f"the indices must rise, but {index} follows {last}"
        if (last := int(index)) >= MAX_SPARSE_COLUMNS:
            return f"the index {index} is past the limit of {MAX_SPARSE_COLUMNS:,} columns"
    return None


def _is_finite(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False
