"""The error and the warning that speak of the caller's data."""


class InputError(ValueError):
    """Data, a setting or a file cannot be used. The message names the cause and the remedy.

    Any other exception from tailsvm is a fault of its own, or of the system.
    """


class DataWarning(UserWarning):
    """A result was computed, but rests on few rows or on values unlike those of training."""
