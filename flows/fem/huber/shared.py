"""Arrays with a row for each mesh entity, of which some belong to other ranks."""

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc

from flows.arrays import Floats, Ints, Mask

SUM, MAXIMUM = PETSc.InsertMode.ADD_VALUES, PETSc.InsertMode.MAX_VALUES


class Shared:
    """A numbering across ranks. Local rows are the `owned` ones, then `ghosts`, which are given by global number."""

    def __init__(self, comm: MPI.Intracomm, owned: int, ghosts: Ints) -> None:
        """Collective."""
        self.comm, self.owned = comm, owned
        self.count = comm.allreduce(owned)
        first = comm.scan(owned) - owned
        self.numbers = np.concatenate([np.arange(first, first + owned), ghosts])
        self._vectors: dict[int, PETSc.Vec] = {}  # by the width of a row

    def combine(self, values: Floats, mode: int = SUM) -> Floats:
        """Collective. Join, in place, the contributions of all ranks to a contiguous array."""
        if self.comm.size == 1:
            return values
        width = int(np.prod(values.shape[1:]))
        if width not in self._vectors:
            ghosts, sizes = self.numbers[self.owned :].astype(PETSc.IntType), (width * self.owned, width * self.count)
            self._vectors[width] = PETSc.Vec().createGhost(ghosts, sizes, width, self.comm)
        vector = self._vectors[width]
        with vector.localForm() as local:
            local.array[:] = values.ravel()
            vector.ghostUpdate(mode, PETSc.ScatterMode.REVERSE)
            vector.ghostUpdate(PETSc.InsertMode.INSERT_VALUES, PETSc.ScatterMode.FORWARD)
            values[:] = local.array_r.reshape(values.shape)
        return values

    def subset(self, chosen: Mask) -> "Shared":
        """Collective. The numbering of the chosen rows, in their order. Ranks must agree on the choice."""
        owned = int(np.count_nonzero(chosen[: self.owned]))
        numbers = np.zeros(len(chosen))
        numbers[np.flatnonzero(chosen)[:owned]] = np.arange(-owned, 0) + self.comm.scan(owned)
        return Shared(self.comm, owned, self.combine(numbers)[chosen][owned:].astype(np.int64))
