"""Normals, curvatures and V₀ at a boundary's nodes, from the equation that it solves.

A mesh's own curvature is two derivatives less accurate than its place, and errs by a tenth at a neck.
"""

from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats, Mask
from flows.densities.classes import Classes, Sample
from flows.domain import SIGNIFICANT_SHARE
from flows.geometry.boundary import Boundary, dot, length, unit
from flows.geometry.element import NODES
from flows.geometry.recovery import recovered_derivatives
from flows.mobility import FLOWS, Mobility
from flows.results import Solution

# As shares of a cell: the step of the differences of ∇ℓ, and how far from ℓ = 0 a node of the Bayes boundary may lie.
STEP, ON_LEVEL = 3e-4, 1e-2
# A law's H errs by μ/ε times the boundary's error, and the H of the level sets of ℓ by a multiple of ε/μ.
# With cells of size h the two are about equal at ε = BALANCE·μh².
BALANCE = 0.04
# The mesh's H is within so many times its kinks over its cell size, and this share of its curvature, of the truth.
KINK_DOUBT, BEND_DOUBT = 10.0, 0.1


@dataclass(frozen=True)
class Shape:
    normals: Floats  # (nodes, d)
    bending: Floats  # (nodes, d, d): the gradient of n along the boundary, whose eigenvalues are 0 and the κⱼ

    @property
    def mean_curvature(self) -> Floats:
        return np.trace(self.bending, axis1=1, axis2=2)

    @property
    def square_curvature(self) -> Floats:
        """Σκ²."""
        return np.square(self.bending).sum(axis=(1, 2))

    def with_mean_curvature(self, values: Floats) -> "Shape":
        share = (values - self.mean_curvature) / (self.normals.shape[1] - 1)
        return Shape(self.normals, self.bending + share[:, None, None] * _projections(self.normals))

    def where(self, chosen: Mask, otherwise: "Shape") -> "Shape":
        normals = np.where(chosen[:, None], self.normals, otherwise.normals)
        return Shape(normals, np.where(chosen[:, None, None], self.bending, otherwise.bending))

    def blended(self, weights: Floats, other: "Shape") -> "Shape":
        """With `weights` on this one."""
        normals = unit(other.normals + weights[:, None] * (self.normals - other.normals))
        return Shape(normals, other.bending + weights[:, None, None] * (self.bending - other.bending))

    def stretched(self, scale: Floats) -> "Shape":
        """Under x ↦ Sx, with S = diag(scale), a level function has the gradient S⁻¹n and the Hessian S⁻¹∇n S⁻¹."""
        return _of_level_sets(self.normals / scale, self.bending / np.outer(scale, scale))


def bayes_velocity(sample: Sample, shape: Shape) -> Floats:
    """V₀ = (∇ρ·n + ρH) / (∇g·n); not finite where ∇g·n = 0."""
    with np.errstate(all="ignore"):
        return (dot(sample.grad_log_rho, shape.normals) + shape.mean_curvature) / dot(sample.grad_g, shape.normals)


@np.errstate(all="ignore")
def bayes_shape(classes: Classes, boundary: Boundary, sample: Sample) -> tuple[Shape, Floats]:
    """Also how far each node is from ℓ = log(f₁/f₀) = 0; inf where the classes do not cross strictly, as at a jump."""
    sizes = node_sizes(classes, boundary)
    level = level_shape(classes, boundary.points, sample, sizes)
    offsets = np.abs(sample.log_ratio) / length(sample.grad_log_ratio)
    strict = (offsets <= ON_LEVEL * sizes) & (dot(level.normals, boundary.normals) > 0)
    strict &= np.isfinite(level.mean_curvature)
    return level.where(strict, mesh_shape(boundary)), np.where(strict, offsets, np.inf)


@np.errstate(all="ignore")
def solved_shape(row: Solution, classes: Classes | None, extension: str, from_bayes: bool) -> Shape:
    """Of a row at ε > 0 with a quadratic boundary: by its law where that holds, and elsewhere from the mesh."""
    assert row.boundary is not None
    boundary, mesh = row.boundary, mesh_shape(row.boundary)
    solves_its_law = row.speed is not None if row.method in FLOWS else row.error_estimate is not None
    if boundary.dimension == 1 or not solves_its_law:
        return mesh
    sizes = boundary.node_means(boundary.cell_sizes)
    sample = _even_sample(boundary.points) if classes is None else classes.sample(boundary.points)
    doubt = KINK_DOUBT * boundary.kinks / sizes + BEND_DOUBT * np.sqrt(mesh.square_curvature)
    doubt = boundary.node_means(doubt[boundary.cells].max(axis=1))  # both terms can vanish at an inflection
    fitted = _of_level_sets(*recovered_derivatives(boundary))
    fitted = fitted.where(length(fitted.normals - mesh.normals) <= doubt * sizes, mesh)
    curvature, mobility = _by_law(row, classes, sample, fitted, extension)
    at_first = fitted
    if classes is not None and from_bayes:
        level = level_shape(classes, boundary.points, sample, sizes)
        at_first = level.where(np.isfinite(level.mean_curvature), fitted)
    # One error falls as 1/ε and the other grows as ε; each gets the weight of its inverse square.
    weights = 1 / (1 + (BALANCE * mobility * sizes**2 / row.epsilon) ** 4)
    shape = fitted.with_mean_curvature(curvature).blended(weights, at_first)
    # No law holds in the tails, where the solvers floor ρ, nor against a jump, where the mesh contradicts it.
    holds = np.abs(shape.mean_curvature - mesh.mean_curvature) <= doubt
    return shape.where(holds & is_significant(sample), mesh)


def is_significant(sample: Sample) -> Mask:
    """The nodes of a boundary at which the tolerance applies."""
    return sample.log_rho >= sample.log_rho.max() + np.log(SIGNIFICANT_SHARE)


def mesh_shape(boundary: Boundary) -> Shape:
    """From the turning of the nodal normals in each quadratic cell, averaged on the nodes."""
    count, d = boundary.points.shape
    if d == 1:
        return Shape(boundary.normals, np.zeros((count, 1, 1)))
    tangents, turning = (boundary.differentiate(values, NODES[d - 1]) for values in (boundary.points, boundary.normals))
    areas = boundary.areas_at_nodes[:, :, None]
    # ∇n = Σ ∂ᵢn ⊗ tⁱ, with the dual tangents tⁱ·tⱼ = δᵢⱼ.
    duals = tangents if d == 2 else np.cross(tangents[:, :, ::-1], areas) * [[1], [-1]]
    gradients = np.einsum("cqki,cqkj->cqij", turning, duals / dot(areas, areas)[..., None])
    means = boundary.node_sums(gradients.reshape(*boundary.cells.shape, -1)) / boundary.valences[:, None]
    means = means.reshape(count, d, d)
    return _of_level_sets(boundary.normals, (means + means.swapaxes(1, 2)) / 2)


def _by_law(
    row: Solution, classes: Classes | None, sample: Sample, mesh: Shape, extension: str
) -> tuple[Floats, Floats]:
    """H, and the mobility μ with which the boundary has moved. `mesh` gives the normals and K."""
    drift = dot(sample.grad_log_rho, mesh.normals)
    if row.method in FLOWS:
        assert row.speed is not None
        # μV = −(H + ∇log ρ·n)
        mobility = Mobility.of(row.method, extension).at(sample, mesh.normals)
        return -mobility * row.speed - drift, mobility
    mobility = Mobility.RATIO.at(sample, mesh.normals)
    if row.method == "perimeter":
        # (R′):  g = ε (∇ρ·n + ρH)
        return sample.contrast / row.epsilon - drift, mobility
    # (N):  H = (1 + ε²K) tanh(½ log(f₁(x − εn)/f₀(x + εn))) / ε
    assert classes is not None and row.boundary is not None
    points, shift = row.boundary.points, row.epsilon * mesh.normals
    log_ratio = classes.log_f(1, points - shift) - classes.log_f(0, points + shift)
    gauss = (mesh.mean_curvature**2 - mesh.square_curvature) / 2
    return (1 + row.epsilon**2 * gauss) * np.tanh(log_ratio / 2) / row.epsilon, mobility


@np.errstate(all="ignore")
def level_shape(classes: Classes, points: Floats, sample: Sample, sizes: Floats) -> Shape:
    """Of the level set of ℓ through each point. The Hessian is from differences of ∇ℓ, well within `sizes`."""
    steps, rows = STEP * sizes, []
    for axis, direction in enumerate(np.eye(points.shape[1])):
        below, above = (
            (classes.sample(moved).grad_log_ratio - sample.grad_log_ratio) / (moved - points)[:, [axis]]
            for moved in (points - steps[:, None] * direction, points + steps[:, None] * direction)
        )
        # Beside a wall or a kink, the difference that reaches across it is far the larger.
        lesser = np.where((length(below) < length(above))[:, None], below, above)
        rows.append(np.where((length(above - below) < length(lesser))[:, None], (above + below) / 2, lesser))
    hessians = np.stack(rows, axis=1)
    return _of_level_sets(-sample.grad_log_ratio, -(hessians + hessians.swapaxes(1, 2)) / 2)


def _of_level_sets(gradients: Floats, hessians: Floats) -> Shape:
    """n = ∇φ/|∇φ| and ∇n = P ∇²φ P / |∇φ|."""
    normals = unit(gradients)
    along = _projections(normals)
    return Shape(normals, along @ hessians @ along / length(gradients)[:, None, None])


def _projections(normals: Floats) -> Floats:
    """P = I − n ⊗ n."""
    return np.eye(normals.shape[1]) - normals[:, :, None] * normals[:, None, :]


def node_sizes(classes: Classes, boundary: Boundary) -> Floats:
    """Of the cells at each node. An endpoint has none, and is exact to far less than this."""
    if boundary.dimension == 1:
        return np.full(len(boundary.points), ON_LEVEL * classes.landmarks.finest)
    return boundary.node_means(boundary.cell_sizes)


def _even_sample(points: Floats) -> Sample:
    """Of a constant ρ."""
    zeros, flat = np.zeros(len(points)), np.zeros(points.shape)
    return Sample(zeros, zeros, flat, flat, zeros, flat)
