"""(R′) on a uniform grid: Chambolle and Pock's accelerated primal-dual iteration, in Numba and single precision.

    min over w of  ε Σ_cells ρ |∇w|  +  ½ Σ_nodes m (w − g/m)²,        A = {w > 0}.

w lives on the nodes and ∇w at the cell centres, which is of second order. With m the mean of ρ over the cells around
a node, ∇ has a norm of at most 2/h between the weighted spaces, so the steps need no further preconditioner.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numba
import numpy as np

import flows
from flows.arrays import Floats

type Watcher = Callable[[Floats], None]
"""Is shown w after each iteration, and ends the solver by raising."""

# The first primal step in units of h/ε, and the share of the strong convexity that shortens it. They are the best of
# a scan on the cases of the benchmark, and need several times fewer iterations than the full convexity.
FIRST_STEP, CONVEXITY = 0.4, 0.05
ONE = np.float32(1)
kernel = numba.njit(cache=True, fastmath=True, error_model="numpy")


@dataclass(frozen=True)
class Sampled:
    """The densities on a grid."""

    origin: Floats
    spacing: float
    rho: Floats  # at the cell centres, within a layer of zeros
    mass: Floats  # m
    data: Floats  # g/m

    @staticmethod
    def of(classes: flows.Classes, box: Floats, cells: int) -> "Sampled":
        """With `cells` along the longest side."""
        spacing = float(np.ptp(box, axis=1).max() / cells)
        axes = [low + spacing * np.arange(round((high - low) / spacing) + 1) for low, high in box]
        rho = np.pad(_combined(classes, [axis[1:] - spacing / 2 for axis in axes], 1), 1)
        mass, volume = _midway(rho), _midway((rho > 0).astype(np.float32))
        return Sampled(box[:, 0], spacing, rho, mass, _combined(classes, axes, -1) * volume / mass)


def _combined(classes: flows.Classes, axes: list[Floats], sign: int) -> Floats:
    """f₁ ± f₀ on a grid, in slabs that stay in the cache."""
    values = np.empty([len(axis) for axis in axes], dtype=np.float32)
    rows = max(1, 30_000 // values[0].size)
    for slab in (slice(start, start + rows) for start in range(0, len(values), rows)):
        points = np.stack(np.meshgrid(axes[0][slab], *axes[1:], indexing="ij", copy=False), axis=-1)
        f0, f1 = (np.exp(classes.log_f(label, points.reshape(-1, len(axes))).clip(-50), dtype="f4") for label in (0, 1))
        values[slab] = (f1 + sign * f0).reshape(points.shape[:-1])
    return values


def _midway(values: Floats) -> Floats:
    for axis in range(values.ndim):
        along = values.swapaxes(0, axis)
        values = ((along[1:] + along[:-1]) / 2).swapaxes(0, axis)
    return np.ascontiguousarray(values)


def steps(epsilon: float, spacing: float) -> Iterator[tuple[float, float, float]]:
    """τ, σ and θ of each iteration, with τσ‖ε∇‖² = 1."""
    tau = FIRST_STEP * spacing / epsilon
    while True:
        theta = 1 / np.sqrt(1 + 2 * CONVEXITY * tau)
        yield tau, (spacing / (2 * epsilon)) ** 2 / tau, theta
        tau *= theta


def solve(grid: Sampled, epsilon: float, watch: Watcher) -> None:
    d = grid.data.ndim
    w, ahead, lightness = grid.data.copy(), grid.data.copy(), 1 / grid.mass
    flux = np.zeros((d, *grid.rho.shape), dtype=np.float32)  # of length at most ρ
    slope = epsilon / (2 ** (d - 1) * grid.spacing)
    sweep = _sweep2 if d == 2 else _sweep3
    for tau, sigma, theta in steps(epsilon, grid.spacing):
        factors = np.float32([sigma * slope, 1 / (1 + tau), tau / (1 + tau), slope, theta])
        sweep(w, ahead, *flux, grid.rho, lightness, grid.data, *factors)
        watch(w)


# A sweep updates a layer of the flux and then the layer of w behind it, so each array passes the cache once.
@kernel
def _sweep2(w, ahead, px, py, rho, lightness, data, rise, keep, pull, slope, theta):
    nx, ny = w.shape
    for i in range(nx):
        if i + 1 < nx:
            for j in range(ny - 1):
                main, cross = ahead[i + 1, j + 1] - ahead[i, j], ahead[i + 1, j] - ahead[i, j + 1]
                r = rho[i + 1, j + 1]
                x, y = px[i + 1, j + 1] / r + rise * (main + cross), py[i + 1, j + 1] / r + rise * (main - cross)
                scale = r / np.sqrt(max(x * x + y * y, ONE))
                px[i + 1, j + 1], py[i + 1, j + 1] = scale * x, scale * y
        for j in range(ny):
            divergence = px[i + 1, j] + px[i + 1, j + 1] - px[i, j] - px[i, j + 1]
            divergence += py[i, j + 1] + py[i + 1, j + 1] - py[i, j] - py[i + 1, j]
            new = keep * w[i, j] + pull * (data[i, j] + slope * lightness[i, j] * divergence)
            ahead[i, j], w[i, j] = new + theta * (new - w[i, j]), new


@kernel
def _sweep3(w, ahead, px, py, pz, rho, lightness, data, rise, keep, pull, slope, theta):
    nx, ny, nz = w.shape
    # The stencils are sums and differences of four rows. Short loops over few arrays are the ones that vectorise.
    along_x, along_y, along_z, divergence = np.empty((4, nz + 1), dtype=np.float32)
    for i in range(nx):
        for j in range(ny):
            if i + 1 < nx and j + 1 < ny:
                _difference(ahead[i + 1, j], ahead[i + 1, j + 1], ahead[i, j], ahead[i, j + 1], along_x)
                _difference(ahead[i, j + 1], ahead[i + 1, j + 1], ahead[i, j], ahead[i + 1, j], along_y)
                _sum(ahead[i, j], ahead[i, j + 1], ahead[i + 1, j], ahead[i + 1, j + 1], along_z)
                x, y, z, r = px[i + 1, j + 1], py[i + 1, j + 1], pz[i + 1, j + 1], rho[i + 1, j + 1]
                for k in range(nz - 1):
                    inverse = ONE / r[k + 1]
                    a = x[k + 1] * inverse + rise * (along_x[k + 1] + along_x[k])
                    b = y[k + 1] * inverse + rise * (along_y[k + 1] + along_y[k])
                    c = z[k + 1] * inverse + rise * (along_z[k + 1] - along_z[k])
                    scale = r[k + 1] / np.sqrt(max(a * a + b * b + c * c, ONE))
                    x[k + 1], y[k + 1], z[k + 1] = scale * a, scale * b, scale * c
            _difference(px[i + 1, j], px[i + 1, j + 1], px[i, j], px[i, j + 1], along_x)
            _difference(py[i, j + 1], py[i + 1, j + 1], py[i, j], py[i + 1, j], along_y)
            _sum(pz[i, j], pz[i, j + 1], pz[i + 1, j], pz[i + 1, j + 1], along_z)
            for k in range(nz):
                divergence[k] = along_x[k] + along_x[k + 1] + along_y[k] + along_y[k + 1] + along_z[k + 1] - along_z[k]
            for k in range(nz):
                new = keep * w[i, j, k] + pull * (data[i, j, k] + slope * lightness[i, j, k] * divergence[k])
                ahead[i, j, k], w[i, j, k] = new + theta * (new - w[i, j, k]), new


@numba.njit(inline="always")
def _difference(a, b, c, d, result):
    for k in range(len(a)):
        result[k] = a[k] + b[k] - c[k] - d[k]


@numba.njit(inline="always")
def _sum(a, b, c, d, result):
    for k in range(len(a)):
        result[k] = a[k] + b[k] + c[k] + d[k]
