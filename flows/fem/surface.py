"""Quadratic parametric finite elements for a curve or surface of prescribed weighted mean curvature.

Strong form:  H + ∇log ρ·n = G.
Weak form:    ∫ ρ (div_Γ Z + (∇log ρ − G n)·Z) = 0  for Z = φD,

where the nodes move along the directions D, and φ is a scalar test function. A rim that slides meets its wall at
right angles. Densities enter as values at quadrature points, so each form compiles once for all inputs.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import basix
import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, mesh
from dolfinx.fem import petsc
from dolfinx.fem.forms import CompiledForm
from mpi4py import MPI
from petsc4py import PETSc

from flows.arrays import Floats, Mask
from flows.errors import SolverError
from flows.fem.forms import compile_form
from flows.geometry.boundary import Boundary

CELL_NAMES = {2: "interval", 3: "triangle"}
BASIX_ORDER = {2: [0, 1, 2], 3: [0, 1, 2, 4, 5, 3]}
QUADRATURE_DEGREE = 5


@cache
def quadrature_points(dimension: int) -> Floats:
    return np.asarray(basix.make_quadrature(basix.CellType[CELL_NAMES[dimension]], QUADRATURE_DEGREE)[0], dtype=float)


class Forms(NamedTuple):
    geometry: basix.ufl._ElementBase
    scalar: basix.ufl._ElementBase
    coefficients: dict[str, ufl.Coefficient]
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
    coefficients = {"direction": direction, "weight": weight, "force": force, "reaction": reaction}
    return Forms(vector, scalar, coefficients, compile_form(residual), compile_form(jacobian))


class SurfaceSystem:
    """The forms on one connectivity, whose nodes may move. Arrays are in the Boundary's numbering. Not collective."""

    def __init__(self, boundary: Boundary) -> None:
        forms = _forms(boundary.dimension)
        self.cells = boundary.cells
        ordered = np.ascontiguousarray(boundary.cells[:, BASIX_ORDER[boundary.dimension]])
        self._mesh = mesh.create_mesh(MPI.COMM_SELF, ordered, forms.geometry, boundary.points)
        self._cell_order = self._mesh.topology.original_cell_index
        self._geometry_order = np.asarray(self._mesh.geometry.input_global_indices)
        space = fem.functionspace(self._mesh, forms.scalar)
        self._dof_of_node = np.empty(len(boundary.points), dtype=np.int32)
        self._dof_of_node[ordered[self._cell_order]] = space.dofmap.list
        self._functions = {
            name: fem.Function(fem.functionspace(self._mesh, coefficient.ufl_element()))
            for name, coefficient in forms.coefficients.items()
        }
        bound = {forms.coefficients[name]: function for name, function in self._functions.items()}
        self._residual = fem.create_form(forms.residual, [space], self._mesh, {}, bound, {})
        self._jacobian = fem.create_form(forms.jacobian, [space, space], self._mesh, {}, bound, {})
        self._matrix = petsc.create_matrix(self._jacobian)
        self._matrix.setOption(PETSc.Mat.Option.KEEP_NONZERO_PATTERN, True)
        self._solver = PETSc.KSP().create(MPI.COMM_SELF)
        self._solver.setOptionsPrefix("surface_")
        self._solver.setType("preonly")
        self._solver.getPC().setType("cholesky")
        self._solver.getPC().setFactorSolverType("cholmod")
        self._solver.setFromOptions()

    def _fill(self, name: str, per_cell: Floats) -> None:
        function = self._functions[name]
        dofs = function.function_space.dofmap.list
        function.x.array.reshape(-1, per_cell.size // dofs.size)[dofs.ravel()] = per_cell[self._cell_order].reshape(
            dofs.size, -1
        )

    def _place(self, points: Floats) -> None:
        self._mesh.geometry.x[:, : points.shape[1]] = points[self._geometry_order]

    def aim(self, directions: Floats) -> None:
        """Set the directions D at the nodes."""
        self._fill("direction", directions[self.cells[:, BASIX_ORDER[directions.shape[1]]]])

    def residual(self, points: Floats, weight: Floats, force: Floats) -> Floats:
        """∫ weight div_Γ(φD) + force·φD, from values at (cells, quadrature points)."""
        self._place(points)
        self._fill("weight", weight)
        self._fill("force", force)
        result = np.zeros(len(points))
        fem.assemble_vector(result, self._residual)
        return result[self._dof_of_node]

    def factor(self, points: Floats, weight: Floats, reaction: Floats, pinned: Mask) -> Callable[[Floats], Floats]:
        """Factor ∫ weight ∇φ·∇ψ + reaction φψ with the pinned nodes held; returns its inverse, good until the next."""
        self._place(points)
        self._fill("weight", weight)
        self._fill("reaction", reaction)
        self._matrix.zeroEntries()
        petsc.assemble_matrix(self._matrix, self._jacobian)
        self._matrix.assemble()
        self._matrix.zeroRowsColumns(self._dof_of_node[pinned])
        self._solver.setOperators(self._matrix)
        answer, load = self._matrix.createVecs()

        def solve(residual: Floats) -> Floats:
            load.array_w[self._dof_of_node] = np.where(pinned, 0, residual)
            self._solver.solve(load, answer)
            if self._solver.getConvergedReason() < 0:
                raise SolverError("the linear solver on the boundary did not converge")
            return answer.array_r[self._dof_of_node]

        return solve
