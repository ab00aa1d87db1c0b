"""Numbers and missing values as people type them. Python's `float` rounds each decimal correctly."""

import math
import re
from collections.abc import Iterable

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "<null>", "?"}
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}  # a spreadsheet's errors
# These also stand for a missing number, but may name a class.
MISSING_NUMBER = MISSING | {"none", "-", "--", "–", "—", "."}

_GROUPING = " '’\u00a0\u202f"
_SHAPES = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{other}{_GROUPING}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_QUANTITY = re.compile(r"[+−-]?([$€£] ?[\d.,]+|[\d.,]+(\s?[%°$€£]\w?|\s[^\W\d]\S{0,7}|[kmcµ]?[mgls]))")
_PLAIN = {mark: str.maketrans(mark, ".", other + _GROUPING) for mark, other in (".,", ",.")}


def number(cell: str, mark: str) -> float | None:
    """The cell's value with that decimal mark; NaN if it is missing, and None if it is not a number."""
    text = cell.strip().replace("−", "-")
    if _SHAPES[mark].fullmatch(text):
        return float(text.translate(_PLAIN[mark]))
    if text.lower() in MISSING_NUMBER:
        return math.nan
    return math.inf if text.lower().lstrip("+-") in ("inf", "infinity") else None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING_NUMBER


def is_number(cell: str) -> bool:
    return not is_missing(cell) and (number(cell, ".") is not None or number(cell, ",") is not None)


def is_quantity(cell: str) -> bool:
    """A number, perhaps with a unit."""
    return is_number(cell) or _QUANTITY.fullmatch(cell.strip()) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that fits more of the cells, or None if they do not tell, as with 12 or 1,234."""
    lead = sum((number(cell, ".") is None) - (number(cell, ",") is None) for cell in set(cells))
    return None if lead == 0 else "," if lead > 0 else "."
