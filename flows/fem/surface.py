"""Quadratic parametric finite elements for a curve or surface of prescribed weighted mean curvature.

Strong form:  H + ∇log ρ·n = G.
Weak form:    ∫ ρ (div_Γ Z + (∇log ρ − G n)·Z) = 0  for Z = φD,

where the nodes move along the directions D, and φ is a scalar test function. A rim that slides meets its wall at
right angles. Densities enter as values at quadrature points, so each form compiles once for all inputs.
"""

from functools import cache
from typing import NamedTuple

import basix
import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, la
from dolfinx.fem import petsc
from dolfinx.fem.forms import CompiledForm
from mpi4py import MPI
from petsc4py import PETSc

from flows.arrays import Floats, Mask
from flows.errors import SolverError
from flows.fem.distribution import distributed_mesh
from flows.fem.forms import compile_form
from flows.geometry.boundary import Boundary

CELL_NAMES = {2: "interval", 3: "triangle"}
BASIX_ORDER = {2: [0, 1, 2], 3: [0, 1, 2, 4, 5, 3]}
QUADRATURE_DEGREE = 4
CELLS = (fem.IntegralType.cell, 0)  # the key of a form's one integral


@cache
def quadrature_points(dimension: int) -> Floats:
    return np.asarray(basix.make_quadrature(basix.CellType[CELL_NAMES[dimension]], QUADRATURE_DEGREE)[0], dtype=float)


class Forms(NamedTuple):
    geometry: basix.ufl._ElementBase
    scalar: basix.ufl._ElementBase
    coefficients: list[ufl.Coefficient]  # in the order of their making, in which DOLFINx packs them
    residual: CompiledForm
    jacobian: CompiledForm


@cache
def _forms(dimension: int) -> Forms:
    cell = CELL_NAMES[dimension]
    scalar, vector = (basix.ufl.element("Lagrange", cell, 2, shape=shape) for shape in (None, (dimension,)))
    surface = ufl.Mesh(vector)

    def at_points(*shape: int) -> ufl.Coefficient:
        element = basix.ufl.quadrature_element(cell, value_shape=shape, degree=QUADRATURE_DEGREE)
        return ufl.Coefficient(ufl.FunctionSpace(surface, element))

    direction = ufl.Coefficient(ufl.FunctionSpace(surface, vector))
    weight, force, reaction = at_points(), at_points(dimension), at_points()
    space = ufl.FunctionSpace(surface, scalar)
    phi, psi = ufl.TestFunction(space), ufl.TrialFunction(space)
    dx = ufl.dx(metadata={"quadrature_degree": QUADRATURE_DEGREE})
    residual = (weight * ufl.div(phi * direction) + phi * ufl.dot(force, direction)) * dx
    jacobian = (weight * ufl.dot(ufl.grad(psi), ufl.grad(phi)) + reaction * psi * phi) * dx
    coefficients = [direction, weight, force, reaction]
    return Forms(vector, scalar, coefficients, compile_form(residual), compile_form(jacobian))


class SurfaceSystem:
    """The forms on one connectivity, whose nodes may move. All calls are collective.

    The cells are shared out, and values at quadrature points are for `own_cells`. Nodal arrays are whole on every
    rank, in the Boundary's numbering.
    """

    def __init__(self, boundary: Boundary, comm: MPI.Intracomm) -> None:
        forms = _forms(boundary.dimension)
        self.comm = comm
        ordered = np.ascontiguousarray(boundary.cells[:, BASIX_ORDER[boundary.dimension]])
        self._mesh = distributed_mesh(comm, ordered, boundary.points, forms.geometry)
        self.own_cells = np.array(self._mesh.topology.original_cell_index)
        self._own_nodes = ordered[self.own_cells]
        self._geometry_order = np.asarray(self._mesh.geometry.input_global_indices)
        space = fem.functionspace(self._mesh, forms.scalar)
        self._load, self._answer = (la.vector(space.dofmap.index_map) for _ in range(2))
        node_of_dof = np.empty(len(self._load.array), dtype=np.int64)
        node_of_dof[space.dofmap.list] = self._own_nodes
        self._owned = node_of_dof[: space.dofmap.index_map.size_local]
        # The functions only lend the forms their layout: values go straight into the packed coefficients.
        functions = {
            element: fem.Function(fem.functionspace(self._mesh, element))
            for element in dict.fromkeys(coefficient.ufl_element() for coefficient in forms.coefficients)
        }
        bound = {coefficient: functions[coefficient.ufl_element()] for coefficient in forms.coefficients}
        self._residual = fem.create_form(forms.residual, [space], self._mesh, {}, bound, {})
        self._jacobian = fem.create_form(forms.jacobian, [space, space], self._mesh, {}, bound, {})
        d, count = boundary.dimension, len(quadrature_points(boundary.dimension))
        self._packed = np.zeros((len(self.own_cells), ordered.shape[1] * d + count + count * d))
        self._directions, self._weight, self._force = np.split(self._packed, [-count * (d + 1), -count * d], axis=1)
        PETSc.garbage_cleanup(comm)  # the matrices of earlier meshes
        self._matrix = petsc.create_matrix(self._jacobian)
        self._matrix.setOption(PETSc.Mat.Option.KEEP_NONZERO_PATTERN, True)
        self._pinned = np.empty(0, dtype=np.int32)
        self._solver = PETSc.KSP().create(self._mesh.comm)
        self._solver.setOptionsPrefix("surface_")
        self._solver.setType("preonly")
        self._solver.getPC().setType("cholesky")
        self._solver.getPC().setFactorSolverType("cholmod" if comm.size == 1 else "mumps")
        self._solver.setFromOptions()

    def _place(self, points: Floats) -> None:
        self._mesh.geometry.x[:, : points.shape[1]] = points.take(self._geometry_order, axis=0)

    def aim(self, directions: Floats) -> None:
        """Set the directions D at the nodes."""
        self._directions[:] = directions.take(self._own_nodes, axis=0).reshape(self._directions.shape)

    def factor(self, points: Floats, weight: Floats, reaction: Floats, pinned: Mask) -> None:
        """Factor J = ∫ weight ∇φ·∇ψ + reaction φψ, with the pinned nodes held."""
        self._place(points)
        packed = np.hstack([values.reshape(self._weight.shape) for values in (weight, reaction)])
        self._matrix.zeroEntries()
        petsc.assemble_matrix(self._matrix, self._jacobian, coeffs={CELLS: packed})  # type: ignore[arg-type]  # a single-dispatch overload
        self._matrix.assemble()
        self._pinned = np.flatnonzero(pinned[self._owned]).astype(np.int32)
        self._matrix.zeroRowsColumnsLocal(self._pinned)
        self._solver.setOperators(self._matrix)

    def solve(self, points: Floats, weight: Floats, force: Floats) -> Floats:
        """J⁻¹ of ∫ weight div_Γ(φD) + force·φD."""
        self._place(points)
        self._weight[:], self._force[:] = weight.reshape(self._weight.shape), force.reshape(self._force.shape)
        self._load.array[:] = 0
        fem.assemble_vector(self._load.array, self._residual, coeffs={CELLS: self._packed})  # type: ignore[arg-type]  # a single-dispatch overload
        self._load.scatter_reverse(la.InsertMode.add)
        self._load.array[self._pinned] = 0
        try:
            self._solver.solve(self._load.petsc_vec, self._answer.petsc_vec)
        except PETSc.Error as error:  # CHOLMOD raises on a singular matrix, where MUMPS gives a reason
            if self.comm.size > 1:  # the other ranks may not have seen it, and would wait for ever
                raise
            raise SolverError(f"the linear solver on the boundary failed, with PETSc's code {error.ierr}") from error
        if self._solver.getConvergedReason() < 0:
            raise SolverError("the linear solver on the boundary did not converge")
        result = np.zeros(len(points))
        result[self._owned] = self._answer.array[: len(self._owned)]
        self.comm.Allreduce(MPI.IN_PLACE, result)
        return result
