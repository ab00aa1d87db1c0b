"""The output folder, read back with VTK, meshio and the standard library."""

import csv
import io
import json
import multiprocessing
import os
import pickle
import re
import resource
import signal
import time
from base64 import b64decode
from dataclasses import replace
from html import unescape
from html.parser import HTMLParser
from pathlib import Path

import meshio
import numpy as np
import pytest
import pyvista
from PIL import Image, ImageColor

import flows
from flows import Case, Classes, GaussianMixture, InputError, load_result, write_animation, write_figures, write_report
from flows.geometry.boundary import Boundary
from flows.geometry.contour import contour
from flows.geometry.grid import Grid
from flows.output import picture
from flows.output.backdrop import Backdrop
from flows.output.checkpoint import same_solution
from flows.output.coordinates import in_data_coordinates
from flows.output.folder import Folder
from flows.output.sketch import polylines, sketch
from flows.output.style import CLASS_COLOURS, STATUS_MEANINGS
from flows.results import Distance, Event, Result, Solution
from flows.samples import Samples

# The children only write files, so the parent's threads cannot block them.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
FORK = multiprocessing.get_context("fork")


def box_of(d):
    return np.array([[-20.0, 20.0]] * d)


def ball(d, radius, cells=12):
    if d == 1:
        return Boundary(np.array([[-radius], [radius]]), np.array([[0], [1]]), box_of(1), False)
    grid = Grid.uniform(np.array([[-1.3, 1.31]] * d), np.array([cells] * d))
    surface = contour(grid.points, grid.cells, 1 - np.linalg.norm(grid.points, axis=1), box_of(d), False).quadratic()
    return surface.moved(radius * surface.points / np.linalg.norm(surface.points, axis=1, keepdims=True))


def case_of(d, **settings):
    densities = tuple(GaussianMixture([1], np.zeros((1, d)), [variance * np.eye(d)]) for variance in (4, 1))
    return Case(Classes((0.5, 0.5), densities), [0.1, 0.2], ["flow", "perimeter"], **settings)


def result_of(d):
    rows = [
        Solution("bayes", 0.0, "ok", ball(d, 1.5), 0.25, 0.3, 0.25),
        Solution("flow", 0.1, "ok", ball(d, 1.4), np.float64(1 / 3), 0.2, 0.35, None, 1e-5),
        Solution("flow", 0.2, 'stopped: ∇g·n reaches 0, at "x"'),
        Solution("perimeter", 0.1, "ok", ball(d, 1.3), 0.3, 0.2, 0.34, 0.31, 2e-5),
        Solution("perimeter", 0.2, "ok", Boundary.empty(box_of(d), True), 0.5, 0.0, 0.5, 0.499, 0.0),
    ]
    events = [Event("flow", 0.15, "the flow ends", np.full(d, 0.5)), Event("perimeter", 0.17, "the minimiser jumps")]
    return Result(rows, [Distance(0.1, "flow", "perimeter", 0.1, 0.01)], events, 1e-4, {"flow": 1.5})


def stored(path, d=2, case=None):
    folder = Folder.create(path, case or case_of(d))
    for row in result_of(d).solutions:
        folder.store(row)
    return folder


def series(path):
    reader = pyvista.get_reader(path)
    frames = {}
    for epsilon in reader.time_values:
        reader.set_active_time_value(epsilon)
        frames[epsilon] = reader.read()[0]
    return frames


def contents(path):
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in path.rglob("*") if file.is_file()}


@pytest.mark.parametrize(("d", "cell_type"), [(1, 1), (2, 21), (3, 22)])
def test_frames_hold_the_boundary_and_its_fields(tmp_path, d, cell_type):
    stored(tmp_path, d)
    frames, boundary, r = series(tmp_path / "flow.pvd"), ball(d, 1.4), 1.4
    assert list(frames) == [0.0, 0.1, 0.2]
    frame = frames[0.1]
    assert np.array_equal(frame.points[:, :d], boundary.points)
    assert np.array_equal(frame.cells_dict[cell_type], boundary.cells)
    assert np.array_equal(meshio.read(tmp_path / "frames/flow_0.1.vtu").points, frame.points)
    f0, f1 = (0.5 * np.exp(-(r**2) / (2 * v)) / (2 * np.pi * v) ** (d / 2) for v in (4, 1))
    speed = (-r / 4 * f0 - r * f1 + (f0 + f1) * (d - 1) / r) / (r / 4 * f0 - r * f1)
    assert np.allclose(frame["rho"], f0 + f1)
    assert np.allclose(frame["normal"], frame.points / r, atol=0.02)
    assert np.median(frame["mean_curvature"]) == pytest.approx((d - 1) / r, abs=0.02)
    assert np.median(frame["V0"]) == pytest.approx(speed, abs=0.03)


def test_an_unreached_budget_is_blank_and_differs_from_an_empty_boundary(tmp_path):
    stored(tmp_path)
    unreached, empty = (series(tmp_path / f"{method}.pvd")[0.2] for method in ("flow", "perimeter"))
    assert unreached.n_points == empty.n_points == 0
    assert (unreached.field_data["reached"][0], empty.field_data["reached"][0]) == (0, 1)


def test_fields_are_finite_where_the_speed_is_undefined_and_without_classes(tmp_path):
    density = case_of(2).classes.densities[0]
    stored(tmp_path / "same", case=replace(case_of(2), classes=Classes((0.5, 0.5), (density, density))))
    assert np.isfinite(series(tmp_path / "same/flow.pvd")[0.1]["V0"]).all()
    folder = Folder.create(tmp_path / "mesh", Case(None, [0.1], start=ball(2, 2.0)))
    rows = [Solution("start", 0.0, "ok", ball(2, 2.0).linear()), Solution("curvature", 0.1, "ok", ball(2, 1.0))]
    folder.finish(Result(rows), 1)
    frames = series(tmp_path / "mesh/curvature.pvd")
    assert list(frames) == [0.0, 0.1]
    assert np.allclose(frames[0.1]["V0"], -1, atol=0.02) and (frames[0.1]["rho"] == 1).all()


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_finished_folder_gives_the_result_back(tmp_path, d):
    folder, result = stored(tmp_path, d), result_of(d)
    result.solutions[1] = replace(result.solutions[1], status="inaccurate: revised after it was stored")
    folder.finish(result, ranks=2)
    loaded = load_result(tmp_path)
    assert all(same_solution(*pair) for pair in zip(loaded.solutions, result.solutions, strict=True))
    assert loaded.solutions[-1].boundary.corner_inside
    assert (loaded.distances, loaded.events[1], loaded.tolerance) == (result.distances, result.events[1], 1e-4)
    header, *rows = csv.reader((tmp_path / "summary.csv").read_text().splitlines())
    assert ",".join(header) == (
        "method,epsilon,status,risk,perimeter,objective,adversarial_risk,lower_bound,components,error_estimate,"
        "certified"
    )
    assert float(rows[1][3]) == 1 / 3 and float(rows[1][5]) == 1 / 3 + 0.1 * 0.2
    assert rows[2] == ["flow", "0.2", result.solutions[2].status, *[""] * 8]
    assert rows[4][8] == "0"
    record = json.loads((tmp_path / "run.json").read_text())
    assert (record["case"], record["ranks"], record["seconds"]["flow"]) == (folder.case.describe(), 2, 1.5)
    assert np.asarray(Image.open(tmp_path / "boundaries.png")).std() > 10
    report = (tmp_path / "report.html").read_bytes()
    assert write_report(tmp_path).read_bytes() == report


def test_bulk_pieces_join_also_with_an_empty_rank(tmp_path):
    folder, grid = Folder.create(tmp_path, case_of(3)), Grid.uniform(box_of(3), np.array([2, 2, 2]))
    for pieces in ([grid.cells], [grid.cells[:20], grid.cells[:0], grid.cells[20:]]):
        for rank, cells in enumerate(pieces):
            points = grid.points if len(cells) else grid.points[:0]
            folder.store_bulk(0.1, rank, len(pieces), points, cells, points.sum(axis=1))
        folder.commit_bulk(0.1, len(pieces))
        mesh = series(tmp_path / "bulk.pvd")[0.1]
        assert np.abs(mesh.compute_cell_sizes()["Volume"]).sum() == pytest.approx(40**3)
        assert np.array_equal(mesh["w"], mesh.points.sum(axis=1))
        assert len(list((tmp_path / "bulk").glob("*.vtu"))) == len(pieces)


def test_nothing_is_replaced_unasked_and_overwrite_spares_other_files(tmp_path):
    stored(tmp_path).finish(result_of(2), 1)
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "frames/flow_edited.vtu").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="earlier run"):
        Folder.create(tmp_path, case_of(2))
    with pytest.raises(InputError, match="changed in tolerance"):
        Folder.create(tmp_path, case_of(2, tolerance=0.5), resume=True)
    from_frame = Case(None, [1], start=ball(2, 1), mesh_source=str(tmp_path / "frames/flow_0.1.vtu"))
    with pytest.raises(InputError, match="is an input"):
        Folder.create(tmp_path, from_frame, overwrite=True)
    assert contents(tmp_path) == before
    Folder.create(tmp_path, case_of(2), overwrite=True)
    assert set(contents(tmp_path)) == {"run.json", "notes.txt", "frames/flow_edited.vtu"}
    with pytest.raises(InputError, match="not finished"):
        load_result(tmp_path)


@pytest.mark.parametrize("name", ["summary.csv", "run.json"])
@pytest.mark.parametrize("options", [{}, {"resume": True}, {"overwrite": True}])
def test_a_strangers_file_of_the_same_name_is_safe(tmp_path, name, options):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError):
        Folder.create(tmp_path, case_of(2), **options)
    assert contents(tmp_path) == {name: b"{}"}


def store_many(folder, epsilons, boundary):
    for epsilon in epsilons:
        folder.store(Solution("flow", epsilon, "ok", boundary), [Event("flow", epsilon, "a step")])


def test_concurrent_writers_lose_no_frame(tmp_path):
    folder, epsilons = pickle.loads(pickle.dumps(stored(tmp_path))), np.arange(1, 41) + 0.5
    writers = [FORK.Process(target=store_many, args=(folder, epsilons[k::4], ball(2, 1))) for k in range(4)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert pyvista.get_reader(tmp_path / "flow.pvd").time_values == [0, 0.1, 0.2, *epsilons]


def test_a_killed_writer_leaves_a_folder_that_opens_and_resumes(tmp_path):
    boundary = ball(2, 1)
    for number, delay in enumerate(np.random.default_rng(0).uniform(0, 0.05, 10)):
        path = tmp_path / str(number)
        writer = FORK.Process(target=store_many, args=(stored(path), range(1, 10**6), boundary))
        writer.start()
        time.sleep(delay)
        os.kill(writer.pid, signal.SIGKILL)
        writer.join()
        assert all(frame.n_points == len(boundary.points) for t, frame in series(path / "flow.pvd").items() if t >= 1)
        rows, events = Folder.create(path, case_of(2), resume=True).finished()
        done = [row.epsilon for row in rows if row.epsilon >= 1]
        assert done == [event.epsilon for event in events] == list(range(1, len(done) + 1))
        assert set(done) <= set(series(path / "flow.pvd"))
        assert not list(path.rglob(".*"))
    assert Folder.create(tmp_path / "missing", case_of(2), resume=True).finished() == ([], [])


def test_a_write_that_runs_out_of_room_spoils_nothing(tmp_path):
    folder, row = stored(tmp_path), Solution("flow", 0.1, "ok", ball(2, 1.0))
    before, limits = contents(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match=r"cannot write .*flow_0\.1\.vtu"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            folder.store(row)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_a_damaged_or_newer_checkpoint_is_named(tmp_path):
    folder, file = stored(tmp_path), tmp_path / "checkpoints/flow_0.1.npz"
    np.savez(file, **dict(np.load(file)) | {"format": 99})
    with pytest.raises(InputError, match="format 99"):
        folder.finished()
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match=r"flow_0\.1\.npz.*damaged"):
        folder.finished()


def test_users_text_stays_text_in_the_report_and_figures(tmp_path):
    names = ("</script><img src=x>", r"$\nonsense{ in $")
    samples = Samples(np.random.default_rng(0).normal(size=(50, 2)), np.arange(50) % 2, names, names)
    stored(tmp_path, case=case_of(2, samples=samples)).finish(result_of(2), 1)
    page, tags, parser = (tmp_path / "report.html").read_text(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.feed(page)
    assert tags.count("script") == 2 and not {"img", "src", "href"} & set(tags)
    data = json.loads(re.search(r'application/json">(.*?)</script>', page)[1])
    assert tuple(data["axisNames"]) == names
    low, high = np.transpose(data["window"])
    drawn = low + (high - low) * np.frombuffer(b64decode(data["rows"][1]["points"]), "<f4").reshape(-1, 2)
    assert np.allclose(np.linalg.norm(drawn, axis=1), 1.4, atol=1e-4)
    assert [file.read_bytes()[1:4] for file in write_figures(tmp_path)] == [b"PDF", b"PNG"] * 3
    assert Image.open(write_animation(tmp_path)).n_frames == 3
    Folder.create(tmp_path, case_of(2), overwrite=True)
    assert set(contents(tmp_path)) == {"run.json"}


@pytest.mark.parametrize("d", [1, 2, 3])
def test_each_frame_of_the_animation_is_the_picture_of_its_budget(tmp_path, d):
    stored(tmp_path, d).finish(result_of(d), 1)
    animation, backdrop = Image.open(write_animation(tmp_path)), Backdrop.load(tmp_path / "checkpoints/backdrop.npz")
    for number, epsilon in enumerate([0.0, 0.1, 0.2]):
        animation.seek(number)
        with picture.styled():
            picture.draw_boundaries(result_of(d), backdrop, [epsilon]).savefig(alone := io.BytesIO(), dpi=110)
        shown, drawn = (np.array(image.convert("RGB"), dtype=int) for image in (animation, Image.open(alone)))
        assert np.abs(shown - drawn).max() < 80 and np.abs(shown - drawn).mean() < 0.3
        for colour in ("white", *CLASS_COLOURS):
            exact = (drawn == ImageColor.getrgb(colour)).all(axis=2)
            assert exact.any() and np.array_equal(shown[exact], drawn[exact])


def test_a_result_shows_in_a_notebook():
    view = result_of(2)._repr_html_()
    assert "data:image/png" in view and "0.333333" in view and "the minimiser jumps" in view


def test_the_window_holds_the_data_and_not_the_box():
    window = Backdrop.of(result_of(2).solutions, case_of(2)).window
    assert (np.abs(window) > 3).all() and (np.abs(window) < 6).all()


@pytest.mark.parametrize("most_cells", [1000, 100_000])
def test_a_sketch_keeps_the_area_within_the_window(most_cells):
    points, triangles = sketch(ball(3, 1.0, 24), np.array([[-2, 2], [-2, 2], [-0.3, 0.5]]), most_cells)
    a, b, c = points[triangles.T]
    # Archimedes: a zone of the unit sphere has the area 2π times its height.
    assert np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2 == pytest.approx(2 * np.pi * 0.8, rel=0.02)
    assert len(triangles) < 1.3 * most_cells


def test_a_thinned_curve_stays_closed():
    points, segments = sketch(ball(2, 1.0, 200), box_of(2), 60)
    (path,) = polylines(segments)
    assert path[0] == path[-1] and 20 < len(segments) <= 60
    assert np.allclose(np.linalg.norm(points, axis=1), 1, atol=0.01)


@pytest.mark.parametrize(("outside", "expected"), [(False, [[-1, 1]]), (True, [[-3, -1], [1, 3]])])
def test_a_sketch_in_one_dimension_gives_the_intervals(outside, expected):
    ends, intervals = sketch(replace(ball(1, 1.0), corner_inside=outside), np.array([[-3.0, 3.0]]), 10)
    assert ends[intervals, 0].tolist() == expected


def standardized_case(d, centre, scale):
    data = {"file": "t.csv", "features": list("abc"[:d]), "classes": ["no", "yes"], "standardize": True}
    return case_of(d, data_source=data | {"centre": centre.tolist(), "scale": scale.tolist()})


@pytest.mark.parametrize("d", [1, 2, 3])
def test_a_standardized_run_is_written_in_the_coordinates_of_the_data(tmp_path, d):
    centre, scale, r = np.array([100.0, -5, 3])[:d], np.array([2000.0, 2, 5])[:d], 1.4
    case = standardized_case(d, centre, scale)
    stored(tmp_path / "plain", d)
    folder = stored(tmp_path / "data", case=case, d=d)
    plain, frame = (series(tmp_path / name / "flow.pvd")[0.1] for name in ("plain", "data"))
    # The ball becomes the ellipsoid φ = Σ (x − centre)² / 2scale² = r²/2, whose normal and curvature follow from φ.
    gradient = (frame.points[:, :d] - centre) / scale**2
    steepness = np.linalg.norm(gradient, axis=1)
    normal = gradient / steepness[:, None]
    assert np.allclose(np.linalg.norm(gradient * scale, axis=1), r)
    assert np.allclose(np.linalg.norm(frame["normal"], axis=1), 1)
    assert np.median(np.linalg.norm(frame["normal"][:, :d] - normal, axis=1)) < 0.01
    curvature = (1 - normal**2) @ scale**-2 / steepness
    assert np.quantile(np.abs(frame["mean_curvature"] - curvature) - 0.1 * curvature, 0.8) <= 1e-12
    # Moving the frame by V₀ along its normal changes the radius as it does in standard deviations.
    assert np.median(frame["V0"] * steepness / r / plain["V0"]) == pytest.approx(1, abs=0.01)
    assert np.allclose(frame["rho"] * scale.prod(), plain["rho"])

    corners = np.vstack([np.zeros(d), np.eye(d)])
    folder.store_bulk(0.1, 0, 1, corners, np.arange(d + 1)[None], np.zeros(d + 1))
    folder.commit_bulk(0.1, 1)
    assert np.allclose(series(tmp_path / "data/bulk.pvd")[0.1].points[:, :d], centre + scale * corners)

    folder.finish(result_of(d), 1)
    event = (tmp_path / "data/events.csv").read_text().splitlines()[1].split(",")
    assert np.allclose(np.array(event[3 : 3 + d], dtype=float), centre + 0.5 * scale)
    backdrop, loaded = Backdrop.load(tmp_path / "data/checkpoints/backdrop.npz"), load_result(tmp_path / "data")
    assert np.allclose(backdrop.window.mean(axis=1), centre) and np.allclose(backdrop.proportions, 1)
    assert backdrop.axis_names == tuple("abc"[:d])
    assert same_solution(loaded.solutions[1], result_of(d).solutions[1])
    assert np.array_equal(in_data_coordinates(loaded, case).solutions[1].boundary.points, frame.points[:, :d])
    report = (tmp_path / "data/report.html").read_text()
    assert "near (1100" in report and write_report(tmp_path / "data").read_text() == report
    rows = json.loads(re.search(r'type="application/json">(.*?)</script>', report)[1])["rows"]
    shown = np.frombuffer(b64decode(rows[1]["points"]), "<f4")
    assert (
        np.isclose(np.abs(shown.reshape(-1, d) - 0.5) * np.ptp(backdrop.window, axis=1) / scale, r, 0.02).any(0).all()
    )


def test_the_report_explains_every_status_that_a_solver_can_give(tmp_path):
    package = Path(flows.__file__).parent
    sources = [package / "schedule.py", package / "endpoints/solve.py", *package.glob("methods/*.py")]
    source = "\n".join(line for file in sources for line in file.read_text().splitlines() if "Error(" not in line)
    assert set(re.findall(r'"([a-z][a-z -]*): ', source)) | {"not optimal"} == set(STATUS_MEANINGS)  # format 1 has it

    folder, result = stored(tmp_path, 2), result_of(2)
    result.solutions[1] = replace(result.solutions[1], status="not optimal: the set of flow is better by 0.1")
    folder.finish(result, 1)
    report = unescape((tmp_path / "report.html").read_text())
    assert STATUS_MEANINGS["not optimal"] in report and STATUS_MEANINGS["failed"] not in report
