"""Solve a case over many values of ε. The ranks share each bulk solve, and take the solves on boundaries in turn.

scripts/run mpirun -n 2 python scripts/mpi/sweep.py --count 20 --largest 0.1 -o out [--resume]
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from mpi4py import MPI

import flows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--case", type=Path, default=Path(__file__).parents[1] / "cases" / "peanut3.toml")
    parser.add_argument("--largest", type=float, default=0.1, help="the budgets are evenly spaced up to this")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--quick", action="store_const", dest="count", const=2, help="two budgets")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR")
    parser.add_argument("--resume", action="store_true")
    options = parser.parse_args()
    budgets = [float(f"{budget:.12g}") for budget in np.linspace(0, options.largest, options.count + 1)[1:]]
    case = replace(flows.load_case(options.case), epsilon=budgets)
    result = flows.solve(case, options.output, resume=options.resume)  # on every rank
    if MPI.COMM_WORLD.rank == 0:
        print("| ε |", " | ".join(f"L_ε of {method}" for method in case.methods), "|")
        print("|---" * (1 + len(case.methods)) + "|")
        for epsilon in case.epsilon:
            rows = [result.solution(method, epsilon) for method in case.methods]
            cells = [f"{row.adversarial_risk:.6f}" if row.status == "ok" else row.status for row in rows]
            print(f"| {epsilon:g} |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
