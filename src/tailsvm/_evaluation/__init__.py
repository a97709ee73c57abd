"""A fitted model's check on a table: its loss, actual against expected, coverage and drift.

`forecast` asks a model about each row, and `assess` sums and tests that. `profile_of` gives what a
model file keeps of its training rows for it.
"""

from tailsvm._evaluation.assessment import assess
from tailsvm._evaluation.forecasts import Forecast, forecast
from tailsvm._evaluation.profiles import profile_of
from tailsvm._evaluation.results import Evaluation, Group

__all__ = ["Evaluation", "Forecast", "Group", "assess", "forecast", "profile_of"]
