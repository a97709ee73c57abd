"""The report: its sections, put into one page that needs no other file."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tailsvm import __version__
from tailsvm._errors import InputError
from tailsvm._io.text import visible
from tailsvm._report import words
from tailsvm._report.blocks import Caution, Section
from tailsvm._report.case import Case
from tailsvm._report.sections import accuracy, contamination, curves, data, method, rows, tail
from tailsvm._report.study import Study

# A number, unless it is part of a name like 'x2'.
_FIGURE = re.compile(r"(?<![\w'“])-?[0-9]+(?:[.,][0-9]+)*(?:e[-+]?[0-9]+)?")


@dataclass(frozen=True)
class Topic:
    """`key` names it in links and in JSON, and `word` in the summary."""

    key: str
    word: str
    title: str
    build: Callable[[Study], Section]


TOPICS = (
    Topic("curves", "Curves", "What the model says", curves.section),
    Topic("held_out", "Accuracy", "How well it predicts new rows", accuracy.section),
    Topic("tail", "Tail", "How heavy the tail is", tail.section),
    Topic("influence", "Single rows", "Which rows matter most", rows.section),
    Topic("contamination", "Wrong data", "If 1% of the data were wrong", contamination.section),
    Topic("data", "Data", "The data as read", data.section),
    Topic("guarantees", "Proof", "What is proven", method.guarantees_section),
    Topic("settings", "Settings", "How to get this model again", method.settings_section),
)


@dataclass(frozen=True)
class Report:
    case: Case
    sections: dict[Topic, Section]

    @classmethod
    def of(cls, case: Case, show: Callable[[str], None] = lambda step: None) -> "Report":
        """`show` is told of each section before the work on it starts."""
        study, sections = Study(case), {}
        topics = [t for t in TOPICS if t.key != "tail" or case.task != "classification"]
        for step, topic in enumerate(topics, 1):
            show(f"Report, part {step} of {len(topics)}: {topic.title.lower()}")
            sections[topic] = _built(topic, study)
        return cls(case, sections)

    @property
    def findings(self) -> dict[Topic, Section]:
        return {topic: section for topic, section in self.sections.items() if section.finding}

    def facts(self) -> dict[str, Any]:
        summary = {topic.key: section.finding for topic, section in self.findings.items()}
        figures = {topic.key: each.facts for topic, each in self.sections.items() if each.facts}
        return {"summary": summary, **figures}

    def html(self, source: str) -> str:
        """`source` is the table's name."""
        templates = Environment(
            loader=PackageLoader("tailsvm._report"),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        templates.filters["kind"] = lambda block: type(block).__name__
        page = templates.get_template("report.html").render(
            title=words.title(self.case),
            subtitle=words.subtitle(self.case, source),
            findings=self.findings,
            sections=self.sections,
            version=__version__,
        )
        return visible(page)


def _built(topic: Topic, study: Study) -> Section:
    """The reader gets the library's warnings and refusals, beside the figures that they concern."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            section = topic.build(study)
        except InputError as error:
            reason = f"This could not be measured. {error}"
            section = Section([Caution(reason)], reason, is_worrying=True)
    # Folds and curves repeat a warning with other figures; the first two show what kind it is.
    kinds: dict[str, list[str]] = {}
    texts = (str(each.message) for each in caught if issubclass(each.category, UserWarning))
    for text in dict.fromkeys(texts):
        kinds.setdefault(_FIGURE.sub("", text), []).append(text)
    cautions = [Caution(text) for alike in kinds.values() for text in alike[:2]]
    return replace(section, blocks=[*section.blocks, *cautions])
