"""How a command ends on an error: one message, and under mpirun no rank left waiting."""

import os
import sys
import time
from typing import NoReturn

# How long ranks wait for each other to fail too, and the tag of their messages.
PATIENCE_SECONDS = 3.0
TAG = 30_001


def fail(message: str, status: int) -> NoReturn:
    launched = "mpi4py.MPI" in sys.modules or os.environ.keys() & {"PMI_RANK", "PMIX_RANK"}
    if launched:
        _fail_on_ranks(message, status)
    print(message, file=sys.stderr)
    sys.exit(status)


def _fail_on_ranks(message: str, status: int) -> NoReturn:
    """Rank 0 speaks if every rank has failed. A rank that failed alone, as on a full disk, speaks and ends the rest."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD

    def hears_from(ranks: range, seconds: float) -> bool:
        # No collective call here: the other ranks may be inside a different one.
        requests = [world.Irecv(bytearray(), rank, TAG) for rank in ranks]
        deadline = time.monotonic() + seconds
        while not (heard := MPI.Request.Testall(requests)) and time.monotonic() < deadline:
            time.sleep(0.01)
        return heard

    others = range(1, world.size)
    if world.rank == 0:
        together = hears_from(others, PATIENCE_SECONDS)
    else:
        world.Isend(b"", 0, TAG).Free()
        together = hears_from(range(1), 2 * PATIENCE_SECONDS)
    if world.rank == 0 or not together:
        print(message, file=sys.stderr, flush=True)
    if not together:
        world.Abort(status)
    if world.rank == 0:
        for rank in others:
            world.Send(b"", rank, TAG)
    sys.exit(status)
