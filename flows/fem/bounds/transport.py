"""A lower bound on the least L_ε, from the mass that pairs x − εq with x + εq:

    min L_ε ≥ ∫ min(a, b, a + b),    a = f₀(x − εq) det(I − ε∇q),    b = f₁(x + εq) det(I + ε∇q).

Both maps keep the walls, so they have degree 1, and L_ε(A) ≥ ∫ a·[x − εq ∈ A⊕ε] + b·[x + εq ∈ Aᶜ⊕ε] even where they
fold. For every x at least one of the two brackets is 1. The bound is L_ε(A) if q is the inward normal on ∂A, and
b − a is positive just in A.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from flows.arrays import Floats, Ints, Mask
from flows.domain import Domain
from flows.fem.bounds.ascent import Ascent
from flows.fem.bounds.balance import Balancing, moved_masses, transport_balance
from flows.fem.bounds.certificate import LEAST_GAIN, Certificate, heavy_nodes, on_contour
from flows.fem.bounds.field import DualField
from flows.fem.bounds.quadrature import Integral, interpolate
from flows.fem.huber.mesh import BulkMesh
from flows.geometry.boundary import Boundary, length
from flows.geometry.locator import nearest, signed_distance

# How much the logarithm of a density at the end of a move may change before s is linearised again.
TRUST = 0.7
MOST_LINEARISATIONS = 8
# A step that widens the gap is shortened to these shares in turn.
STEP_SHARES = (1.0, 0.5, 0.25)
# On more cells than this, the field changes only beside its gap.
LARGE_MESH = 150_000
# The first field turns from the guide's normal into that of (R′) within so many ε of the guide.
BLEND = 2.0


@dataclass(frozen=True, eq=False)
class Transport:
    """A field for (AT). All methods are collective.

    The gap is measured against the set {height > 0}. That set steers the ascent, but the bound holds whatever it is.
    """

    domain: Domain
    epsilon: float
    field: DualField
    height: Floats  # on the nodes

    @staticmethod
    def borrowed(certificate: Certificate) -> "Transport":
        """The field of (R′), which is right to first order in ε."""
        state, field = certificate.state, certificate.field
        mesh, domain, log_rho = field.mesh, state.problem.domain, state.problem.sample.log_rho
        q = field.q
        if field.rough.any():
            rho = np.exp(np.concatenate([log_rho, log_rho[mesh.edges].max(axis=1)]))
            q = q * np.where(field.rough, np.minimum(field.least / np.maximum(rho, 1e-300), 1), 1)[:, None]
        return Transport(domain, certificate.epsilon, DualField.smooth(mesh, domain.box, q), state.height)

    @property
    def mesh(self) -> BulkMesh:
        return self.field.mesh

    @property
    def balancing(self) -> Balancing:
        return partial(transport_balance, self.domain.classes, self.epsilon)

    def at_rest(self) -> "Transport":
        return replace(self, field=replace(self.field, q=np.zeros_like(self.field.q)))

    def guided(self, guide: Boundary) -> "Transport":
        """Measured against the guide, and turned into its normal beside it."""
        mesh = self.mesh
        if guide.is_empty:
            return replace(self, height=heights(guide, mesh.points))
        feet = nearest(guide, mesh.points)
        height = signed_distance(guide, mesh.points, feet)
        # Nodes on either side of a cell that the guide cuts count as on it.
        away = np.maximum(np.abs(height) - mesh.node_maxima(mesh.diameters) / 2, 0)
        shares = np.clip(1 - away / (BLEND * self.epsilon), 0, 1)
        shares, inward = shares * shares * (3 - 2 * shares), -feet.normals
        shares, inward = (np.concatenate([own, own[mesh.edges].mean(axis=1)]) for own in (shares, inward))
        q = self.field.q + shares[:, None] * (inward - self.field.q)
        return replace(self, field=DualField.smooth(mesh, self.domain.box, q), height=height)

    def refined(self, edges: Mask, guide: Boundary) -> "Transport":
        fine, parents = self.mesh.refined(edges)
        field = DualField.smooth(fine, self.domain.box, self.field.prolonged(fine, parents))
        return replace(self, field=field, height=heights(guide, fine.points))

    def ascended(self, aim: float, rough: bool = False) -> "Transport":
        """After steps of Gauss and Newton's kind, each of which narrows the gap; `aim` is the gap that would do.

        `rough` tells that the field is a first guess.
        """
        best, trust = self, TRUST
        for _ in range(MOST_LINEARISATIONS):
            q = best.field.q
            step = best._ascent(aim).improved(LEAST_GAIN * aim, trust, rough).q - q
            for share in STEP_SHARES:
                trial = replace(best, field=replace(best.field, q=q + share * step))
                if (gain := best.gap - trial.gap) > 0:
                    break
            trust = min(2 * trust, TRUST) if share == 1 else share * trust
            best = trial if gain > 0 else best
            rough = rough and share == 1 and gain > best.gap
            if share == 1 and gain < aim / 2:
                break
        return best

    def _ascent(self, aim: float) -> Ascent:
        mesh, moves = self.mesh, self.epsilon * self.field.q[: len(self.mesh.points)]
        f0, f1 = (self.domain.classes.log_f(label, mesh.points + (2 * label - 1) * moves) for label in (0, 1))
        loose = heavy_nodes(mesh, np.exp(mesh.cell_maxima(np.maximum(f0, f1))), aim)
        if mesh.cell_count > LARGE_MESH:
            near_gap = heavy_nodes(mesh, self.gaps / mesh.volumes, aim)
            loose &= mesh.node_sums(mesh.cell_maxima(near_gap).astype(float)) > 0
        return Ascent(self.field, self.balancing, self.epsilon, self.height > 0, loose)

    @cached_property
    def value(self) -> Integral:
        """The paired mass, and what is lost where b − a has the wrong sign."""
        mesh = self.mesh

        def integrand(cells: Ints, weights: Floats) -> Floats:
            a, b = moved_masses(self.domain.classes, self.epsilon, self.field, cells, weights)
            paired = np.minimum(np.minimum(a, b), a + b)
            inside = interpolate(self.height[:, None], mesh.cells[cells], weights)[:, 0] > 0
            return np.stack([paired, np.where(inside, a, b) - paired])

        return Integral.of(mesh, integrand)

    @cached_property
    def gaps(self) -> Floats:
        """Each cell's part of the gap: the wrong signs, and on the contour the mass that too short a move leaves."""
        gaps = self.value.by_cell[1].copy()
        cut, centres, areas = on_contour(self.mesh, self.height)
        size, q = self.balancing(self.field, cut, centres).size, self.field.at(cut, centres)[0]
        gaps[cut] += self.epsilon * areas * size * np.maximum(1 - length(q), 0)
        return gaps

    @property
    def gap(self) -> float:
        return self.mesh.total(self.gaps.sum())


def heights(boundary: Boundary, points: Floats) -> Floats:
    """The signed distance, or ±1 if there is no boundary."""
    return np.nan_to_num(signed_distance(boundary, points), posinf=1.0, neginf=-1.0)
