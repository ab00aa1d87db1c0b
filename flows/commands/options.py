"""Options that hold a list."""

import csv

from flows.errors import InputError


def listed_names(text: str | None) -> list[str] | None:
    """A list separated by commas; a name that holds a comma goes in double quotes."""
    return None if text is None else [word.strip() for word in next(csv.reader([text], skipinitialspace=True))]


def listed_budgets(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(word) for word in text.split(",")]
    except ValueError:
        raise InputError(f"--epsilon: {text!r} is not a list of numbers, such as 0.1,0.2.") from None
