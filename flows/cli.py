"""The `flows` command."""

import sys

import typer

from flows.errors import InputError, SolverError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def flows() -> None:
    """The geometry of adversarial classification."""


def main() -> None:
    try:
        app()
    except (InputError, SolverError) as error:
        print(f"flows: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
