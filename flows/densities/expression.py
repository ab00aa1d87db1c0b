"""Formulas as trees of NumPy operations, with exact derivatives. The text is parsed and never run."""

import ast
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import erf

from flows.errors import InputError

MAX_LENGTH = 10_000
MAX_DEPTH = 200
VARIABLES = "xyz"
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}

type Values = Any  # arrays or numbers that broadcast together
type Rule = Callable[..., Values]

# Each function, then its partial derivatives, in terms of the result r and the arguments.
FUNCTIONS: dict[str, tuple[Rule, ...]] = {
    "exp": (np.exp, lambda r, a: r),
    "log": (np.log, lambda r, a: 1 / a),
    "sqrt": (np.sqrt, lambda r, a: 0.5 / r),
    "abs": (np.abs, lambda r, a: np.sign(a)),
    "sign": (np.sign, lambda r, a: 0.0),
    "floor": (np.floor, lambda r, a: 0.0),
    "sin": (np.sin, lambda r, a: np.cos(a)),
    "cos": (np.cos, lambda r, a: -np.sin(a)),
    "tan": (np.tan, lambda r, a: 1 + r * r),
    "atan": (np.arctan, lambda r, a: 1 / (1 + a * a)),
    "sinh": (np.sinh, lambda r, a: np.cosh(a)),
    "cosh": (np.cosh, lambda r, a: np.sinh(a)),
    "tanh": (np.tanh, lambda r, a: np.cosh(a) ** -2),
    "erf": (erf, lambda r, a: 2 / math.sqrt(math.pi) * np.exp(-a * a)),
    "atan2": (np.arctan2, lambda r, a, b: b / (a * a + b * b), lambda r, a, b: -a / (a * a + b * b)),
    "hypot": (np.hypot, lambda r, a, b: a / r, lambda r, a, b: b / r),
    "min": (np.minimum, lambda r, a, b: a <= b, lambda r, a, b: a > b),
    "max": (np.maximum, lambda r, a, b: a >= b, lambda r, a, b: a < b),
    "where": (np.where, lambda r, t, a, b: 0.0, lambda r, t, a, b: t != 0, lambda r, t, a, b: t == 0),
}
SPELLINGS = {"ln": "log", "arctan": "atan", "arctan2": "atan2", "minimum": "min", "maximum": "max"}
COMPARISONS: dict[str, Rule] = {"Lt": np.less, "LtE": np.less_equal, "Gt": np.greater, "GtE": np.greater_equal}
COMPARISONS |= {"Eq": np.equal, "NotEq": np.not_equal}
LOGIC: dict[str, Rule] = {"And": np.logical_and, "BitAnd": np.logical_and, "Or": np.logical_or, "BitOr": np.logical_or}
LOGIC |= {"Not": np.logical_not, "Invert": np.logical_not}
TESTS: dict[str, Rule] = {**COMPARISONS, **LOGIC}
# Operators go by the names of their classes in `ast`.
RULES: dict[str, tuple[Rule, ...]] = FUNCTIONS | {
    "Add": (np.add, lambda r, a, b: 1.0, lambda r, a, b: 1.0),
    "Sub": (np.subtract, lambda r, a, b: 1.0, lambda r, a, b: -1.0),
    "Mult": (np.multiply, lambda r, a, b: b, lambda r, a, b: a),
    "Div": (np.divide, lambda r, a, b: 1 / b, lambda r, a, b: -r / b),
    "Pow": (pow, lambda r, a, b: b * a ** (b - 1), lambda r, a, b: r * np.log(a)),
    "USub": (np.negative, lambda r, a: -1.0),
    "UAdd": (np.positive, lambda r, a: 1.0),
}


@dataclass(frozen=True)
class Expression:
    """An operation on its arguments; without any, a number or the name of a variable."""

    head: str | float
    arguments: tuple["Expression", ...] = ()

    def parts(self) -> Iterator["Expression"]:
        yield self
        for argument in self.arguments:
            yield from argument.parts()

    @property
    def last_axis(self) -> int:
        """The last variable that it depends on; −1 for a constant."""
        heads = {part.head for part in self.parts()}
        return max((axis for axis, name in enumerate(VARIABLES) if name in heads), default=-1)

    def value(self, coordinates: Sequence[Values]) -> Values:
        return self.value_and_slopes(coordinates, ())[0]

    def value_and_slopes(self, coordinates: Sequence[Values], axes: Sequence[int]) -> tuple[Values, dict[int, Values]]:
        """Also the derivatives along those of `axes` that it depends on."""
        if not isinstance(self.head, str):
            return np.float64(self.head), {}
        if not self.arguments:
            axis = VARIABLES.index(self.head)
            return coordinates[axis], {axis: 1.0} if axis in axes else {}
        values, inner = zip(*[argument.value_and_slopes(coordinates, axes) for argument in self.arguments], strict=True)
        if self.head in TESTS:
            return TESTS[self.head](*values).astype(np.float64), {}
        function, *partials = RULES[self.head]
        result = function(*values)
        slopes: dict[int, Values] = {}
        for partial, argument_slopes in zip(partials, inner, strict=True):
            factor = partial(result, *values) if argument_slopes else 0.0
            for axis, slope in argument_slopes.items():
                term = factor * slope
                if np.isnan(term).any():  # 0·∞ at the tip of a cone, or NaN from a branch that is not taken
                    term = np.where((factor == 0) | (slope == 0), 0.0, term)
                slopes[axis] = slopes[axis] + term if axis in slopes else term
        return result, slopes


def parse(text: str, dimension: int) -> Expression:
    if len(text) > MAX_LENGTH:
        raise InputError(f"has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    # ^ is a power to everyone but Python, where it would also bind too loosely.
    source = " ".join(text.replace("^", "**").replace("−", "-").replace("–", "-").split())
    try:
        tree = ast.parse(source, mode="eval")
    except SyntaxError as error:
        near = source[max((error.offset or 1) - 10, 0) :][:30]
        raise InputError(f"is not a formula: {error.msg}, near {near!r}") from None
    except (RecursionError, MemoryError):
        raise InputError(f"nests more than {MAX_DEPTH} operations") from None
    return _converted(tree.body, dimension, 0)


def _converted(node: ast.expr, dimension: int, depth: int) -> Expression:
    if depth > MAX_DEPTH:
        raise InputError(f"nests more than {MAX_DEPTH} operations")

    def apply(name: str, *nodes: ast.expr) -> Expression:
        return Expression(name, tuple(_converted(child, dimension, depth + 1) for child in nodes))

    def chained(name: str, parts: Sequence[Expression]) -> Expression:
        if depth + len(parts) > MAX_DEPTH:
            raise InputError(f"nests more than {MAX_DEPTH} operations")
        return reduce(lambda left, right: Expression(name, (left, right)), parts)

    operator = type(getattr(node, "op", None)).__name__
    match node:
        case ast.Constant(value=int() | float() as value) if abs(value) < 1e308:
            return Expression(float(value))
        case ast.Name(id=name) if name in CONSTANTS or name in tuple(VARIABLES[:dimension]):
            return Expression(CONSTANTS.get(name, name))
        case ast.Name(id=name):
            raise InputError(
                f"unknown name {name!r}; on this box the names are {', '.join(VARIABLES[:dimension])}, pi and e"
            )
        case ast.BinOp() if operator in LOGIC and not all(map(_is_test, (node.left, node.right))):
            raise InputError("put each comparison around & or | in brackets, as in (x > 0) & (y > 0)")
        case ast.BinOp() if operator in RULES or operator in LOGIC:
            return apply(operator, node.left, node.right)
        case ast.UnaryOp():
            return apply(operator, node.operand)
        case ast.BoolOp():
            return chained(operator, apply(operator, *node.values).arguments)
        case ast.IfExp():
            return apply("where", node.test, node.body, node.orelse)
        case ast.Compare() if all(type(test).__name__ in COMPARISONS for test in node.ops):
            sides = apply("", node.left, *node.comparators).arguments
            return chained(
                "And", [Expression(type(test).__name__, sides[k : k + 2]) for k, test in enumerate(node.ops)]
            )
        case ast.Call(func=ast.Name(id=spelt), keywords=[]):
            name = SPELLINGS.get(spelt, spelt)
            if name not in FUNCTIONS:
                raise InputError(f"unknown function {name!r}; the functions are {', '.join(FUNCTIONS)}")
            if name in ("min", "max") and len(node.args) > 1:
                return chained(name, apply(name, *node.args).arguments)
            if len(node.args) != (count := len(FUNCTIONS[name]) - 1):
                raise InputError(f"{name} takes {count} argument{'s' * (count > 1)}, not {len(node.args)}")
            return apply(name, *node.args)
    raise InputError(
        f"{ast.unparse(node)[:60]!r} is not allowed; use numbers, + - * / **, comparisons and {', '.join(FUNCTIONS)}"
    )


def _is_test(node: ast.expr) -> bool:
    return isinstance(node, ast.Compare) or type(getattr(node, "op", None)).__name__ in LOGIC
