"""The time left, by a clock that the test moves."""

import sys

from tailsvm._runtime import progress


def shown(steps, monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    with progress.progress("Fitting", True) as update:
        for now[0], share in steps:
            update(share, "busy")
    return capsys.readouterr().err


def test_lines_say_how_long_the_rest_would_take(monkeypatch, capsys):
    steps = [(0.1, 0.1), (10, 0.25), (11, 0.3), (600, 0.5), (7200, 0.5), (7201, 1)]
    assert shown(steps, monkeypatch, capsys).splitlines() == [
        "Fitting:  10%  busy",
        "Fitting:  25%  busy, about 30 s left",
        "Fitting:  50%  busy, about 10 min left",
        "Fitting:  50%  busy, about 2 h left",
        "Fitting: 100%  busy",
    ]


def test_the_bar_says_it_too(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "busy, about 30 s left" in shown([(10, 0.25)], monkeypatch, capsys)
