"""The Python examples of the README and of each page run, top to bottom, in an empty folder."""

import re
import sys
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    module, text = ModuleType("example"), page.read_text("utf-8")
    monkeypatch.setitem(sys.modules, module.__name__, module)  # Dataclasses and pickle look here.
    for example in EXAMPLE.finditer(text):
        lines_above = "\n" * text.count("\n", 0, example.start(1))  # For a traceback's numbers.
        exec(compile(lines_above + example[1], page, "exec"), vars(module))
    plt.close("all")
