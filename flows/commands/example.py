"""`flows example`: a case file to start from."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from flows.errors import InputError

# In the source this is a link to scripts/cases; a wheel holds the files.
CASES = Path(__file__).parent.parent / "cases"

IRIS = """\
# Two of the species in Fisher's iris data, by the widths of sepal and petal. ε is in centimetres.
epsilon = [0.025, 0.05, 0.1]

[data]
file = "iris.csv"
label = "species"
classes = ["versicolor", "virginica"]
features = ["sepal width (cm)", "petal width (cm)"]
"""


def example(
    name: Annotated[str | None, Argument(metavar="NAME", help="Leave it out to list the examples.")] = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="A folder, or the name of the .toml file.")
    ] = Path(),
) -> None:
    """Write a case file to start from.

    The example iris also writes its table, from the copy that scikit-learn ships.
    """
    names = sorted(["iris", *(file.stem for file in CASES.glob("*.toml"))])
    if name is None:
        print(*names, sep="\n")
        return
    if name not in names:
        raise InputError(f"there is no example {name!r}; the examples are {', '.join(names)}.")
    case = output if output.suffix == ".toml" else output / f"{name}.toml"
    if name == "iris":
        files = {case.with_name("iris.csv"): _iris_table().encode(), case: IRIS.encode()}
    else:
        files = {case: (CASES / f"{name}.toml").read_bytes()}
    for path, content in files.items():
        if path.exists() and path.read_bytes() != content:
            raise InputError(f"{path}: this file exists and differs from the example. Move it, or use --output.")
    case.parent.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        path.write_bytes(content)
        print(path)


def _iris_table() -> str:
    from sklearn.datasets import load_iris

    iris = load_iris(as_frame=True)
    return iris.data.assign(species=iris.target_names[iris.target]).to_csv(index=False)
