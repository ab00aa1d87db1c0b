"""The colours and words that the pictures and the report share."""

from flows.results import OK, Solution

CLASS_COLOURS = ("#3d8fd1", "#f0962e")
COLOURS = {
    "bayes": "#555555",
    "start": "#555555",
    "flow": "#00875f",
    "curvature": "#0b7285",
    "perimeter": "#6a3fb5",
    "adversarial": "#d1263c",
}
# The methods agree to second order in ε, so their lines must stay apart when they lie on top of each other.
DASHES = {
    "bayes": (1, 1.5),
    "start": (1, 1.5),
    "flow": (),
    "curvature": (6, 1),
    "perimeter": (4, 2),
    "adversarial": (2, 3),
}
MEANINGS = {
    "bayes": "the classifier of least risk, with no adversary",
    "start": "the mesh from which the flows begin",
    "flow": "the boundary moved with the speed V₀, with ε as time",
    "curvature": "the boundary moved by weighted mean curvature, with ε as time",
    "perimeter": "the set with the least risk plus ε times its perimeter",
    "adversarial": "the set with the least risk when an adversary may move each point by ε",
}
# The title of each measure of a difference, and the power of ε that the theory gives it.
QUANTITIES = {
    "hausdorff": ("Hausdorff distance", 2),
    "mass": ("Probability of disagreement", 2),
    "velocity": ("max |displacement/ε − V₀|", 1),
}
ORDER_NOTE = (
    "Between flow, perimeter and adversarial the orders tend to 2 as ε → 0, and against V₀ to 1. "
    "A boundary with sharp bends gets there only at a very small ε."
)
# By the words of a status before its colon.
STATUS_MEANINGS = {
    "tolerance not met": "A boundary may be given, but it is not known to be as accurate as was asked.",
    "not converged": "The solver did not settle on a boundary. The set shown is the last or the best that it had.",
    "not certified": "The set is accurate and the best found, but the lower bound is too low to rule out a better one.",
    "not optimal": "Another method found a set that does better at this method's own objective.",  # in format 1
    "not smooth": "The best set found has a corner, or a bend or gap tighter than ε (its reach is under ε), where the "
    "equation (N) of a smooth optimum does not hold. Its risks are right, and the lower bound limits how much better "
    "any set can do; only its exact place is not known.",
    "ill-posed": "The flow cannot go on at the place named, and a finer mesh does not help. If ∇g·n reaches 0 there, "
    "the cause is the literal extension of V₀; a new run with the extension ratio goes on.",
    "undefined": "The flow has no meaning here: its speed needs the slope of a density that jumps along the boundary.",
    "unresolved density": "A density varies too sharply to be integrated accurately, so every number may be off.",
    "failed": "A solver broke down, or its result contradicts a check. Do not use the numbers in this row.",
}


def pair_name(first: str, second: str) -> str:
    return f"{first} – {second}".replace("V0", "V₀")


def reason(solution: Solution) -> str:
    """The status without its detail."""
    return solution.status.partition(":")[0]


def remark(solution: Solution) -> str:
    """What a picture of this row cannot tell by itself; empty if nothing."""
    notes = [] if solution.status == OK else [reason(solution)]
    if solution.boundary is None:
        notes.append("no result")
    elif solution.boundary.is_empty:
        notes.append("the whole space" if solution.boundary.corner_inside else "the empty set")
    return ", ".join(notes)
