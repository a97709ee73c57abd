"""The examples of the README and of each page run, top to bottom, in an empty folder."""

import examples
import pytest

PAGES = [
    page
    for page in [examples.ROOT / "README.md", *sorted(examples.ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text("utf-8")
]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples.run(page)


def test_a_page_gets_what_its_examples_print(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 6\n```\n```python\nprint(7 * x)\n```\n\n```text\n41\n```\n")
    assert examples.run(page) == page.read_text().replace("41", "42")


@pytest.mark.parametrize(
    ("example", "fault"),
    [
        ("```python\nimport warnings; warnings.warn('odd')\n```\n", "odd"),
        ("```python\npass\n```\n\n```text\nTailWarning: gone\n```\n", "TailWarning"),
        ("```sh\ntailsvm fit absent.csv \\\n  --target loss\n```\n", "absent.csv"),
    ],
)
def test_a_faulty_example_fails(example, fault, tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text(example)
    monkeypatch.setattr(examples, "WORKED", [page])
    with pytest.raises(RuntimeError, match=fault):
        examples.run(page)
