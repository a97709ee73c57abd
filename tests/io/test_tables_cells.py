"""Properties of the cell parsers, against Python's own formatting and its csv module."""

import csv
import datetime as dt
import io
import math
import random

import polars as pl
import pytest

from tailsvm import InputError
from tailsvm._io.tables import (
    ColumnRule,
    Rules,
    dates,
    numbers,
    read_pieces,
    read_training,
)


def spell(rng, cents, decimal):
    group = rng.choice(["", " ", "\xa0", "'", "," if decimal == "." else "."])
    amount = f"{abs(cents) // 100:_}".replace("_", group) + f"{decimal}{abs(cents) % 100:02}"
    money = rng.choice(["{}", "${}", "€ {}", "{} €", "EUR {}", "{} kr.", "kr. {}", "R${}"])
    signs = ["-{}", "−{}", "({})", "{}-"] if cents < 0 else ["{}", "+{}"]
    sign = rng.choice(signs)
    text = rng.choice([sign.format(money.format(amount)), money.format(sign.format(amount))])
    return rng.choice(["", " "]) + text + rng.choice(["", "  "])


@pytest.mark.parametrize("decimal", ".,")
def test_amounts_come_back_exactly_and_prove_their_mark(decimal):
    rng = random.Random(0)
    cents = [rng.choice([-1, 1]) * int(10 ** rng.uniform(0, 13)) for _ in range(3_000)]
    cells = pl.Series([spell(rng, value, decimal) for value in cents])
    assert numbers.parse_numbers(cells, decimal).to_list() == [value / 100 for value in cents]
    assert numbers.proven_mark(cells) == decimal
    other = "," if decimal == "." else "."
    assert numbers.parse_numbers(cells, other).null_count() == len(cells)


@pytest.mark.parametrize("decimal", ".,")
def test_any_float_survives(decimal):
    rng = random.Random(1)
    values = [rng.gauss(0, 1) * 10 ** rng.uniform(-300, 300) for _ in range(3_000)]
    for padding in ("", " "):
        cells = pl.Series([repr(value).replace(".", decimal) + padding for value in values])
        assert numbers.parse_numbers(cells, decimal).to_list() == values


def test_random_text_is_a_number_only_if_the_grammar_says_so():
    rng = random.Random(2)
    texts = [
        "".join(rng.choices("0011239..,,-+e ()%$a²", k=rng.randint(1, 7))) for _ in range(20_000)
    ]
    cells = pl.Series(texts)
    point, comma = (numbers.parse_numbers(cells, mark) for mark in ".,")
    accepted = numbers.is_number(numbers.plain(cells))
    for text, a, b, is_number in zip(texts, point, comma, accepted, strict=True):
        try:
            expected = float(text)
        except ValueError:
            assert is_number or (a is None and b is None), text
        else:
            assert is_number, text
            assert a == (expected if math.isfinite(expected) else None), text


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("7.1%", 0.071),
        ("12,34,567.5", 1234567.5),
        ("１２．５", 12.5),
        *((text, None) for text in ["1,23", "0,123", "1,234,5", "1 2", "10²", "--1", "(1", "A1"]),
    ],
)
def test_particular_numbers(text, value):
    assert numbers.parse_numbers(pl.Series([text]), ".")[0] == value


@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%y-%m-%d", "%d%b%Y"),
        *("%d %B %Y", "%b %d, %Y", "%Y-%m-%dT%H:%M:%S", "%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p"),
        *("%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%dT%H:%M:%S%z"),
    ],
)
def test_dates_agree_with_strptime(pattern):
    rng = random.Random(3)
    texts = []
    for _ in range(300):
        zone = dt.timezone(dt.timedelta(minutes=30 * rng.randint(-20, 20)))
        moment = dt.datetime(1970, 1, 1, tzinfo=zone) + dt.timedelta(rng.uniform(0, 29_000))
        texts.append(moment.strftime(pattern))
    data = pl.DataFrame({"when": texts, "y": 1}).write_csv().encode()
    values = read_training(io.BytesIO(data), "y").X["when"].cast(pl.Datetime("us"))
    moments = [dt.datetime.strptime(text, pattern) for text in texts]
    in_utc = [m.replace(tzinfo=None) - (m.utcoffset() or dt.timedelta()) for m in moments]
    assert values.to_list() == in_utc


def test_impossible_dates_are_refused():
    rng = random.Random(4)
    fields = [[rng.randint(0, top) for top in (2100, 14, 33, 25, 62)] for _ in range(3_000)]
    cells = [f"{d}/{m}/{y:04} {h}:{minute:02}" for y, m, d, h, minute in fields]
    for parts, cell in zip(fields, cells, strict=True):
        value = dates.moment(cell, "numeric", "dmy")
        try:
            expected = dt.datetime(*parts)
        except ValueError:
            expected = None
        assert value == expected


@pytest.mark.slow
def test_random_lines_split_as_the_csv_module_splits_them_or_are_refused():
    rng = random.Random(5)
    rules = Rules((ColumnRule("x", "number"),), ColumnRule("y", "number"))
    read = 0
    for _ in range(400):
        tails = ("".join(rng.choices('aa"", \n', k=rng.randint(0, 5))) for _ in range(2))
        text = "x,a,b\n" + "".join(f"1,{tail},z\n" for tail in tails)
        try:
            (piece,) = read_pieces(io.BytesIO(text.encode()), rules)
        except InputError:
            continue
        records = list(csv.reader(io.StringIO(text), skipinitialspace=True, strict=True))[1:]
        expected = [[c.strip() for c in [*r, "", ""][:3]] for r in records if "".join(r).strip()]
        assert [[(c or "").strip() for c in row] for row in piece.cells.rows()] == expected, text
        read += 1
    assert read > 100
