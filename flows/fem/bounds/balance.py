"""The balance s of a dual field. Its value is ½ ∫ ρ − |s|, and the set that it favours is {s > 0}.

(R′):  s = g + div p,  with p = ερq.
(AT):  s = b − a,  with a = f₀(x − εq) det(I − ε∇q) and b = f₁(x + εq) det(I + ε∇q).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flows.arrays import Floats, Ints
from flows.compiling import compiled
from flows.densities.classes import Classes
from flows.fem.bounds.field import DualField
from flows.fem.bounds.quadrature import interpolate

# Densities count as at least this, as a logarithm, so that they can be divided by.
LOG_LEAST = -100.0


@dataclass(frozen=True)
class Balance:
    """s at some points. A change of the field changes it by ε (vectors·δq + tensors : ∇δq), which is a divergence."""

    s: Floats
    size: Floats  # the density that takes part
    contrast: Floats  # of the two classes in it, from −1 to 1
    vectors: Floats
    tensors: Floats


# From a field, cells (n,) and barycentric coordinates (n, k, d + 1): the balance in n·k rows.
type Balancing = Callable[[DualField, Ints, Floats], Balance]


def perimeter_balance(classes: Classes, epsilon: float, field: DualField, cells: Ints, weights: Floats) -> Balance:
    mesh = field.mesh
    sample = classes.sample(interpolate(mesh.points, mesh.cells[cells], weights))
    rho = np.exp(np.maximum(sample.log_rho, LOG_LEAST))
    s = rho * sample.contrast + epsilon * field.flux(cells, weights, rho, sample.grad_log_rho)[1]
    tensors = np.multiply.outer(rho, np.eye(mesh.dimension))
    return Balance(s, rho, sample.contrast, rho[:, None] * sample.grad_log_rho, tensors)


def transport_balance(classes: Classes, epsilon: float, field: DualField, cells: Ints, weights: Floats) -> Balance:
    points, (q, gradient) = interpolate(field.mesh.points, field.mesh.cells[cells], weights), field.at(cells, weights)
    s, vectors, tensors, both = np.zeros(len(q)), np.zeros(q.shape), np.zeros(gradient.shape), []
    for weight, density, sign in zip(classes.weights, classes.densities, (-1.0, 1.0), strict=True):
        log_density, drift = density.log_density_and_gradient(points + sign * epsilon * q)
        f = weight * np.exp(np.maximum(log_density, LOG_LEAST))
        _add_class(f, np.ascontiguousarray(drift), gradient, sign, epsilon, s, vectors, tensors)
        both.append(f)
    size = both[0] + both[1]
    return Balance(s, size, (both[1] - both[0]) / size, vectors, tensors)


def moved_masses(classes: Classes, epsilon: float, field: DualField, cells: Ints, weights: Floats) -> list[Floats]:
    """a and b."""
    points, (q, gradient) = interpolate(field.mesh.points, field.mesh.cells[cells], weights), field.at(cells, weights)
    steps = enumerate((-epsilon, epsilon))
    return [np.exp(classes.log_f(label, points + step * q)) * _stretches(gradient, step) for label, step in steps]


@compiled(fastmath=True, inline="always")
def _fill_jacobian(matrix: Floats, gradients: Floats, point: int, step: float) -> None:
    """I + step·gradient, within a unit matrix of three rows."""
    for i in range(gradients.shape[1]):
        for j in range(gradients.shape[1]):
            matrix[i, j] = (i == j) + step * gradients[point, i, j]


@compiled(fastmath=True, inline="always")
def _cofactor(matrix: Floats, i: int, j: int) -> float:
    a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
    return matrix[a, c] * matrix[b, d] - matrix[a, d] * matrix[b, c]


@compiled(fastmath=True, inline="always")
def _determinant(matrix: Floats) -> float:
    """Several times faster than by LAPACK."""
    result = 0.0
    for i in range(3):
        result += matrix[i, 0] * _cofactor(matrix, i, 0)
    return result


@compiled(fastmath=True)
def _stretches(gradients: Floats, step: float) -> Floats:
    result, matrix = np.empty(len(gradients)), np.eye(3)
    for point in range(len(gradients)):
        _fill_jacobian(matrix, gradients, point, step)
        result[point] = _determinant(matrix)
    return result


@compiled(fastmath=True)
def _add_class(
    f: Floats,
    drift: Floats,
    gradients: Floats,
    sign: float,
    epsilon: float,
    s: Floats,
    vectors: Floats,
    tensors: Floats,
) -> None:
    matrix = np.eye(3)
    for point in range(len(f)):
        _fill_jacobian(matrix, gradients, point, sign * epsilon)
        mass = f[point] * _determinant(matrix)
        s[point] += sign * mass
        for i in range(drift.shape[1]):
            vectors[point, i] += mass * drift[point, i]
            for j in range(drift.shape[1]):
                tensors[point, i, j] += f[point] * _cofactor(matrix, i, j)
