"""The two ways a run can fail."""


class InputError(ValueError):
    """Bad input. The message names the file, the key or row, and the cause; the command exits with 2."""


class SolverError(RuntimeError):
    """A solver did not converge or could not go on; the command exits with 1."""


class TooFineError(SolverError):
    """The accuracy needs more cells or steps than the limit. A row then says so in its status."""
