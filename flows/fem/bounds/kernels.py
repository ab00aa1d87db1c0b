"""The inner loops of the ascent on the dual field.

`axes` is a tuple of d items: its length is known when compiling, so the loops unroll.
"""

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.compiling import compiled


@compiled(error_model="numpy", fastmath=True)
def linearise(
    epsilon: float,
    gauss: Floats,
    places: Ints,
    hats: Floats,
    vectors: Floats,
    tensors: Floats,
    rough: Mask,
    least: Floats,
    signs: Floats,
    masses: Floats,
    unknowns: Ints,
    matrices: Floats,
    pull: Floats,
    axes: tuple[int, ...],
) -> None:
    """Fill `matrices` with ∂s/∂q, from δs = ε (vector·δq + tensor : ∇δq), and add ∂/∂q ∫ div(u p) to `pull`."""
    d = len(axes)
    count = (d + 1) * (d + 2) // 2
    values, gradients = np.empty(count), np.empty((count, d))
    slope = np.empty(d)
    for cell in range(len(hats)):
        for point in range(d + 1):
            values[:], gradients[:], slope[:], sign = 0.0, 0.0, 0.0, 0.0
            for i in range(d + 1):
                sign += gauss[point, i] * signs[cell, i]
                for axis in range(d):
                    slope[axis] += signs[cell, i] * hats[cell, i, axis]
                for j in range(d + 1):
                    values[places[i, j]] += gauss[point, i] * gauss[point, j]
                    for axis in range(d):
                        gradients[places[i, j], axis] += 2 * gauss[point, i] * hats[cell, j, axis]
            for a in range(count):
                for axis in range(d):
                    if rough[cell, a]:
                        entry, across = least[cell, a] * gradients[a, axis], least[cell, a] * slope[axis]
                    else:
                        entry, across = values[a] * vectors[cell, point, axis], 0.0
                        for along in range(d):
                            entry += tensors[cell, point, axis, along] * gradients[a, along]
                            across += tensors[cell, point, axis, along] * slope[along]
                    matrices[cell, point, a * d + axis] = epsilon * entry
                    pull[unknowns[cell, a], axis] += masses[cell] * epsilon * (sign * entry + values[a] * across)


@compiled(error_model="numpy", fastmath=True)
def stiffness(unknowns: Ints, matrices: Floats, widths: Floats, masses: Floats, rows: int) -> Floats:
    """This rank's part of a diagonal matrix that bounds the Hessian."""
    count = unknowns.shape[1]
    d = matrices.shape[2] // count
    result, sizes = np.zeros(rows), np.empty(count)
    for cell in range(len(unknowns)):
        for point in range(d + 1):
            for a in range(count):
                square = 0.0
                for axis in range(d):
                    square += matrices[cell, point, a * d + axis] ** 2
                sizes[a] = np.sqrt(square)
            scale = masses[cell] * sizes.sum() / widths[cell, point]
            for a in range(count):
                result[unknowns[cell, a]] += scale * sizes[a]
    return result


@compiled(error_model="numpy", fastmath=True)
def loss_and_gradient(
    unknowns: Ints,
    matrices: Floats,
    sources: Floats,
    widths: Floats,
    masses: Floats,
    pull: Floats,
    change: Floats,
    axes: tuple[int, ...],
) -> tuple[float, Floats]:
    """This rank's part of the loss, up to a constant, and of the gradient of twice the loss."""
    d = len(axes)
    count = (d + 1) * (d + 2) // 2
    value, result = -np.dot(pull.ravel(), change.ravel()), -pull
    local, back = np.empty(count * d, dtype=np.float32), np.empty(count * d, dtype=np.float32)
    for cell in range(len(unknowns)):
        for a in range(count):
            for axis in range(d):
                local[a * d + axis] = change[unknowns[cell, a], axis]
                back[a * d + axis] = 0
        for point in range(d + 1):
            rise = np.float32(0)
            for entry in range(count * d):
                rise += matrices[cell, point, entry] * local[entry]
            s = sources[cell, point] + rise
            sign = np.float32(min(max(s / widths[cell, point], -1.0), 1.0))
            value += masses[cell] * sign * (s - sign * widths[cell, point] / 2)
            for entry in range(count * d):
                back[entry] += sign * matrices[cell, point, entry]
        for a in range(count):
            for axis in range(d):
                result[unknowns[cell, a], axis] += masses[cell] * back[a * d + axis]
    return value / 2, result


@compiled(error_model="numpy")
def advance(
    start: Floats,
    change: Floats,
    ahead: Floats,
    gradient: Floats,
    steps: Floats,
    radii: Floats,
    sliding: Mask,
    momentum: float,
) -> None:
    """start + change ← a feasible point near a step from start + ahead; ahead ← change, extrapolated.

    No row changes by more than its radius.
    """
    for row in range(len(start)):
        square = 0.0
        for axis in range(start.shape[1]):
            moved = start[row, axis] + ahead[row, axis] - steps[row] * gradient[row, axis]
            ahead[row, axis] = moved * sliding[row, axis]
            square += ahead[row, axis] ** 2
        scale, square = 1 / np.sqrt(square) if square > 1 else 1.0, 0.0
        for axis in range(start.shape[1]):
            ahead[row, axis] = scale * ahead[row, axis] - start[row, axis]
            square += ahead[row, axis] ** 2
        scale = radii[row] / np.sqrt(square) if square > radii[row] ** 2 else 1.0
        for axis in range(start.shape[1]):
            value = scale * ahead[row, axis]
            ahead[row, axis] = value + momentum * (value - change[row, axis])
            change[row, axis] = value
