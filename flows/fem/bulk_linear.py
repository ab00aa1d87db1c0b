"""The linear systems of the bulk solver, through PETSc under the options prefix `bulk_`."""

from typing import Self

import numpy as np
from petsc4py import PETSc

from flows.arrays import Floats
from flows.errors import SolverError
from flows.fem.bulk_mesh import BulkMesh

PREFIX = "bulk_"
# Up to this many nodes, by dimension, a factorisation beats multigrid.
MOST_DIRECT = {2: 60_000, 3: 3_000}


class LinearSolver:
    """Solves symmetric systems with the sparsity of a mesh's edges. Collective; use it in a `with` block."""

    def __init__(self, mesh: BulkMesh) -> None:
        self.mesh = mesh
        self.iterations = 0
        sizes = (mesh.nodes.size_local, mesh.nodes.size_global)
        self.matrix = PETSc.Mat().create(mesh.comm)
        self.matrix.setSizes((sizes, sizes))
        self.matrix.setType("aij")
        numbers = mesh.numbers.astype(PETSc.IntType)
        first, second = numbers[mesh.edges.T]
        self.matrix.setPreallocationCOO(
            np.concatenate([numbers, first, second]), np.concatenate([numbers, second, first])
        )
        self.matrix.setOption(PETSc.Mat.Option.SPD, True)
        self.solution, self.right = self.matrix.createVecs()

        # GMRES on the preconditioned residual weighs all nodes alike, while CG would neglect those of small ρ.
        defaults: dict[str, object] = {"ksp_type": "gmres", "ksp_rtol": 1e-3, "ksp_max_it": 500}
        if mesh.nodes.size_global <= MOST_DIRECT[mesh.dimension]:
            package = "cholmod" if mesh.comm.size == 1 else "mumps"
            defaults |= {"ksp_type": "preonly", "pc_type": "cholesky", "pc_factor_mat_solver_type": package}
        else:
            defaults |= {
                "pc_type": "hypre",
                "pc_hypre_boomeramg_coarsen_type": "HMIS",
                "pc_hypre_boomeramg_interp_type": "ext+i",
                "pc_hypre_boomeramg_P_max": 4,
                "pc_hypre_boomeramg_no_CF": True,
            }
        self.options = PETSc.Options(PREFIX)
        if "pc_type" in self.options:
            defaults["ksp_type"] = "gmres"
            defaults.pop("pc_factor_mat_solver_type", None)
        self.added = [name for name in defaults if name not in self.options]
        for name in self.added:
            self.options[name] = defaults[name]
        self.ksp = PETSc.KSP().create(mesh.comm)
        self.ksp.setOptionsPrefix(PREFIX)
        self.ksp.setOperators(self.matrix)
        self.ksp.setFromOptions()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for name in self.added:
            del self.options[name]
        for item in (self.ksp, self.matrix, self.solution, self.right):
            item.destroy()

    def solve(self, diagonal: Floats, couplings: Floats, right: Floats) -> Floats:
        """The matrix is the sum over ranks of `diagonal` on the nodes and `couplings` on the edges."""
        owned = self.mesh.nodes.size_local
        self.matrix.setValuesCOO(np.concatenate([diagonal, couplings, couplings]))
        self.right.array[:] = right[:owned]
        self.ksp.solve(self.right, self.solution)
        if self.ksp.getConvergedReason() < 0 or not np.isfinite(self.solution.norm()):
            raise SolverError(f"A linear solve for (R′) failed (PETSc's reason: {self.ksp.getConvergedReason()}).")
        self.iterations += self.ksp.getIterationNumber()
        result = np.zeros(len(right))
        result[:owned] = self.solution.array_r
        return self.mesh.combine(result)
