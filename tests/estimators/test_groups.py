"""Labels as identifiers, and the search for rows that are one risk again."""

import numpy as np
import pandas as pd
import pytest

from tailsvm import InputError
from tailsvm._preparation.groups import codes_of, read_groups, risk_key, same_risk


def test_a_label_has_one_identifier_in_any_form():
    forms = [
        [7, 8, -3],
        [7.0, 8.0, -3.0],
        ["7", "8", "-3"],
        pd.Series([7, 8, -3], dtype="category"),
    ]
    assert len({read_groups(each, 3).tobytes() for each in forms}) == 1
    assert len({*read_groups(["007", "7", "a"], 3)}) == 3
    long = [2**60, 2**60 + 1]
    assert len({*read_groups(long, 2), *read_groups([*map(str, long)], 2)}) == 2
    assert len({*codes_of(read_groups(["a", None, "a", None], 4))}) == 3
    with pytest.raises(InputError, match="groups has 2 labels, but there are 3 rows"):
        read_groups([1, 2], 3)


def book(rng, n, unit=1):
    value = (rng.lognormal(10, 0.5, n) / unit).round()
    return np.column_stack([rng.integers(18, 70, n), value, rng.integers(0, [8, 40], (n, 2))])


@pytest.mark.parametrize("unit", [1, 500, 5000])
@pytest.mark.parametrize("renewed", [1.0, 0.4])
def test_a_panel_is_known_though_its_ages_and_years_move(unit, renewed):
    rng = np.random.default_rng(0)
    first = np.column_stack([book(rng, 2000, unit), np.full(2000, 2020)])
    stayers = first[: int(renewed * 2000)]
    X = np.vstack([first, *(stayers + np.array([k, 0, 0, 0, k]) for k in (1, 2, 3))])
    codes = same_risk(X, (0, 0, 8, 0, 0))
    assert np.all(codes[2000:].reshape(3, -1) == codes[: len(stayers)])
    assert len({*codes}) > 1700


def test_copies_are_one_risk_as_rows_or_as_weights():
    X = np.random.default_rng(0).random((300, 3))
    assert np.array_equal(*np.split(same_risk(np.vstack([X, X]), (0, 0, 0)), 2))
    assert risk_key(X, (0, 0, 0), np.full(300, 3.0)) == (0, 1, 2)
    assert same_risk(X, (0, 0, 0)).max() == 299


def test_chance_ties_cells_and_places_are_no_risks():
    rng = np.random.default_rng(0)
    code = rng.integers(300, size=3000)
    for X, levels in [
        (book(rng, 5000, 500), (0, 0, 8, 0)),
        (np.indices((9, 9, 5)).reshape(3, -1).T * 1.0, (9, 9, 0)),
        (np.column_stack([code, rng.random((300, 2))[code], rng.random(3000)]), (300, 0, 0, 0)),
    ]:
        assert same_risk(X, levels).max() == len(X) - 1
