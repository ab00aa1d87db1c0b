from pathlib import Path

import meshio
import numpy as np
import pytest
import pyvista
from hypothesis import given, settings
from hypothesis import strategies as st

from flows.errors import InputError
from flows.geometry import meshformats
from flows.geometry.boundary import area_vectors, dot
from flows.geometry.contour import contour
from flows.geometry.grid import Grid
from flows.geometry.meshfile import read_boundary

MESHES = Path(__file__).parent.parent / "meshes"
CUBE = np.array([[x, y, z] for x in (0.0, 1.0) for y in (0.0, 1.0) for z in (0.0, 1.0)])
QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
TRIANGLES = np.concatenate([QUADS[:, :3], QUADS[:, [0, 2, 3]]])
SQUARE = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
LOOP = np.array([[0, 1], [1, 2], [2, 3], [3, 0]])


def volume(boundary):
    """By the divergence theorem, so it is right only if the mesh is closed and oriented outwards."""
    corners = (boundary.points - boundary.points[0] + 0.123)[boundary.linear().cells]
    flux = dot(area_vectors(corners[:, 1:] - corners[:, :1]), corners[:, 0]).sum()
    return flux / (2 if boundary.dimension == 2 else 6)


def obj(folder, points, cells, kind="f"):
    lines = ["v " + " ".join(map(repr, map(float, point))) for point in points]
    lines += [kind + " " + " ".join(str(node + 1) for node in cell) for cell in cells]
    (folder / "mesh.obj").write_text("\n".join(lines) + "\n")
    return folder / "mesh.obj"


def frame(folder, boundary):
    kinds = {(2, 2): "line", (2, 3): "line3", (3, 3): "triangle", (3, 6): "triangle6"}
    points = np.pad(boundary.points, [(0, 0), (0, 3 - boundary.dimension)])
    cells = [(kinds[boundary.dimension, boundary.cells.shape[1]], boundary.cells)]
    meshio.write_points_cells(folder / "frame.vtu", points, cells)
    return folder / "frame.vtu"


@pytest.mark.parametrize(
    ("name", "enclosed", "euler"),
    [
        ("circle", np.pi, 0),
        ("flower", np.pi * (1 + 0.3**2 / 2), 0),
        ("sphere", 4 * np.pi / 3, 2),
        ("torus", 2 * np.pi**2 * 0.4**2, 0),
        ("dumbbell", 3 * np.pi * (0.04 * 4 / 3 + 6.5 * 4 / 35), 2),
    ],
)
def test_shipped_meshes(name, enclosed, euler):
    mesh = read_boundary(MESHES / f"{name}.obj")
    assert volume(mesh) == pytest.approx(enclosed, rel=0.015)
    assert len(mesh.points) - len(mesh.cells) / (mesh.dimension - 1) == euler
    assert mesh.component_count == 1 and not mesh.corner_inside


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("obj", {}),
        ("STL", {"file_format": "stl"}),
        ("ply", {}),
        ("ply", {"binary": False}),
        ("off", {}),
        ("vtk", {}),
        ("vtu", {}),
        ("xdmf", {}),
        ("msh", {"file_format": "gmsh"}),
        ("msh", {"file_format": "gmsh22", "binary": False}),
    ],
)
def test_formats_keep_double_precision(tmp_path, suffix, options):
    path = tmp_path / f"cube.{suffix}"
    meshio.write_points_cells(path, 1e4 + CUBE / 3, [("triangle", TRIANGLES.astype(np.int32))], **options)
    mesh = read_boundary(path)
    assert volume(mesh) == pytest.approx(1 / 27, rel=1e-9)
    assert mesh.box == pytest.approx(1e4 + np.tile([-1 / 6, 1 / 2], (3, 1)), abs=1e-9)


@pytest.mark.parametrize("suffix", ["vtp", "vtk", "ply", "stl"])
@pytest.mark.parametrize("binary", [True, False])
def test_files_from_vtk_whole_and_cut_short(tmp_path, suffix, binary):
    path = tmp_path / f"cube.{suffix}"
    pyvista.Cube().save(path, binary=binary)
    assert volume(read_boundary(path)) == pytest.approx(1)
    content = path.read_bytes()
    path.write_bytes(content[: len(content) // 3])
    with pytest.raises(InputError, match=path.name):
        read_boundary(path)


def test_legacy_vtk_cut_short_in_its_cells(tmp_path):
    path = tmp_path / "cube.vtk"
    meshio.write_points_cells(path, CUBE, [("triangle", TRIANGLES)])
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="cannot be read as VTK"):
        read_boundary(path)


@pytest.mark.parametrize(("declared", "value"), [("", ""), ("property uchar red\n", " 7")])
def test_ply_dialects(tmp_path, declared, value):
    header = "ply\nformat ascii 1.0\nelement vertex 8\n" + "".join(f"property float {axis}\n" for axis in "xyz")
    header += f"element face 6\nproperty list uchar int vertex_index\n{declared}end_header"
    rows = [header, *(f"{x} {y} {z}" for x, y, z in CUBE), *(f"4 {a} {b} {c} {d}{value}" for a, b, c, d in QUADS)]
    (tmp_path / "cube.ply").write_text("\n".join(rows) + "\n")
    assert volume(read_boundary(tmp_path / "cube.ply")) == pytest.approx(1)


PLY_NAMES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
PLY_NAMES |= {"double": "f8"} | {np.dtype(code).name: code for code in [*PLY_NAMES.values(), "f8"]}
PLY_INTEGERS = [name for name, code in PLY_NAMES.items() if code[0] != "f"]


@settings(max_examples=100)
@given(
    form=st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"]),
    coordinate=st.sampled_from([name for name, code in PLY_NAMES.items() if code[0] != "u"]),
    extra=st.sampled_from(list(PLY_NAMES)),
    count=st.sampled_from(PLY_INTEGERS),
    index=st.sampled_from(PLY_INTEGERS),
    order=st.sampled_from(["xyzq", "xyzq", "qzxy"]),
    coloured=st.booleans(),
)
def test_ply_with_every_type(tmp_path_factory, form, coordinate, extra, count, index, order, coloured):
    def record(*fields):
        if form == "ascii":
            return " ".join(str(value) for _, value in fields).encode() + b"\n"
        return b"".join(np.array(value, "<>"["big" in form] + PLY_NAMES[kind]).tobytes() for kind, value in fields)

    kinds = dict.fromkeys("xyz", coordinate) | {"q": extra}
    header = f"ply\nformat {form} 1.0\ncomment no property of an element\nelement vertex 8\n"
    header += "".join(f"property {kinds[name]} {name}\n" for name in order)
    header += f"element face 6\nproperty list {count} {index} vertex_indices\n" + f"property {extra} q\n" * coloured
    points = [dict(zip("xyzq", [*point, 7], strict=True)) for point in (CUBE * [2, 3, 4] - 1).astype(int)]
    body = [record(*((kinds[name], point[name]) for name in order)) for point in points]
    body += [record((count, 4), *((index, node) for node in quad), *[(extra, 7)] * coloured) for quad in QUADS]
    path = tmp_path_factory.getbasetemp() / "types.ply"
    path.write_bytes(f"{header}end_header\n".encode() + b"".join(body))
    mesh = read_boundary(path)
    assert volume(mesh) == pytest.approx(24)
    assert mesh.points.max(axis=0).tolist() == [1, 2, 3]


def test_gmsh_with_elements_outside_physical_groups(tmp_path):
    rows = ["$MeshFormat", "4.1 0 8", "$EndMeshFormat", "$PhysicalNames", "1", '2 1 "lid"', "$EndPhysicalNames"]
    rows += ["$Entities", "0 0 2 0", "1 0 0 0 1 1 1 1 1 0", "2 0 0 0 1 1 1 0 0", "$EndEntities"]
    rows += ["$Nodes", "1 8 1 8", "2 1 0 8", *"12345678", *(f"{x} {y} {z}" for x, y, z in CUBE), "$EndNodes"]
    faces = [f"{k} {a} {b} {c} {d}" for k, (a, b, c, d) in enumerate(QUADS + 1, 1)]
    rows += ["$Elements", "2 6 1 6", "2 1 3 1", faces[0], "2 2 3 5", *faces[1:], "$EndElements"]
    (tmp_path / "cube.msh").write_text("\n".join(rows))
    assert volume(read_boundary(tmp_path / "cube.msh")) == pytest.approx(1)


@pytest.mark.parametrize("solid", ["hexahedra", "tetrahedra"])
def test_ghost_cells_of_a_parallel_mesh_count_once(tmp_path, solid):
    grid = pyvista.ImageData(dimensions=(5, 3, 3)).cast_to_unstructured_grid()
    grid = grid.triangulate() if solid == "tetrahedra" else grid
    x = grid.cell_centers().points[:, 0]
    for rank, (owned, held) in enumerate([(x < 2, x < 3), (x > 2, x > 1)]):
        piece = grid.extract_cells(np.flatnonzero(held))
        piece.clear_data()
        piece.cell_data["vtkGhostType"] = (~owned[held]).astype(np.uint8)
        piece.save(tmp_path / f"{rank}.vtu")
    (tmp_path / "all.pvtu").write_text(
        '<VTKFile type="PUnstructuredGrid"><PUnstructuredGrid GhostLevel="1">'
        '<PCellData><PDataArray type="UInt8" Name="vtkGhostType"/></PCellData>'
        f'<PPoints><PDataArray type="Float{8 * grid.points.itemsize}" NumberOfComponents="3"/></PPoints>'
        '<Piece Source="0.vtu"/><Piece Source="1.vtu"/></PUnstructuredGrid></VTKFile>'
    )
    mesh = read_boundary(tmp_path / "all.pvtu")
    assert (mesh.component_count, volume(mesh)) == (1, pytest.approx(16))


@pytest.mark.parametrize("start", ["OFF4 4 0", "COFF4 4 6", "OFF\n4 4 0", "4OFF\n4 4 0"])
def test_off_keywords(tmp_path, start):
    path = tmp_path / "tetrahedron.off"
    path.write_text(f"{start}\n1 1 1\n1 -1 -1\n-1 1 -1\n-1 -1 1\n3 0 1 2\n3 0 3 1\n3 0 2 3\n3 1 3 2\n")
    if start[0] == "4":
        with pytest.raises(InputError, match="not in three dimensions"):
            read_boundary(path)
    else:
        assert volume(read_boundary(path)) == pytest.approx(8 / 3)


def test_xdmf_in_the_dialect_of_dolfinx(tmp_path):
    path = tmp_path / "curve.xdmf"
    meshio.write_points_cells(path, SQUARE[:, :2], [("line", LOOP)])
    path.write_text(path.read_text().replace("Polyline", "PolyLine").replace("</Domain>", "<Grid/></Domain>"))
    assert volume(read_boundary(path)) == pytest.approx(1)


def test_text_stl_with_blank_lines(tmp_path):
    path = tmp_path / "cube.stl"
    meshio.write_points_cells(path, CUBE, [("triangle", TRIANGLES)])
    path.write_text(path.read_text().upper().replace("\n", "\r\n \r\n"))
    assert volume(read_boundary(path)) == pytest.approx(1)


def test_off_with_quads_colours_and_comments(tmp_path):
    rows = ["OFF 8 6 12 # a cube", "", *(f"{x} {y} {z}" for x, y, z in CUBE)]
    rows += [f"4  {a} {b} {c} {d} 0.5 0 0" for a, b, c, d in QUADS]
    (tmp_path / "cube.off").write_text("\r\n".join(rows))
    assert volume(read_boundary(tmp_path / "cube.off")) == pytest.approx(1)


def test_non_convex_polygons_are_covered_once(tmp_path):
    outline = [(2, 1), (1, 1), (1, 2), (0, 2), (0, 0), (1, 0), (2, 0)]
    points = [(x, y, z) for z in (0, 1) for x, y in outline]
    walls = [[k, (k + 1) % 7, (k + 1) % 7 + 7, k + 7] for k in range(7)]
    mesh = read_boundary(obj(tmp_path, points, [range(7), range(7, 14), *walls]))
    corners = mesh.points[mesh.cells]
    assert volume(mesh) == pytest.approx(3)
    assert np.linalg.norm(area_vectors(corners[:, 1:] - corners[:, :1]), axis=1).sum() / 2 == pytest.approx(14)


@given(st.integers(0, 10**6), st.sampled_from([2, 3]))
def test_nested_shuffled_soup_is_repaired(tmp_path_factory, seed, d):
    random = np.random.default_rng(seed)
    shape = (SQUARE[LOOP] - [0.5, 0.5, 0]) if d == 2 else CUBE[TRIANGLES] - 0.5
    soup = np.concatenate([shape, 2 * shape, 3 * shape, shape + np.array([4, 0, 0])])
    soup[..., :d] += random.normal(scale=2e-8, size=soup[..., :d].shape)
    cells = random.permuted(np.arange(d * len(soup)).reshape(-1, d), axis=1)
    cells = random.permutation(np.concatenate([cells, cells[:2, ::-1], np.full((1, d), 3)]))
    points = [*soup.reshape(-1, 3), [1e9, 0, 5]]
    mesh = read_boundary(obj(tmp_path_factory.mktemp("soup"), points, cells, "l" if d == 2 else "f"))
    assert volume(mesh) == pytest.approx(3**d - 2**d + 1 + 1, rel=1e-6)
    assert (mesh.component_count, len(mesh.points)) == (4, 4 * 2**d)


def test_slivers_that_hold_the_surface_together_are_replaced(tmp_path):
    points = [*CUBE, [0, 0, 0.25], [0, 0, 0.5]]
    cells = [*TRIANGLES[1:], [0, 8, 3], [8, 9, 3], [9, 1, 3], [0, 1, 9], [0, 9, 8]]
    mesh = read_boundary(obj(tmp_path, points, cells))
    corners = mesh.points[mesh.cells]
    assert volume(mesh) == pytest.approx(1)
    assert np.linalg.norm(area_vectors(corners[:, 1:] - corners[:, :1]), axis=1).min() == pytest.approx(0.25)


def test_polyline_in_the_xz_plane(tmp_path):
    mesh = read_boundary(obj(tmp_path, SQUARE[:, [0, 2, 1]] * [1, 1, 2], [[0, 3, 2, 1, 0]], "l"))
    assert mesh.dimension == 2 and volume(mesh) == pytest.approx(2)


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("split", [False, True])
def test_skin_of_a_hollow_volume(tmp_path, d, split):
    grid = Grid.uniform(np.tile([0.0, 3.0], (d, 1)), np.full(d, 3))
    cells = grid.cells[np.abs(grid.points[grid.cells].mean(axis=1) - 1.5).max(axis=1) > 0.5]
    points = np.pad(grid.points, [(0, 0), (0, 3 - d)])
    if split:
        points, cells = points[cells.ravel()], np.arange(cells.size).reshape(cells.shape)
    blocks = [("line", cells[:2, :2]), ("triangle" if d == 2 else "tetra", cells)]
    meshio.write_points_cells(tmp_path / "solid.msh", points, blocks, file_format="gmsh22")
    mesh = read_boundary(tmp_path / "solid.msh")
    assert (mesh.dimension, mesh.component_count) == (d, 2)
    assert volume(mesh) == pytest.approx(3**d - 1)


@pytest.mark.parametrize("name", ["circle", "sphere"])
def test_quadratic_cells_stay_quadratic_when_turned_over(tmp_path, name):
    mesh = read_boundary(MESHES / f"{name}.obj").quadratic()
    mirrored = mesh.points / np.linalg.norm(mesh.points, axis=1, keepdims=True) * [-1, 1, 1][: mesh.dimension]
    result = read_boundary(frame(tmp_path, mesh.moved(mirrored)))
    assert result.is_quadratic and len(result.points) == len(mesh.points)
    assert result.normals == pytest.approx(result.points, abs=1e-3)


@given(st.integers(0, 10**6), st.sampled_from([2, 3]))
def test_saved_frames_keep_their_orientation_in_a_box(tmp_path_factory, seed, d):
    random = np.random.default_rng(seed)
    grid = Grid.uniform(np.array([[-1.0, 2.0], [0.0, 1.0], [5.0, 7.0]])[:d], np.full(d, 4))
    values = random.normal(size=len(grid.points))
    saved = contour(grid.points, grid.cells, values, grid.box, bool(values[grid.highest_corner] > 0)).quadratic()
    mesh = read_boundary(frame(tmp_path_factory.mktemp("frame"), saved), grid.box)
    assert mesh.corner_inside == saved.corner_inside
    assert mesh.points[mesh.cells] == pytest.approx(saved.points[saved.cells])
    assert mesh.on_walls[mesh.rim].any(axis=(2, 3)).all()


def test_box_tells_a_set_from_its_complement(tmp_path):
    box = [[-1, 2]] * 3
    assert not read_boundary(obj(tmp_path, CUBE, QUADS), box).corner_inside
    assert read_boundary(obj(tmp_path, CUBE, QUADS[:, ::-1]), box).corner_inside


@pytest.mark.parametrize(
    ("cells", "box", "cause"),
    [
        (QUADS[1:], [[-1, 2]] * 3, "not on a wall"),
        ([QUADS[1, ::-1], *QUADS[2:]], [[0, 2], [-1, 2], [-1, 2]], "mixed orientation"),
        (QUADS, [[0, 0.5]] * 3, "outside the box"),
        (QUADS, [[-1, 2]] * 2, "3D"),
    ],
)
def test_refusals_in_a_box(tmp_path, cells, box, cause):
    with pytest.raises(InputError, match=cause):
        read_boundary(obj(tmp_path, CUBE, cells), box)


PROJECTIVE_PLANE = [[0, k + 1, (k + 1) % 5 + 1] for k in range(5)]
PROJECTIVE_PLANE += [[k + 1, (k + 1) % 5 + 1, (k + 3) % 5 + 1] for k in range(5)]


@pytest.mark.parametrize(
    ("points", "cells", "kind", "cause"),
    [
        (CUBE, QUADS[1:], "f", "open.* 4 edges"),
        (SQUARE, LOOP[1:], "l", "open.* 2 loose ends"),
        (SQUARE, [*LOOP, [0, 2]], "l", "non-manifold: 3 segments"),
        (CUBE, [[0, 1, 3, 7, 0]], "l", "not planar"),
        ([*CUBE, *(CUBE + np.array([1, 1, 0]))], [*QUADS, *(QUADS + 8)], "f", "non-manifold: 4 faces"),
        ([*CUBE, *(CUBE + 1)], [*QUADS, *(QUADS + 8)], "f", r"2 sheets touch at the point \(1, 1, 1\)"),
        (np.random.default_rng(0).normal(size=(6, 3)), PROJECTIVE_PLANE, "f", "non-orientable"),
        ([[np.nan, 0, 0], *CUBE[1:]], QUADS, "f", "NaN"),
        (CUBE[:7], QUADS, "f", "point|index"),
        (CUBE * 0, TRIANGLES, "f", "zero size"),
        (SQUARE * [1, 0, 0] + SQUARE[:, [1, 2, 2]] * 2, LOOP, "l", "flat"),
        (CUBE, [], "f", "no lines or faces"),
    ],
)
def test_refusals_name_file_and_cause(tmp_path, points, cells, kind, cause):
    with pytest.raises(InputError, match=rf"mesh\.obj: .*({cause})"):
        read_boundary(obj(tmp_path, points, cells, kind))


@pytest.mark.parametrize("suffix", [*meshformats.READERS, ".txt"])
@pytest.mark.parametrize("content", [b"", b"ply\nsome words\n", np.random.default_rng(0).bytes(999)], ids=len)
def test_garbage_is_refused_quietly(tmp_path, capfd, suffix, content):
    (tmp_path / f"bad{suffix}").write_bytes(content)
    with pytest.raises(InputError, match=f"bad{suffix}"):
        read_boundary(tmp_path / f"bad{suffix}")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_CELLS"])
def test_limits(monkeypatch, limit):
    monkeypatch.setattr(meshformats, limit, 100)
    with pytest.raises(InputError, match="the limit is 100"):
        read_boundary(MESHES / "circle.obj")


@pytest.mark.parametrize(("name", "euler"), [("torus.obj", 0), ("spot_low_resolution.obj", 2), ("plate_holes.STL", -8)])
def test_public_meshes(shared_file, name, euler):
    path = shared_file(f"meshes/{name}")
    mesh = read_boundary(path)
    assert len(mesh.points) - len(mesh.cells) / 2 == euler
    assert volume(mesh) == pytest.approx(pyvista.read(path).volume, rel=1e-5)


def test_public_open_mesh(shared_file):
    with pytest.raises(InputError, match="open"):
        read_boundary(shared_file("meshes/cube_no_bottom.obj"))
