"""Rating tables with every awkward kind of cell, rows that visit them all, and a plain pricer."""

import datetime as dt
import math

import numpy as np
import polars as pl

from tailsvm._preparation.encoder import Column
from tailsvm._rating.factors import Bands, Factor, Levels, Peril
from tailsvm._rating.table import RatingTable

LABEL = 'it\'s "a" name'
LABELS = ("a", "A", "a ", "a*", "?", "~a", "O'Neil", 'say "no"', "=1+1", "#N/A", "007", "7", "")
LABELS += ("(other)", "(missing)", "_x0041_", "two\nlines", "'; DROP TABLE t; --", "Ünï", ">5", "%")
UNSEEN = ("ab", "B", "07", "7.0", "*", "ÜNÏ")
DATES = [dt.date(1850, 6, 1), dt.date(1899, 12, 31), dt.date(1900, 3, 1), dt.date(2024, 2, 29)]
TIMES = [dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, 13, 30)]
EPOCH = dt.datetime(1970, 1, 1)


def number(value):
    if isinstance(value, str):
        return value[0] in "YT"
    if type(value) is dt.date:
        value = dt.datetime.combine(value, dt.time())
    return (value - EPOCH) / dt.timedelta(1) if type(value) is dt.datetime else float(value)


AXES = {
    "age": Bands("age", np.array([-1.5, 0.1, 21, 1e6 / 3])),
    LABEL: Levels(LABEL, LABELS),
    "built": Bands("built", np.array([*map(number, DATES)])),
    "seen": Bands("seen", np.array([*map(number, TIMES)])),
    "base": Bands("base", np.array([1.0])),
    "zone": Levels("zone", ("1", "2", "10")),
    "fleet": Levels("fleet", ("False", "True")),
    "garage": Bands("garage", np.array([1.0])),
    "flat": Bands("flat", np.array([])),
}
KINDS = {"built": "date", "seen": "date"} | dict.fromkeys([LABEL, "zone", "fleet"], "category")
RANGES = {"base": (0, 1), "garage": (0, 1)}
COLUMNS = tuple(Column(n, KINDS.get(n, "number"), (), True, *RANGES.get(n, ())) for n in AXES)
FACTORS = [(name,) for name in AXES]
FACTORS += [("age", LABEL), ("built", "zone"), (LABEL, "built"), ("age", "seen", "base")]
FACTORS += [("built", "age", "zone"), ("zone", "fleet", "flat")]


def random_table(seed=0, columns=FACTORS, axes=AXES, **fields):
    rng, factors = np.random.default_rng(seed), []
    for names in columns:
        own = tuple(axes[name] for name in names)
        factors.append(Factor(own, rng.lognormal(0, 0.3, tuple(map(len, own)))))
    peril = Peril(rng.uniform(0.05, 0.2), tuple(factors), has_offset="offset_column" in fields)
    return RatingTable((peril,), COLUMNS, **fields)


def awkward_rows(n_rows, seed=0):
    """Every end, the values just beside it, values far out of range, gaps and new labels."""
    day, second = dt.timedelta(1), dt.timedelta(seconds=1)
    values = {
        "age": [-1e300, 1e300, 0.0, *(e + d for e in AXES["age"].ends for d in (-1e-6, 0, 1e-6))],
        LABEL: [*LABELS, *UNSEEN],
        "built": [dt.date(1700, 1, 1), *(each + k * day for each in DATES for k in (-1, 0, 1))],
        "seen": [each + k * second for each in TIMES for k in (-1, 0, 1)],
        "base": [False, True],
        "zone": [1.0, 2.0, 10.0, 3.0, 1.5],
        "fleet": [False, True],
        "garage": ["Yes", "no", "TRUE", "f"],
        "flat": [3],
    }
    rng = np.random.default_rng(seed)
    frame = {}
    for name, own in values.items():
        places = rng.permutation(np.arange(n_rows) % (len(own) + 1))
        frame[name] = [[*own, None][at] for at in places]
    return pl.DataFrame(
        frame | {"years": rng.uniform(0, 2, n_rows), "k": rng.uniform(1, 2, n_rows)}
    )


def priced_by_hand(table, rows):
    """The stated rules, one value at a time."""

    def cell(axis, value):
        if isinstance(axis, Bands):
            return -1 if value is None else sum(end <= number(value) for end in axis.ends)
        label = f"{value:g}" if isinstance(value, float) else str(value)
        return -2 if value is None else axis.labels.index(label) if label in axis.labels else -1

    def rate(peril, row):
        ratios = (f.relativities[*(cell(a, row[a.column]) for a in f.axes)] for f in peril.factors)
        return peril.base * math.prod(ratios) * (row["k"] if peril.has_offset else 1)

    rates = np.array([sum(rate(p, row) for p in table.perils) for row in rows.to_dicts()])
    return rates if table.link == "log" else rates / (1 + rates)
