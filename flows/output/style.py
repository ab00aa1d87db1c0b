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


def remark(solution: Solution) -> str:
    """What a picture of this row cannot tell by itself; empty if nothing."""
    notes = [] if solution.status == OK else [solution.status.split(":")[0]]
    if solution.boundary is None:
        notes.append("no result")
    elif solution.boundary.is_empty:
        notes.append("the whole space" if solution.boundary.corner_inside else "the empty set")
    return ", ".join(notes)
