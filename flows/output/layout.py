"""The names of the files in an output folder, and how the program knows its own."""

import json
import os
import re
from pathlib import Path
from typing import Any

from flows.errors import context
from flows.migration import current_record
from flows.output.atomic import PARTIAL_SUFFIX

PROGRAM = "adversarial-flows"

RECORD, LOCK = "run.json", ".flows-lock"
SUMMARY, DISTANCES, EVENTS = "summary.csv", "distances.csv", "events.csv"
VELOCITIES, ORDERS = "velocities.csv", "orders.csv"
PICTURE, REPORT, ANIMATION = "boundaries.png", "report.html", "boundaries.gif"
RESULT, BACKDROP = "checkpoints/result.json", "checkpoints/backdrop.npz"
BULK_SERIES = "bulk.pvd"

# The rows at ε = 0, and all rows.
ORIGINS = ("bayes", "start")
METHODS = (*ORIGINS, "flow", "curvature", "perimeter", "adversarial")

_METHOD, _EPSILON = f"(?:{'|'.join(METHODS)})", r"(?P<epsilon>\d+(?:\.\d+)?(?:e[-+]\d+)?)"
FRAME = rf"frames/(?P<method>{_METHOD})_{_EPSILON}\.vtu"
CHECKPOINT = rf"checkpoints/(?P<method>{_METHOD})_{_EPSILON}\.npz"
BULK = rf"bulk/w_{_EPSILON}\.pvtu"
BULK_PIECE = rf"bulk/w_{_EPSILON}_\d+of\d+\.vtu"
PARTIALS = tuple(
    rf"{part}\.[0-9a-f]+{re.escape(PARTIAL_SUFFIX)}" for part in ("", "frames/", "checkpoints/", "bulk/", "figures/")
)
# Everything but the record. A file comes before those it refers to, so a removal in this order may stop anywhere.
PRODUCTS = (
    *map(re.escape, [RESULT, SUMMARY, DISTANCES, VELOCITIES, ORDERS, EVENTS]),
    *map(re.escape, [PICTURE, REPORT, ANIMATION, BACKDROP, BULK_SERIES]),
    r"figures/(boundaries|risks|distances)\.(pdf|png)",
    rf"{_METHOD}\.pvd",
    CHECKPOINT,
    FRAME,
    BULK,
    BULK_PIECE,
)


def frame(method: str, epsilon: float) -> str:
    return f"frames/{method}_{abs(float(epsilon))!r}.vtu"


def checkpoint(method: str, epsilon: float) -> str:
    return f"checkpoints/{method}_{abs(float(epsilon))!r}.npz"


def bulk(epsilon: float) -> str:
    return f"bulk/w_{abs(float(epsilon))!r}.pvtu"


def bulk_piece(epsilon: float, rank: int, ranks: int) -> str:
    """The name holds the number of ranks, so that a resumed run cannot mix its pieces with earlier ones."""
    return f"{bulk(epsilon).removesuffix('.pvtu')}_{rank}of{ranks}.vtu"


def find(folder: Path, *patterns: str) -> list[re.Match[str]]:
    """The files that match, pattern by pattern. The `string` of a match is the path within the folder."""
    matches = []
    for pattern in patterns:
        part, expression = pattern[: pattern.rfind("/") + 1], re.compile(pattern)
        names = sorted(file.name for file in os.scandir(folder / part)) if (folder / part).is_dir() else []
        matches += [match for name in names if (match := expression.fullmatch(part + name))]
    return matches


def read_record(folder: Path) -> dict[str, Any] | None:
    """The folder's run.json, or None unless this program wrote one."""
    try:
        record = json.loads((folder / RECORD).read_bytes())
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and record.get("program") == PROGRAM else None


def read_current_record(folder: Path) -> dict[str, Any] | None:
    """The same in today's format; a later format is refused."""
    with context(str(folder / RECORD)):
        return (record := read_record(folder)) and current_record(record)
