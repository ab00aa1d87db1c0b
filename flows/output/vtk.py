"""VTK's XML files. They are written here because VTK is slow to import and meshio cannot write an empty mesh."""

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from flows.arrays import Floats, Ints
from flows.output.atomic import replacing, write_text

VERTEX, LINE, TRIANGLE, TETRAHEDRON, QUADRATIC_EDGE, QUADRATIC_TRIANGLE = 1, 3, 5, 10, 21, 22
TYPE_NAMES = {"float64": "Float64", "int32": "Int32", "int64": "Int64", "uint8": "UInt8"}


def _opening(kind: str) -> str:
    return (
        f'<?xml version="1.0"?>\n<VTKFile type="{kind}" version="1.0" byte_order="LittleEndian" header_type="UInt64">\n'
    )


def in_space(vectors: Floats) -> Floats:
    """Vectors with zeros added, up to three components."""
    return vectors if vectors.shape[1] == 3 else np.pad(vectors, [(0, 0), (0, 3 - vectors.shape[1])])


def write_grid(
    path: Path,
    points: Floats,
    cells: Ints,
    cell_type: int,
    point_data: Mapping[str, Floats],
    field_data: Mapping[str, float],
    *,
    raw: bool = False,
) -> None:
    """A .vtu file. Raw arrays are smaller and quicker than base64, but make the file invalid for plain XML parsers."""
    blocks: list[bytes | memoryview] = []

    def append(name: str, values: np.ndarray) -> str:
        offset = sum(map(len, blocks))
        content = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
        header = len(content).to_bytes(8, "little")
        blocks.extend([header, content] if raw else [b64encode(header + content)])
        width = f' NumberOfComponents="{values.shape[1]}"' if values.ndim == 2 else ""
        return (
            f'<DataArray Name="{name}" type="{TYPE_NAMES[values.dtype.name]}"{width} NumberOfTuples="{len(values)}"'
            f' format="appended" offset="{offset}"/>\n'
        )

    index = np.int32 if max(cells.size, len(points)) < 2**31 else np.int64
    width = cells.shape[1]
    text = [
        _opening("UnstructuredGrid") + "<UnstructuredGrid>\n<FieldData>\n",
        *(append(name, np.array([value], dtype=float)) for name, value in field_data.items()),
        f'</FieldData>\n<Piece NumberOfPoints="{len(points)}" NumberOfCells="{len(cells)}">\n<Points>\n',
        append("points", in_space(np.asarray(points, dtype=float))),
        "</Points>\n<Cells>\n",
        append("connectivity", np.asarray(cells, dtype=index).ravel()),
        append("offsets", np.arange(width, cells.size + 1, width, dtype=index)),
        append("types", np.full(len(cells), cell_type, dtype=np.uint8)),
        "</Cells>\n<PointData>\n",
        *(append(name, np.asarray(values, dtype=float)) for name, values in point_data.items()),
        f'</PointData>\n</Piece>\n</UnstructuredGrid>\n<AppendedData encoding="{"raw" if raw else "base64"}">\n_',
    ]
    with replacing(path) as stream:
        stream.writelines(["".join(text).encode(), *blocks, b"\n</AppendedData>\n</VTKFile>\n"])


def write_pieces(path: Path, pieces: list[str], scalar: str) -> None:
    """A .pvtu file that joins .vtu files beside it, each with one array of point data."""
    sources = "".join(f'<Piece Source="{piece}"/>\n' for piece in pieces)
    write_text(
        path,
        f'{_opening("PUnstructuredGrid")}<PUnstructuredGrid GhostLevel="0">\n'
        f'<PPointData Scalars="{scalar}"><PDataArray type="Float64" Name="{scalar}"/></PPointData>\n'
        '<PPoints><PDataArray type="Float64" NumberOfComponents="3"/></PPoints>\n'
        f"{sources}</PUnstructuredGrid>\n</VTKFile>\n",
    )


def write_series(path: Path, files: Mapping[float, str]) -> None:
    """A .pvd file, from the file of each time."""
    entries = "".join(f'<DataSet timestep="{time!r}" part="0" file="{files[time]}"/>\n' for time in sorted(files))
    write_text(path, f"{_opening('Collection')}<Collection>\n{entries}</Collection>\n</VTKFile>\n")
