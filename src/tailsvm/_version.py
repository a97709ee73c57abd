"""Apart from the public names, so that the lowest layers may import it."""

__version__ = "0.2.0"
