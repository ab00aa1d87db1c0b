"""The points and simplices in a mesh file, each format through the reader that keeps its precision."""

import re
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from tempfile import NamedTemporaryFile
from xml.etree import ElementTree

import meshio
import numpy as np
import pyvista
from pyvista import CellType
from vtkmodules.vtkIOGeometry import vtkOBJReader
from vtkmodules.vtkIOLegacy import vtkDataSetReader
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader, vtkXMLPUnstructuredGridReader, vtkXMLUnstructuredGridReader

from flows.arrays import Floats, Ints
from flows.errors import InputError

MAX_BYTES = 500_000_000
MAX_CELLS = 5_000_000
# Cell types that a Boundary holds as they are, when all have one of these numbers of nodes.
SIMPLICES = {
    1: ({CellType.LINE, CellType.QUADRATIC_EDGE, CellType.LAGRANGE_CURVE}, (2, 3)),
    2: ({CellType.TRIANGLE, CellType.QUADRATIC_TRIANGLE, CellType.LAGRANGE_TRIANGLE}, (3, 6)),
}
# pyvista's wrappers of these print and log their errors.
VTK_READERS: dict[str, type] = {
    ".obj": vtkOBJReader,
    ".ply": vtkPLYReader,
    ".vtk": vtkDataSetReader,
    ".vtu": vtkXMLUnstructuredGridReader,
    ".vtp": vtkXMLPolyDataReader,
    ".pvtu": vtkXMLPUnstructuredGridReader,
}
PLY_NOTES = (b"comment", b"obj_info")
# Each type has two names, and meshio knows only these in binary files.
PLY_TYPES = {b"char": b"int8", b"uchar": b"uint8", b"short": b"int16", b"ushort": b"uint16", b"float64": b"double"}
PLAIN_PLY = re.compile(
    rb"ply\nformat .*\nelement vertex \d+\n"
    rb"property (?!int16)\w+ x\nproperty (?!int16)\w+ y\nproperty (?!int16)\w+ z\n(property \w+ \w+\n)*"
    rb"element face \d+\nproperty list \w+ \w+ vertex_indices"
)


def read_simplices(path: Path) -> tuple[Floats, Ints, int]:
    """Points (n, 3), cells, and the cells' dimension: segments, triangles, or the triangles around a volume.

    Only the cells of the highest dimension count, since mesh generators also save the edges and faces of a model.
    """
    grid = _read_grid(path)
    dimension = grid.max_cell_dimensionality
    if dimension == 0:
        raise InputError("the file has points but no lines or faces")
    kinds = [kind for kind in grid.distinct_cell_types if kind.dimension == dimension]
    grid = grid.extract_cells(np.flatnonzero(np.isin(grid.celltypes, kinds)).astype(int))
    if not np.isfinite(grid.points).all(axis=1)[grid.cell_connectivity].all():
        raise InputError("a point has a NaN or infinite coordinate")
    if dimension == 3:
        grid = grid.clean(tolerance=1e-10)  # or the seams between the parts of a parallel mesh would count as skin
        grid = _without_repeats(grid)
    else:
        simplices, node_counts = SIMPLICES[dimension]
        sizes = np.unique(np.diff(grid.cell_offsets))
        if simplices.issuperset(kinds) and len(sizes) == 1 and sizes[0] in node_counts:
            used, index = np.unique(np.asarray(grid.cell_connectivity), return_inverse=True)
            return np.array(grid.points, float)[used], index.reshape(-1, sizes[0]), dimension
    surface = grid.extract_surface(algorithm="dataset_surface").triangulate(pass_lines=dimension == 1)
    cells = surface.lines.reshape(-1, 3) if dimension == 1 else surface.faces.reshape(-1, 4)
    return np.array(surface.points, float), np.array(cells[:, 1:], np.int64), min(dimension, 2)


def _without_repeats(grid: pyvista.UnstructuredGrid) -> pyvista.UnstructuredGrid:
    """A solid cell is saved again by each rank that holds it as a ghost, and by Gmsh 2 for each group that it is in."""
    offsets, nodes = np.asarray(grid.cell_offsets), np.asarray(grid.cell_connectivity)
    sizes = np.diff(offsets)
    keep = np.ones(grid.n_cells, dtype=bool)
    for size in np.unique(sizes):
        cells = np.flatnonzero(sizes == size)
        corners = np.sort(nodes[offsets[cells, None] + np.arange(size)], axis=1)
        order = np.lexsort(corners.T)
        keep[cells[order[1:]]] = np.diff(corners[order], axis=0).any(axis=1)
    return grid if keep.all() else grid.extract_cells(np.flatnonzero(keep).astype(int))


def _read_grid(path: Path) -> pyvista.UnstructuredGrid:
    suffix = path.suffix.lower()
    if suffix not in READERS:
        raise InputError(f"the name must end in one of {', '.join(READERS)}")
    if not path.is_file():
        raise InputError("no such file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"the file has {path.stat().st_size:,} bytes; the limit is {MAX_BYTES:,}")
    try:
        grid = READERS[suffix](path)
    except Exception as error:  # the readers raise all kinds on a damaged file
        detail = " ".join(str(error).split())[:200] or "its content is not in that format"
        raise InputError(f"cannot be read as {suffix[1:].upper()}: {detail}") from error
    if grid.n_cells == 0:
        raise InputError(f"the file has no lines or faces: it is empty, or not in {suffix[1:].upper()} format")
    if grid.n_cells > MAX_CELLS:
        raise InputError(f"the mesh has {grid.n_cells:,} cells; the limit is {MAX_CELLS:,}")
    named = np.asarray(grid.cell_connectivity, dtype=np.int64)
    if ((named < 0) | (named >= grid.n_points)).any():
        raise InputError(f"a cell names a point that is not among the file's {grid.n_points:,}")
    grid.clear_data()
    return grid


def _read_with_vtk(path: Path) -> pyvista.UnstructuredGrid:
    reader = VTK_READERS[path.suffix.lower()]()
    reader.SetFileName(str(path))
    with pyvista.vtk_verbosity("off"), pyvista.VtkErrorCatcher(send_to_logging=False) as caught:
        reader.Update()
    # VTK only warns about a file that is cut short, and its filters crash on the part that it returns.
    if caught.events:
        raise ValueError(caught.events[0].alert)
    data = pyvista.wrap(reader.GetOutputDataObject(0), validate=False)
    return data if isinstance(data, pyvista.UnstructuredGrid) else data.cast_to_unstructured_grid()


# meshio's readers are called by format, because `meshio.read` exits the process on a bad file.
def _from_meshio(mesh: meshio.Mesh) -> pyvista.UnstructuredGrid:
    return pyvista.from_meshio(meshio.Mesh(mesh.points, mesh.cells))


def _read_stl(path: Path) -> pyvista.UnstructuredGrid:
    """As text, meshio refuses blank lines and VTK rounds to single precision."""
    content = path.read_bytes()
    if len(content) == 84 + 50 * int.from_bytes(content[80:84], "little"):
        return _from_meshio(meshio.stl.read(path))
    corners = re.findall(rb"\svertex\s+(\S+)\s+(\S+)\s+(\S+)", content, re.IGNORECASE)
    if not corners or len(corners) % 3:
        raise ValueError("it is cut short, or holds no triangles")
    triangles = np.arange(len(corners)).reshape(-1, 3)
    return pyvista.UnstructuredGrid({CellType.TRIANGLE: triangles}, np.array(corners, dtype=float))


def _read_gmsh(path: Path) -> pyvista.UnstructuredGrid:
    """Only the nodes and elements: meshio fails on the groups, unless every element is in one."""
    content = path.read_bytes()
    with NamedTemporaryFile() as file:  # meshio needs a real file
        for name in ("MeshFormat", "Nodes", "Elements"):
            start, end = content.find(f"${name}".encode()), content.find(f"$End{name}".encode())
            if not 0 <= start < end:
                raise ValueError(f"it has no whole section ${name}")
            section = content[start:end]
            if name == "MeshFormat":
                section = re.sub(rb"(?<=\n)4 ", b"4.0 ", section)  # meshio would take Gmsh's 4 for 4.1
            file.write(section + f"$End{name}\n".encode())
        file.flush()
        return _from_meshio(meshio.gmsh.read(file.name))


def _read_xdmf(path: Path) -> pyvista.UnstructuredGrid:
    """The first mesh in the file. DOLFINx adds grids for tags and functions, which meshio refuses."""
    root = ElementTree.fromstring(path.read_bytes().replace(b'"PolyLine"', b'"Polyline"'))
    root[0][:] = root.findall(".//Grid[Topology]")[:1]
    reader = meshio.xdmf.main.XdmfReader(path)
    return _from_meshio(reader.read_xdmf2(root) if root.attrib["Version"][0] == "2" else reader.read_xdmf3(root))


def _read_ply(path: Path) -> pyvista.UnstructuredGrid:
    """meshio keeps double precision, but only VTK reads face attributes, further elements and any order."""
    header, end, body = path.read_bytes().partition(b"end_header")
    if not end:
        raise ValueError("the header has no end")  # meshio would wait for it forever
    header = header.replace(b"vertex_index", b"vertex_indices")
    lines = [b" ".join(words) for line in header.splitlines() if (words := line.split()) and words[0] not in PLY_NOTES]
    header = b"\n".join(re.sub(rb"\w+(?= )", lambda word: PLY_TYPES.get(word[0], word[0]), line) for line in lines)
    if b"format ascii" in header:
        header = re.sub(rb"u?int\d*(?= [xyz]\n)", b"double", header)  # VTK reads integer coordinates in text as 0
    if not PLAIN_PLY.fullmatch(header):
        with NamedTemporaryFile(suffix=".ply") as file:
            file.write(header + b"\n" + end + body)
            file.flush()
            return _read_with_vtk(Path(file.name))
    # The sign does not matter in indices and in properties that are skipped, and meshio has no signed short.
    header = header.replace(b" int16", b" uint16")
    return _from_meshio(meshio.ply.read(BytesIO(header + b"\n" + end + body)))


def _read_off(path: Path) -> pyvista.UnstructuredGrid:
    """VTK has no reader for OFF, and meshio's takes neither polygons nor colours."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    rows = [words for line in lines if (words := line.partition("#")[0].split())]
    # ModelNet joins the counts to the keyword. Its prefixes announce textures, colours and normals after a point.
    if not rows or not (keyword := re.fullmatch(r"(?:ST)?C?N?C?OFF([\d\s]*)", " ".join(rows[0]))):
        raise ValueError("the first word is not OFF, or the file is binary or not in three dimensions")
    counts, *rows = [keyword[1].split(), *rows[1:]] if keyword[1] else rows[1:]
    point_count, face_count = int(counts[0]), int(counts[1])
    faces = [row[: int(row[0]) + 1] for row in rows[point_count:]]
    if len(faces) != face_count or any(len(face) != int(face[0]) + 1 for face in faces):
        raise ValueError(f"it does not hold the {point_count:,} points and {face_count:,} faces that it announces")
    cells = np.array([word for face in faces for word in face], dtype=np.int64)
    kinds = [{2: CellType.VERTEX, 3: CellType.LINE}.get(len(face), CellType.POLYGON) for face in faces]
    return pyvista.UnstructuredGrid(cells, kinds, np.array([row[:3] for row in rows[:point_count]], dtype=float))


READERS: dict[str, Callable[[Path], pyvista.UnstructuredGrid]] = {
    **dict.fromkeys(VTK_READERS, _read_with_vtk),
    ".ply": _read_ply,
    ".stl": _read_stl,
    ".off": _read_off,
    ".xdmf": _read_xdmf,
    ".xmf": _read_xdmf,
    ".msh": _read_gmsh,
}
