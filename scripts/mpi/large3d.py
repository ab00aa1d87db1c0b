"""Solve (R′) for a 3D case on a large bulk mesh, which is shared out among the ranks.

    scripts/run mpirun -n 2 python scripts/mpi/large3d.py --resolution 120 -o out [--resume]

The mesh has at least 6·resolution³ tetrahedra. PETSC_OPTIONS passes through, under the prefix -bulk_.
"""

import argparse
import json
import resource
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

from mpi4py import MPI

import flows
from flows.fem.bulk import Bulk, BulkSolution

WORLD = MPI.COMM_WORLD


def solve_and_measure(case: flows.Case, output: Path | None, resume: bool) -> dict:
    """Collective. `flows.solve`, with figures of the last bulk mesh. A list has an entry for each rank."""
    figures, solve_bulk = {}, Bulk.solve

    def observed(bulk: Bulk, epsilon: float, *effort: Any) -> BulkSolution:
        solution = solve_bulk(bulk, epsilon, *effort)
        mesh = solution.state.problem.mesh
        figures.update(
            cells=WORLD.allgather(len(mesh.cells)),
            nodes=mesh.nodes.count,
            halo_nodes=WORLD.allgather(len(mesh.nodes.numbers) - mesh.nodes.owned),
            newton_iterations=solution.newton_iterations,
            linear_iterations=solution.linear_iterations,
        )
        return solution

    with patch.object(Bulk, "solve", observed):
        result = flows.solve(case, output, resume=resume)
    row = result.solution("perimeter", case.epsilon[-1])
    return {"status": row.status, "objective": row.objective, "lower_bound": row.lower_bound} | {
        **figures,
        "peak_gigabytes": WORLD.allgather(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9),
        "seconds": result.seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--case", type=Path, default=Path(__file__).parents[1] / "cases" / "peanut3.toml")
    parser.add_argument("--epsilon", type=float, default=0.1)
    parser.add_argument("--resolution", type=int, default=72, help="bulk cells along each side")
    parser.add_argument("--quick", action="store_const", dest="resolution", const=16, help="resolution 16")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR")
    parser.add_argument("--resume", action="store_true")
    parser.add_argument("--figures", type=Path, metavar="FILE", help="also write the figures as JSON")
    options = parser.parse_args()
    case = flows.load_case(options.case)
    case = replace(case, epsilon=options.epsilon, methods=["perimeter"], resolution=options.resolution)
    figures = solve_and_measure(case, options.output, options.resume)
    if WORLD.rank == 0:
        shown = json.loads(json.dumps(figures), parse_float=lambda text: float(f"{float(text):.6g}"))
        print("| Figure | Value |\n|---|---|", *(f"| {name} | {value} |" for name, value in shown.items()), sep="\n")
        if options.figures:
            options.figures.write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
