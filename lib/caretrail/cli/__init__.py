"""The command line."""

import logging
import sys
from collections.abc import Sequence
from traceback import TracebackException

import click

from caretrail.cli.commands import root_command
from caretrail.cli.signals import install_signal_handlers
from caretrail.errors import CaretrailError
from caretrail.gc_threshold import raise_gc_threshold


@raise_gc_threshold()
def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command, and exit with 0 on success, 2 for invalid input or settings, and 1 otherwise."""
    arguments = sys.argv[1:] if arguments is None else arguments
    install_signal_handlers()
    if "--verbose" not in arguments:
        logging.disable()  # py4j and pyspark log a traceback for each error that they also raise
    try:
        root_command.main(list(arguments), prog_name="caretrail")
    except CaretrailError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
    except Exception as error:
        if "--verbose" in arguments:
            raise
        # str(error) would raise for a py4j error once the JVM has exited.
        message = str(TracebackException.from_exception(error))
        lines = [line for line in message.splitlines() if line[:1].strip()]
        cause = "\n".join(dict.fromkeys(lines[:2] + lines[-1:]))[:1000]
        click.echo(f"Error: {type(error).__name__}: {cause}\nRun again with --verbose for details.", err=True)
        sys.exit(1)
