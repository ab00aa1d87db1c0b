"""The two ways a run can fail."""


class InputError(ValueError):
    """Bad input. The message names the file, the key or row, and the cause; the command exits with 2."""


class SolverError(RuntimeError):
    """A solver did not converge or could not go on; the command exits with 1."""
