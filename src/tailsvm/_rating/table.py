"""A tariff as a table of bands and relativities."""

import math
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from tailsvm._errors import InputError, Parameter
from tailsvm._preparation.encoder import Column
from tailsvm._preparation.response import per_row
from tailsvm._preparation.series import refuse_rows
from tailsvm._rating import combining
from tailsvm._rating.factors import Factor, Peril, distinct
from tailsvm._rating.lookup import Lookup
from tailsvm._rating.rows import RowReader, Rows, read_rows
from tailsvm._rating.rules import shown_cells
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.atomic import replacing
from tailsvm._runtime.dask_data import is_distributed, refuse_distributed

SUFFIXES = (".xlsx", ".json", ".sql")
_WIDEST_SHIFT = 100.0  # Of the log odds. It takes any probability to 0 or 1 in double precision.


@dataclass(frozen=True, eq=False, repr=False)
class RatingTable:
    """The price of record: exposure × base × one relativity from each factor.

    A model's `rating_table` makes one, and so does `RatingTable.read`. `a * b` multiplies two
    tables' prices, such as frequency and severity, and `a + b` adds perils. Either may be a
    positive number: a loading, or an amount for each unit of exposure.

    A band includes its lower end. Values out of range get the first or last band. Missing values,
    and labels that the table does not list, have relativities of their own.

    Parameters
    ----------
    link : "log" or "logit"
        With "logit", the product is the odds, and `predict` gives the probability.
    columns : tuple
        The columns that prices depend on, each with a `name` and a `kind`.
    perils : tuple
        The products that are added, each with a `name`, a `base` and `factors`.
    offset_column : str or None
        The column of known factors, if the command line fitted the tariff with one.
    power : float or None
        The Tweedie power of the fit, if there was just one.
    classes : tuple or None
        With "logit", the two outcomes. The probability is that of the second.
    has_exposure : bool
        Whether it was fitted with an exposure, so that a check of it needs one.

    Examples
    --------
    >>> import numpy as np, polars as pl
    >>> from tailsvm import KernelTweedieRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = pl.DataFrame({"age": rng.integers(18, 80, 5000)})
    >>> model = KernelTweedieRegressor().fit(X, rng.poisson(np.where(X["age"] < 30, 0.8, 0.4)))
    >>> table = model.rating_table()
    >>> bool(np.allclose(table.predict(X), model.predict(X), rtol=0.005))
    True
    >>> list((table * 1.1).explain({"age": 25}))
    ['base', 'age']
    """

    perils: tuple[Peril, ...]
    columns: tuple[Column, ...]
    link: Literal["log", "logit"] = "log"
    offset_column: str | None = None
    power: float | None = None
    classes: tuple[Any, ...] | None = None
    has_exposure: bool = False

    __array_ufunc__ = None  # So that a NumPy number on the left leaves the product to us.

    def __post_init__(self) -> None:
        if self.link not in ("log", "logit"):
            raise InputError(f'A table\'s link must be "log" or "logit"; got {self.link!r}.')
        if not self.perils or (self.link == "logit" and len(self.perils) > 1):
            raise InputError("A table needs a peril, and one of probabilities has just one.")
        perils, columns = combining.with_shared_levels(self.perils, self.columns)
        object.__setattr__(self, "perils", perils)
        object.__setattr__(self, "columns", columns)

    def __repr__(self) -> str:
        names = [str(column.name) for column in self.columns]
        counts = f"n_perils={len(self.perils)}, n_cells={self.n_cells}"
        return f"RatingTable(columns={names}, link={self.link!r}, {counts})"

    @property
    def n_cells(self) -> int:
        """The number of relativities, with those for missing values and other labels."""
        return sum(factor.relativities.size for factor in self.factors.values())

    @property
    def has_offset(self) -> bool:
        """Whether the tariff was fitted with an offset, so that prices need one."""
        return any(peril.has_offset for peril in self.perils)

    @cached_property
    def peril_names(self) -> list[str]:
        """The perils' names, or for those without one, their numbers."""
        return distinct(each.name or f"peril {n}" for n, each in enumerate(self.perils, 1))

    @cached_property
    def _names(self) -> list[list[str]]:
        if len(self.perils) == 1:
            return [self.perils[0].names]
        pairs = zip(self.peril_names, self.perils, strict=True)
        return [[f"{title}: {name}" for name in peril.names] for title, peril in pairs]

    @cached_property
    def factors(self) -> dict[str, Factor]:
        """Each factor, by its name in `explain`."""
        pairs = zip(self._names, self.perils, strict=True)
        return {n: f for names, p in pairs for n, f in zip(names[1:], p.factors, strict=True)}

    def predict(
        self, X: Any, exposure: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> Array:
        """Price each row.

        Parameters
        ----------
        X : frame, dict or array, in memory or on Dask
            Columns are found by name. A dict may hold single values, for one quote.
        exposure : array of shape (n_rows,) or a number, default=1
        offset : array of shape (n_rows,) or a number, optional
            The logarithm of a known factor. A tariff that was fitted with one needs it.

        Returns
        -------
        array of shape (n_rows,)
            It is a lazy Dask array if X is on Dask.
        """
        self._check_offset(offset)
        if (row := self._row_reader(X)) is not None:
            count, rates = 1, self._lookup.rates(row)
        elif is_distributed(X, exposure, offset):
            from tailsvm._cluster.partitions import checked, map_rows

            others = {"exposure": exposure, "offset": offset}
            return map_rows(RatingTable.predict, self, checked(X), np.empty(0), **others)
        else:
            rows = self._read(X)
            count, rates = rows.count, list(map(math.prod, self._lookup.parts(rows)))
        if offset is not None:
            known = np.exp(per_row(offset, "offset", count))
            rates = [r * known if self._takes_offset(at) else r for at, r in enumerate(rates)]
        prices = np.array(sum(rates), float, ndmin=1)
        if self.link == "logit":
            prices /= 1 + prices
        return prices if exposure is None else prices * _exposure(exposure, count)

    def explain(self, X: Any, offset: ArrayLike | None = None) -> dict[str, Array]:
        """Split each row's rate, or its odds, into the factors whose product it is.

        Parameters
        ----------
        X : frame, dict or array
        offset : array of shape (n_rows,) or a number, optional
            If it is given, its exponential is one more factor, "offset".

        Returns
        -------
        dict of arrays of shape (n_rows,)
            "base", each column's relativity, and each interaction's under a name like
            "age × power". In a sum, the names start with the peril's, as in "glass: base".
        """
        refuse_distributed("explain", X)
        rows = self._read(X)
        found: dict[str, Array] = {}
        for at, (names, parts) in enumerate(
            zip(self._names, self._lookup.parts(rows), strict=True)
        ):
            found |= dict(zip(names, parts, strict=True))
            if offset is not None and self._takes_offset(at):
                name = distinct([*found, names[0].removesuffix("base") + "offset"])[-1]
                found[name] = np.exp(per_row(offset, "offset", rows.count))
        return found

    def relativities(self, factor: str) -> dict[str, Array]:
        """List one factor's cells.

        Parameters
        ----------
        factor : str
            Its name in `explain`.

        Returns
        -------
        dict of arrays
            For each of its columns, a band's lower end or a label, or else "(lowest)",
            "(missing)" or "(other)"; and last, "relativity".
        """
        if factor not in self.factors:
            raise InputError(f"The table has no factor {factor!r}. It has {list(self.factors)}.")
        found, dates = self.factors[factor], [c.name for c in self.columns if c.kind == "date"]
        cells = [np.array(shown_cells(axis, axis.column in dates), object) for axis in found.axes]
        columns = [*np.meshgrid(*cells, indexing="ij"), found.relativities]
        names = distinct([*found.columns, "relativity"])
        return {name: each.flatten() for name, each in zip(names, columns, strict=True)}

    def rebased(
        self,
        X: Any,
        total: float,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> "RatingTable":
        """Change the base, and no relativity, so that some rows' prices add up to a total.

        Parameters
        ----------
        X, exposure, offset
            As for `predict`.
        total : float

        Returns
        -------
        RatingTable
            In a sum, every peril's base moves in the same proportion.
        """
        if not (isinstance(total, Real) and 0 < float(total) < math.inf):
            raise InputError(f"total must be a positive number; got {total!r}.")

        def total_at(shift: float) -> float:
            return float(self._scaled(math.exp(shift)).predict(X, exposure, offset).sum())

        if not (now := total_at(0.0)):
            raise InputError("These rows have no exposure, so no base gives them that total.")
        if self.link == "log":
            return self._scaled(total / now)
        with warnings.catch_warnings(action="ignore"):  # The first call gave them.
            if total >= (most := total_at(_WIDEST_SHIFT)):
                raise InputError(
                    f"These probabilities add up to less than {most:g}, not {total:g}."
                )
            shift = brentq(lambda t: total_at(t) - total, -_WIDEST_SHIFT, _WIDEST_SHIFT, xtol=1e-14)
        return self._scaled(math.exp(shift))

    def zoned(
        self, X: Any, columns: Sequence[str], n_zones: int, exposure: ArrayLike | None = None
    ) -> "RatingTable":
        """Group a map's cells, or a category's levels, into zones that each have one relativity.

        Parameters
        ----------
        X, exposure
            The book, as for `predict`, in memory. Each zone's total rate on it stays the same.
        columns : list of str
            Those of one factor, such as latitude and longitude. Their own factors join it.
        n_zones : int

        Returns
        -------
        RatingTable
        """
        from tailsvm._rating.zones import zoned

        refuse_distributed("zoned", X, exposure)
        columns = [columns] if isinstance(columns, str) else list(columns)
        if not any(sorted(each.columns) == sorted(columns) for each in self.factors.values()):
            raise InputError(f"The table has no factor on {columns}. It has {list(self.factors)}.")
        if not (isinstance(n_zones, Integral) and n_zones > 0):
            raise InputError(f"n_zones must be a positive whole number; got {n_zones!r}.")
        rows = self._read(X)
        if not (units := _exposure(1 if exposure is None else exposure, rows.count)).any():
            raise InputError("These rows have no exposure, so they cannot be put in zones.")
        prices = (units * math.prod(parts) for parts in self._lookup.parts(rows))
        pairs = zip(self.perils, prices, strict=True)
        return replace(self, perils=tuple(zoned(p, columns, n_zones, rows, x) for p, x in pairs))

    def named(self, name: str) -> "RatingTable":
        """Name the table's peril, for a sum.

        Parameters
        ----------
        name : str
            If the table is a sum already, it comes before each peril's own.

        Returns
        -------
        RatingTable
        """
        names = [name] if len(self.perils) == 1 else [f"{name}, {n}" for n in self.peril_names]
        perils = (replace(each, name=n) for each, n in zip(self.perils, names, strict=True))
        return replace(self, perils=tuple(perils))

    def __mul__(self, other: "RatingTable | float") -> "RatingTable":
        if not isinstance(other, RatingTable | Real):
            return NotImplemented
        return combining.product(self, self._like(other))

    def __add__(self, other: "RatingTable | float") -> "RatingTable":
        if not isinstance(other, RatingTable | Real):
            return NotImplemented
        return self if other == 0 else combining.total(self, self._like(other))  # `sum` adds to 0.

    __rmul__, __radd__ = __mul__, __add__

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table, whole or not at all.

        Parameters
        ----------
        path : str or path
            Its ending picks the format: .xlsx, .json, or .sql, which cannot be read back.
        """
        from tailsvm._rating import document, workbook

        path = Path(path)
        if (suffix := path.suffix.lower()) not in SUFFIXES:
            raise InputError(f"A rating table's name ends in .xlsx, .json or .sql, unlike {path}.")
        if suffix == ".xlsx":
            workbook.write(self, path)
            return
        text = document.to_json(self) if suffix == ".json" else f"{self.to_sql()};\n"
        with replacing(path) as file:
            file.write(text.encode())

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "RatingTable":
        """Read a table as it was saved, or after its bases, relativities or bands were edited.

        Parameters
        ----------
        path : str or path
            A workbook or a JSON file. A fault in a workbook is named by its sheet and cell.

        Returns
        -------
        RatingTable
        """
        from tailsvm._rating import document, edited

        path = Path(path)
        if (suffix := path.suffix.lower()) == ".sql":
            raise InputError(f"{path} cannot be read back. Save the table as .xlsx or .json too.")
        if suffix not in (".json", ".xlsx", ".xlsm"):
            raise InputError(f"A rating table's name ends in .xlsx or .json, unlike {path}.")
        try:
            return cls(**(document.read(path) if suffix == ".json" else edited.read(path)))
        except InputError as error:
            raise InputError(f"{path}: ", error) from None

    def to_sql(
        self,
        source: str = "policies",
        exposure: str | None = None,
        offset: str | None = None,
        name: str = "price",
    ) -> str:
        """Write one SELECT that adds each row's price to its columns, for SQLite or DuckDB.

        Parameters
        ----------
        source : str, default="policies"
            A table or view, or "schema.table".
        exposure : str, optional
            Its column. By default, prices are for one unit.
        offset : str, optional
            For a tariff with an offset, the column of known factors (not their logarithms).
            By default it is `offset_column`, or else "known_factor".
        name : str, default="price"
            Of the new column.

        Returns
        -------
        str
        """
        from tailsvm._rating.sql import select

        return select(self, source, exposure, offset, name)

    def _like(self, other: Any) -> "RatingTable":
        if isinstance(other, RatingTable):
            return other
        if not 0 < other < math.inf:
            raise InputError(f"A table combines only with a positive number; got {other!r}.")
        return RatingTable((Peril(float(other)),), (), power=self.power)

    def _scaled(self, by: float) -> "RatingTable":
        return replace(self, perils=tuple(replace(p, base=p.base * by) for p in self.perils))

    def _check_offset(self, offset: Any) -> None:
        if offset is None and self.has_offset:
            raise InputError(
                "The tariff was fitted with an offset, so its prices need ",
                Parameter("offset"),
                ". If these rows have none, give 0.",
            )

    def _takes_offset(self, at: int) -> bool:
        return self.perils[at].has_offset or not self.has_offset

    def _read(self, X: Any) -> Rows:
        rows = read_rows(X, self.columns)
        for remark in rows.remarks:
            warnings.warn(remark, stacklevel=3)
        return rows

    @cached_property
    def _row_reader(self) -> RowReader:
        return RowReader(self.columns)

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(self.perils)


def _exposure(exposure: Any, n_rows: int) -> Array:
    units = per_row(exposure, "exposure", n_rows)
    refuse_rows("exposure", units < 0, "a negative number", "Correct them, or drop them")
    return units
