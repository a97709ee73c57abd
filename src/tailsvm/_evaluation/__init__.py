"""A fitted model's check on a table: its loss, actual against expected, coverage and drift.

`forecast` asks a model about each row, `assess` sums and tests that, and `findings` and `tables`
put the result into words. `profile_of` gives what a model file keeps of its training rows for it.
"""

from tailsvm._evaluation.assessment import assess
from tailsvm._evaluation.forecasts import Forecast, forecast
from tailsvm._evaluation.profiles import profile_of
from tailsvm._evaluation.results import Coverage, Drift, Evaluation, Group, Sizes
from tailsvm._evaluation.wording import TextTable, findings, tables

__all__ = [
    "Coverage",
    "Drift",
    "Evaluation",
    "Forecast",
    "Group",
    "Sizes",
    "TextTable",
    "assess",
    "findings",
    "forecast",
    "profile_of",
    "tables",
]
