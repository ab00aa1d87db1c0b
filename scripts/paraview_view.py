"""Set up ParaView to compare the methods of a run, with ε as time.

    FLOWS_OUTPUT=out paraview --script scripts/paraview_view.py
    xvfb-run -a -s -noreset pvbatch scripts/paraview_view.py out --epsilon 0.1 --screenshot view.png --state view.pvsm

Curves and points share one view, in a colour for each method. Surfaces get a view each, with one camera, and are
coloured by V₀. This runs in ParaView's own Python and needs nothing from the package.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import numpy as np
from paraview import servermanager, simple
from vtkmodules.util.numpy_support import vtk_to_numpy

COLOURS = {
    "flow": (0.0, 0.53, 0.37),
    "curvature": (0.04, 0.45, 0.52),
    "perimeter": (0.42, 0.25, 0.71),
    "adversarial": (0.82, 0.15, 0.24),
}
GREY = (0.45, 0.45, 0.45)
VIEW_PIXELS = 600

# Each frame holds its own ε, so a label stays true where a killed run left a series short.
LABEL = (
    "'%s, epsilon = %g%s' % ({method!r}, epsilon[0], ': not reached' if not reached[0] else "
    "(': no boundary' if inputs[0].GetNumberOfCells() == 0 else '') + ('' if ok[0] else ' (not ok)'))"
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=os.environ.get("FLOWS_OUTPUT", "out"))
    parser.add_argument("--epsilon", type=float, help="show the frame nearest to this; default: the last")
    parser.add_argument("--colour", default="V0", choices=["V0", "mean_curvature", "rho"], help="for surfaces")
    parser.add_argument("--screenshot", help="save a picture")
    parser.add_argument("--state", help="save a state file for the ParaView application")
    return parser.parse_args(getattr(sys, "argv", [""])[1:])


def window_of(folder: Path, reader: object) -> np.ndarray:
    """Where the data lives, as (d, 2); for an unfinished run, the bounds of the first frame."""
    backdrop = folder / "checkpoints" / "backdrop.npz"
    if backdrop.exists():
        return np.load(backdrop)["window"]
    bounds = np.reshape(reader.GetDataInformation().GetBounds(), (3, 2))
    return bounds[: 3 if np.ptp(bounds[2]) > 0 else 2]


def new_view(window: np.ndarray) -> object:
    view = simple.CreateView("RenderView")
    view.UseColorPaletteForBackground = 0
    view.Background = (1, 1, 1)
    view.OrientationAxesLabelColor = (0, 0, 0)
    view.InteractionMode = "3D" if len(window) == 3 else "2D"
    return view


def aim(view: object, window: np.ndarray) -> None:
    centre = np.pad(window.mean(axis=1), (0, 3 - len(window)))
    sides = np.ptp(window, axis=1)
    direction, up = ((1, -1.7, 1), (0, 0, 1)) if len(window) == 3 else ((0, 0, 1), (0, 1, 0))
    view.CameraFocalPoint = view.CenterOfRotation = centre.tolist()
    view.CameraPosition = (centre + 0.9 * np.linalg.norm(sides) * np.array(direction)).tolist()
    view.CameraViewUp = up
    view.CameraParallelScale = 0.55 * sides.max()


def show(source: object, view: object, colour: tuple, width: float) -> object:
    display = simple.Show(source, view)
    display.ColorArrayName = ["POINTS", ""]
    display.DiffuseColor = display.AmbientColor = colour
    display.LineWidth, display.PointSize = width, 4 * width
    return display


def label(reader: object, view: object, method: str, line: int) -> None:
    text = simple.PythonAnnotation(Input=reader, ArrayAssociation="Field Data", Expression=LABEL.format(method=method))
    display = simple.Show(text, view)
    display.Color, display.FontSize = COLOURS[method], 16
    display.WindowLocation, display.Position = "Any Location", (0.02, 0.95 - 0.04 * line)


def cropped(reader: object, window: np.ndarray) -> object:
    """Without the tails, which would hide the rest."""
    clip = simple.Clip(Input=reader, ClipType="Box", Invert=1, Crinkleclip=1)
    clip.ClipType.Position, clip.ClipType.Length = window[:, 0].tolist(), np.ptp(window, axis=1).tolist()
    return clip


def main() -> None:
    arguments = parse_arguments()
    folder = arguments.folder
    if not (folder / "run.json").exists():
        sys.exit(f"{folder}: this is not an output folder of flows run.")
    methods = json.loads((folder / "run.json").read_text())["case"]["methods"]
    files = {name: folder / f"{name}.pvd" for name in ["bayes", "start", *methods]}
    readers = {
        name: simple.PVDReader(registrationName=name, FileName=str(file.resolve()))
        for name, file in files.items()
        if file.exists()
    }
    origins = [readers.pop(name) for name in ("bayes", "start") if name in readers]
    if not origins:
        sys.exit(f"{folder}: the run has not written a frame yet.")
    origins[-1].UpdatePipeline()
    window = window_of(folder, origins[-1])

    simple._DisableFirstRenderCameraReset()
    views = [new_view(window) for _ in range(len(readers) if len(window) == 3 else 1)]
    layout, cell = simple.CreateLayout("Comparison"), 0
    for number, view in enumerate(views):
        if number < len(views) - 1:
            cell = layout.SplitHorizontal(cell, 1 / (len(views) - number))
        layout.AssignView(cell, view)
        cell += 1
    for number, (method, reader) in enumerate(readers.items()):
        if len(window) == 3:
            surface = cropped(reader, window)
            display = show(surface, views[number], COLOURS[method], 1)
            display.ColorArrayName = ["POINTS", arguments.colour]
            display.LookupTable = simple.GetColorTransferFunction(arguments.colour)
            label(reader, views[number], method, 0)
        else:
            # The first is the widest, so that coinciding curves all show.
            show(reader, views[0], COLOURS[method], 2 * (len(readers) - number))
            label(reader, views[0], method, number)
    if len(window) == 3:
        # One scale for all ε, from the first frame less its extremes.
        first = cropped(origins[-1], window)
        first.UpdatePipeline()
        if first.GetDataInformation().GetNumberOfPoints():
            values = vtk_to_numpy(servermanager.Fetch(first).GetPointData().GetArray(arguments.colour))
            display.LookupTable.RescaleTransferFunction(*np.quantile(values, [0.02, 0.98]).tolist())
            display.LookupTable.AutomaticRescaleRangeMode = "Never"
        bar = simple.GetScalarBar(display.LookupTable, views[-1])
        bar.Title, bar.ComponentTitle, bar.TitleColor, bar.LabelColor = arguments.colour, "", (0, 0, 0), (0, 0, 0)
    else:
        show(origins[-1], views[0], GREY, 1)
    for number, view in enumerate(views):
        aim(view, window)
        if number:
            simple.AddCameraLink(views[0], view, f"camera {number}")

    scene = simple.GetAnimationScene()
    scene.UpdateAnimationUsingDataTimeSteps()
    times = np.ravel(scene.TimeKeeper.TimestepValues[:] or [0.0])
    chosen = -1 if arguments.epsilon is None else np.abs(times - arguments.epsilon).argmin()
    scene.AnimationTime = float(times[chosen])
    layout.SetSize(VIEW_PIXELS * len(views), VIEW_PIXELS)
    simple.RenderAllViews()
    if arguments.screenshot:
        simple.SaveScreenshot(arguments.screenshot, layout)
    if arguments.state:
        simple.SaveState(arguments.state)


main()
