"""What to install, where plain pip has left out a package that some feature needs."""

from importlib.util import find_spec


class MissingPackageError(ImportError):
    """The message says what to install; the command exits with 1."""


def require_solvers() -> None:
    _require(
        "solving for boundaries",
        ("dolfinx", "petsc4py", "mpi4py", "mmgpy", "psutil"),
        "Use scripts/run from the source, or run `conda install -c conda-forge fenics-dolfinx=0.11 mpich petsc4py "
        "psutil` and then `pip install mmgpy`.",
    )


def require_mesh_readers() -> None:
    _require("reading a mesh", ("meshio", "pyvista"), "Run `pip install meshio h5py 'pyvista>=0.49' 'vtk>=9.6'`.")


def _require(job: str, packages: tuple[str, ...], remedy: str) -> None:
    if missing := [name for name in packages if find_spec(name) is None]:
        raise MissingPackageError(f"{job} needs {', '.join(missing)}, which this Python lacks. {remedy}")
