#!/bin/bash
# An example for Slurm; it has not been run on a cluster. From the checkout:
#
#     export FLOWS_HOME=/a/folder/that/all/nodes/see
#     scripts/run python scripts/mpi/large3d.py --quick    # on the login node: installs, and fills the compile caches
#     sbatch scripts/mpi/large3d.sbatch
#
#SBATCH --job-name=flows
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=32
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --requeue
set -euo pipefail

export OMP_NUM_THREADS=1
# export PETSC_OPTIONS="-bulk_ksp_converged_reason"

# The environment's MPICH takes the nodes from Slurm. --resume begins a missing folder, and finishes a requeued job.
# 6·256³ is 100 million tetrahedra, which need about 80 GB over all ranks.
scripts/run mpirun -n "$SLURM_NTASKS" python scripts/mpi/large3d.py --resolution 256 -o "out-$SLURM_JOB_ID" --resume
