"""Compile UFL forms apart from any mesh, through a cache that several processes can share."""

import fcntl

import ufl
from dolfinx import fem, jit
from dolfinx.fem.forms import CompiledForm
from mpi4py import MPI


def compile_form(form: ufl.Form) -> CompiledForm:
    """Compile `form`, or load it from the cache. Not collective.

    Call it once for each process, under `functools.cache`, and bind the result to each mesh with
    `dolfinx.fem.create_form`.
    """
    folder = jit.get_options()["cache_dir"] / "flows"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # FFCx waits for a source file that lacks its mark of completion. Under the lock, its writer must be dead.
        for source in folder.glob("*.c"):
            if not source.with_suffix(".c.cached").exists():
                for leftover in folder.glob(f"{source.stem}.*"):
                    leftover.unlink(missing_ok=True)
        return fem.compile_form(MPI.COMM_SELF, form, jit_options={"cache_dir": folder})
