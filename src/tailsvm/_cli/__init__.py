"""The `tailsvm` command. Results go to standard output, and messages to standard error."""

from collections.abc import Sequence

from tailsvm._cli.commands import app
from tailsvm._cli.terminal import plain_messages


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit: 0 if it worked, 1 if it failed, 2 if it was misspelt."""
    with plain_messages():
        app(arguments, prog_name="tailsvm")
