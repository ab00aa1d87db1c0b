"""Numba kernels whose cached code follows every source that they can use.

Numba stamps a cached kernel with its own file alone, though it copies in the kernels and constants of other files.
"""

import hashlib
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

PACKAGE = Path(__file__).parent
# Parsing every module would slow each start. Ruff keeps the package's imports in this one form.
IMPORT = re.compile(rb"^from (flows[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def compiled(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with these options, and a cache on disk."""

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = numba.njit(**options)(function)
        kernel._cache = FunctionCache(function)
        kernel._cache._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))
        return kernel

    return decorate


@cache
def _stamp(source: Path) -> str:
    """A hash of a file, and of the package's files that it imports, directly or not."""
    content = source.read_bytes()
    imports = IMPORT.findall(content)
    modules = [module for module, _ in imports]
    modules += [module + b"." + name for module, names in imports for name in re.findall(rb"\w+", names)]
    places = (PACKAGE.parent.joinpath(*module.decode().split(".")) for module in modules)
    files = {file for place in places for file in (place.with_suffix(".py"), place / "__init__.py") if file.is_file()}
    return hashlib.sha256(content + "".join(map(_stamp, sorted(files - {source}))).encode()).hexdigest()
