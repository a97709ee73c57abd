"""A fitted model's check on a table: its loss, actual against expected, coverage and drift.

`forecast` asks a model about each row, and a `Check` sums and tests that. `profile_of` gives what a
model file keeps of its training rows for it.
"""

from tailsvm._evaluation.check import Check
from tailsvm._evaluation.forecasts import Forecast, forecast
from tailsvm._evaluation.layers import layer_checks
from tailsvm._evaluation.profiles import profile_of
from tailsvm._evaluation.results import Evaluation, Group

__all__ = ["Check", "Evaluation", "Forecast", "Group", "forecast", "layer_checks", "profile_of"]
