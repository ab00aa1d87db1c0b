"""The linear systems of the bulk solver, through PETSc under the options prefix `bulk_`."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from petsc4py import PETSc

from flows.arrays import Floats
from flows.errors import SolverError
from flows.fem.huber.mesh import BulkMesh

PREFIX = "bulk_"
# By dimension, the most nodes on which a factorisation, and failing that plain smoothing, beats multigrid.
MOST_DIRECT = {2: 100_000, 3: 2_000}
MOST_SMOOTHED = {2: 0, 3: 100_000}
# GMRES on the preconditioned residual weighs all nodes alike, while CG would neglect those of small ρ.
ITERATIVE = {"ksp_type": "gmres", "ksp_rtol": 1e-3, "ksp_max_it": 500}
SMOOTHING = ITERATIVE | {"pc_type": "sor", "ksp_max_it": 90}
MULTIGRID = ITERATIVE | {
    "pc_type": "hypre",
    "pc_hypre_boomeramg_coarsen_type": "HMIS",
    "pc_hypre_boomeramg_interp_type": "ext+i",
    "pc_hypre_boomeramg_P_max": 4,
    "pc_hypre_boomeramg_agg_nl": 1,
    "pc_hypre_boomeramg_no_CF": True,
}


class LinearSolver:
    """Solves symmetric systems with the sparsity of a mesh's edges. Collective; use it in a `with` block."""

    def __init__(self, mesh: BulkMesh) -> None:
        self.mesh = mesh
        self.iterations = 0
        sizes = (mesh.nodes.owned, mesh.nodes.count)
        self.matrix = PETSc.Mat().create(mesh.comm)
        self.matrix.setSizes((sizes, sizes))
        self.matrix.setType("aij")
        numbers = mesh.nodes.numbers.astype(PETSc.IntType)
        first, second = numbers[mesh.edges.T]
        self.matrix.setPreallocationCOO(
            np.concatenate([numbers, first, second]), np.concatenate([numbers, second, first])
        )
        self.matrix.setOption(PETSc.Mat.Option.SPD, True)
        self.solution, self.right = self.matrix.createVecs()

        self.options = PETSc.Options(PREFIX)
        self.added: list[str] = []
        self.ksp = PETSc.KSP()
        if "pc_type" in self.options:
            self._configure(ITERATIVE)
        elif sizes[1] <= MOST_DIRECT[mesh.dimension]:
            package = "cholmod" if mesh.comm.size == 1 else "mumps"
            self._configure({"ksp_type": "preonly", "pc_type": "cholesky", "pc_factor_mat_solver_type": package})
        else:
            self._configure(SMOOTHING if sizes[1] <= MOST_SMOOTHED[mesh.dimension] else MULTIGRID)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release()
        for item in (self.matrix, self.solution, self.right):
            item.destroy()
        PETSc.garbage_cleanup(self.mesh.comm)  # parallel objects that Python has dropped, such as those of old meshes

    def _configure(self, defaults: Mapping[str, object]) -> None:
        """The user's options win. Ours stay in the database while we solve, since PETSc reads some of them late."""
        self._release()
        self.defaults = defaults
        self.added = [name for name in defaults if name not in self.options]
        for name in self.added:
            self.options[name] = defaults[name]
        self.ksp.create(self.mesh.comm)
        self.ksp.setOptionsPrefix(PREFIX)
        self.ksp.setOperators(self.matrix)
        self.ksp.setFromOptions()

    def _release(self) -> None:
        for name in self.added:
            del self.options[name]
        self.ksp.destroy()

    def solve(self, diagonal: Floats, couplings: Floats, right: Floats) -> Floats:
        """The matrix is the sum over ranks of `diagonal` on the nodes and `couplings` on the edges."""
        owned = self.mesh.nodes.owned
        self.matrix.setValuesCOO(np.concatenate([diagonal, couplings, couplings]))
        self.right.array[:] = right[:owned]
        failure = self._attempt()
        if failure and self.defaults is SMOOTHING:
            self._configure(MULTIGRID)
            failure = self._attempt()
        if failure or not np.isfinite(self.solution.norm()):
            raise SolverError(f"A linear solve for (R′) failed ({failure or 'its solution is not finite'}).")
        self.iterations += self.ksp.getIterationNumber()
        result = np.zeros(len(right))
        result[:owned] = self.solution.array_r
        return self.mesh.nodes.combine(result)

    def _attempt(self) -> str:
        """Solve, and tell all ranks why any of them failed. CHOLMOD raises an error where MUMPS gives a reason."""
        try:
            self.ksp.solve(self.right, self.solution)
            failure = f"PETSc's reason: {reason}" if (reason := self.ksp.getConvergedReason()) < 0 else ""
        except PETSc.Error as error:
            failure = f"PETSc's error: {error.ierr}"
        return max(self.mesh.comm.allgather(failure))
