"""A year's total of claims, gross and under treaties, with the errors of the fits in it."""
