"""The `flows` command."""

import atexit
import gc
import io
import sys

import typer

from flows.commands.audit import audit
from flows.commands.bound import bound
from flows.commands.example import example
from flows.commands.failure import fail
from flows.commands.report import report
from flows.commands.run import run
from flows.errors import InputError, SolverError
from flows.requirements import MissingPackageError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def flows() -> None:
    """The geometry of adversarial classification."""


app.command()(run)
app.command()(bound)
app.command()(audit)
app.command()(report)
app.command()(example)


def main() -> None:
    # Nearly all objects come from imports and live to the end. Full collections, and those at exit, would search them
    # in vain; young cycles, which may hold large arrays, are still freed soon.
    gc.set_threshold(2000, 10, 1000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a locale with no ε must not end a finished run
    try:
        sys.exit(app(standalone_mode=False))
    except typer.TyperException as error:
        fail(f"flows: {error.format_message()}" if sys.argv[1:] else error.format_message(), error.exit_code)
    except InputError as error:
        fail(f"flows: {error}", 2)
    except (SolverError, MissingPackageError, OSError) as error:
        fail(f"flows: {error}", 1)
