"""Run the examples of a page, top to bottom, in the current folder.

The tests run every page's Python, and the `tailsvm` commands of the worked pages. Run as a script,
this file rewrites what the worked pages show:

    python docs/examples.py [PAGE ...]

A `text` block straight after an example gets what the example prints. A picture `images/NAME.png`
gets the NAME.png that the examples saved, or else the top of their NAME.html. The examples of other
tools run only then, so the script needs the `dev` and `bench` extras, Chromium, and R with evd.
"""

import io
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import warnings
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt

from tailsvm._cli import main

ROOT = Path(__file__).resolve().parents[1]
# These pages make every file that their commands read.
WORKED = [
    ROOT / "README.md",
    ROOT / "docs/motor-tariff.md",
    ROOT / "docs/reinsurance-layer.md",
    ROOT / "docs/coming-from.md",
]
EXAMPLE = re.compile(
    r"^```(?P<language>python|sh|r)\n(?P<code>.*?)^```\n(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
PEER = re.compile(r"^(from|import) (glum|lightgbm)", re.MULTILINE)
PICTURE = re.compile(r"!\[[^\]]*\]\(([^)]+\.png)\)")


def run(page, with_peers=False):
    """Return the page's text, with what its examples print now."""
    text, module = page.read_text("utf-8"), ModuleType("page_of_the_manual")

    def with_output(example):
        language, code, shown = example.groups()
        if not with_peers and (language == "r" or PEER.search(code)):
            return example[0]
        screen = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
        with redirect_stdout(screen), redirect_stderr(screen):
            if language == "python":
                lines_above = "\n" * text.count("\n", 0, example.start("code"))  # For tracebacks.
                run_python(compile(lines_above + code, page, "exec"), vars(module), shown or "")
            elif language == "r":
                print(subprocess.check_output(["Rscript", "-"], input=code, text=True), end="")
            elif page in WORKED:
                run_commands(code, screen)
        if shown is None:
            return example[0]
        printed = re.sub(r" +$", "", screen.buffer.getvalue().decode(), flags=re.MULTILINE)
        return f"```{language}\n{code}```\n\n```text\n{printed}```\n"

    plt.switch_backend("agg")
    sys.modules[module.__name__] = module  # Dataclasses and pickle look here.
    text = EXAMPLE.sub(with_output, text)
    plt.close("all")
    return text


def run_python(code, names, shown):
    """A warning is an error, unless the page shows one of its kind; then it must come."""
    caught = {}

    def show(message, category, *_):
        caught[category.__name__] = str(message)
        print(textwrap.fill(f"{category.__name__}: {message}", 88))

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = show
        exec(code, names)
    expected = set(re.findall(r"^(\w+Warning):", shown, re.MULTILINE))
    if set(caught) != expected:
        raise RuntimeError(f"The page shows {expected or 'no warning'}, but gives {caught}.")


def run_commands(code, screen):
    """Run the lines that start with `tailsvm`, in this process, which saves their start-up."""
    for line in code.replace("\\\n", " ").splitlines():
        if line.startswith("tailsvm "):
            try:
                main(shlex.split(line, comments=True)[1:])
            except SystemExit as stop:
                if stop.code:
                    raise RuntimeError(f"{line}\n{screen.buffer.getvalue().decode()}") from None


def photograph(report, picture):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1000, "height": 900})
        tab.goto(report.resolve().as_uri())
        summary_ends = tab.locator("section h2").first.bounding_box()["y"]
        tab.screenshot(path=picture, clip={"x": 0, "y": 0, "width": 1000, "height": summary_ends})


def refresh(page):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        text = run(page, with_peers=True)
        page.write_text(text, "utf-8")
        for picture in (page.parent / link for link in PICTURE.findall(text)):
            if saved := next(Path().rglob(picture.name), None):
                shutil.copy(saved, picture)
            elif report := next(Path().rglob(f"{picture.stem}.html"), None):
                photograph(report, picture)


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or WORKED:
        refresh(page)
