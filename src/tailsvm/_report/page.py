"""The report: which sections a model gets, in the order in which its reader asks."""

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description
from tailsvm._preparation.encoder import ColumnWarning
from tailsvm._report import words
from tailsvm._report.blocks import Caution, Section, Topic, html
from tailsvm._report.case import Case
from tailsvm._report.sections import (
    accuracy,
    calibration,
    claims,
    contamination,
    curves,
    data,
    method,
    prices,
    rating_table,
    relativities,
    rows,
    tail,
)
from tailsvm._report.study import Study

# A number, unless it is part of a name like 'x2'.
_FIGURE = re.compile(r"(?<![\w'“])-?[0-9]+(?:[.,][0-9]+)*(?:e[-+]?[0-9]+)?")

Build = Callable[[Study], Section]
Part = tuple[Topic, Build]
_INFLUENCE = Topic("influence", "Single rows", "Which rows matter most")
_TAIL = Topic("tail", "Tail", "How heavy the tail is"), tail.section
_TARIFF = (
    (Topic("relativities", "Relativities", "Relativities"), relativities.section),
    (Topic("trends", "Trend", "The trend over time"), relativities.trends),
    (Topic("held_out", "Accuracy", "Lift, and actual against expected"), calibration.of_mean),
    (_INFLUENCE, claims.influential),
    (Topic("cap", "Large claims", "Large claims"), claims.large_claims),
)
_DISTRIBUTION = (
    (Topic("figures", "Figures", "Mean, value at risk and layers"), prices.section),
    (Topic("kinds", "Kinds", "Fixed amounts and kinds of claim"), prices.kinds),
    (
        Topic("burning_cost", "Burning cost", "Each layer beside its burning cost"),
        prices.burning_costs,
    ),
    (Topic("held_out", "Calibration", "Calibration on new rows"), calibration.of_distribution),
    (Topic("suspects", "Suspects", "Claims that are too large to fit"), prices.suspects),
    _TAIL,
    (Topic("curves", "Features", "How the features change it"), curves.section),
)
_RATING_TABLE = (
    (Topic("relativities", "Relativities", "Relativities"), rating_table.factors),
    (Topic("totals", "Accuracy", "Lift, and actual against expected"), rating_table.totals),
)
_CURVES = (
    (Topic("curves", "Curves", "What the model says"), curves.section),
    (Topic("held_out", "Accuracy", "How well it predicts new rows"), accuracy.section),
)
_ROBUSTNESS = (
    (_INFLUENCE, rows.section),
    (Topic("contamination", "Wrong data", "If 1% of the data were wrong"), contamination.section),
)
_ENDING = (
    (Topic("data", "Data", "The data as read"), data.section),
    (Topic("settings", "Settings", "How to get this model again"), method.settings_section),
    (Topic("guarantees", "Proof", "What is proven"), method.guarantees_section),
)


def _opening(about: Description) -> tuple[Part, ...]:
    if about.relativities:
        return _TARIFF
    if about.explain:
        return _RATING_TABLE
    if about.distribution:
        return _DISTRIBUTION
    if about.shortfall:
        return _TAIL, *_CURVES, *_ROBUSTNESS
    return *_CURVES, *[_TAIL] * (about.classes is None), *_ROBUSTNESS


@dataclass(frozen=True)
class Report:
    """A case, and what was found of it."""

    case: Case
    sections: dict[Topic, Section]

    @classmethod
    def of(cls, case: Case, show: Callable[[str], None] = lambda step: None) -> "Report":
        """`show` is told of each section before the work on it starts."""
        study, sections, parts = Study(case), {}, (*_opening(case.about), *_ENDING)
        for step, (topic, build) in enumerate(parts, 1):
            show(f"Report, part {step} of {len(parts)}: {topic.title.lower()}")
            sections[topic] = built(build, study)
        return cls(case, sections)

    @property
    def findings(self) -> dict[Topic, Section]:
        """The sections that have a sentence for the summary."""
        return {topic: section for topic, section in self.sections.items() if section.finding}

    def facts(self) -> dict[str, Any]:
        """The sentences and the figures, for a script."""
        summary = {topic.key: section.finding for topic, section in self.findings.items()}
        figures = {topic.key: each.facts for topic, each in self.sections.items() if each.facts}
        return {"summary": summary, **figures}

    def html(self, source: str) -> str:
        """`source` is the table's name."""
        footer = "This page shows some training rows, so share it as you would the data."
        return html(
            words.title(self.case), words.subtitle(self.case, source), self.sections, footer
        )


def built(build: Build, study: Study) -> Section:
    """The reader gets the library's warnings and refusals, beside the figures that they concern."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        # All rows are the model's own. A category is only new to a refit on some of them.
        warnings.simplefilter("ignore", ColumnWarning)
        try:
            section = build(study)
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
