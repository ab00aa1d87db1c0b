"""Frames as a GIF with one palette, so that colours do not flicker and only changed pixels are stored."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageColor
from scipy.spatial import KDTree

from flows.output.atomic import replacing
from flows.output.style import CLASS_COLOURS, COLOURS

SAMPLE_PIXELS = 500_000


def write_gif(path: Path, frames: Sequence[np.ndarray], milliseconds: int) -> None:
    """From RGBA frames (height, width, 4) of one size."""
    palette = _palette(frames)
    tree, places = KDTree(palette), np.full(2**24, -1, dtype=np.int16)
    images = []
    for frame in frames:
        # Pillow's own mapping to a palette is inexact, and turns white grey.
        colours = frame.view("<u4")[..., 0] & 0xFFFFFF
        new = np.unique(colours[places[colours] < 0])
        places[new] = tree.query((new[:, None] >> [0, 8, 16]) & 0xFF)[1]
        images.append(Image.fromarray(places[colours].astype(np.uint8)))
        images[-1].putpalette(palette.tobytes())
    with replacing(path) as stream:
        images[0].save(stream, "GIF", save_all=True, append_images=images[1:], duration=milliseconds, loop=0)


def _palette(frames: Sequence[np.ndarray]) -> np.ndarray:
    """The colours that have a meaning, however few pixels show them, and the commonest others."""
    fixed = [ImageColor.getrgb(colour) for colour in dict.fromkeys(["white", *CLASS_COLOURS, *COLOURS.values()])]
    random, count = np.random.default_rng(0), SAMPLE_PIXELS // len(frames)
    sample = np.array([random.choice(frame.reshape(-1, 4), count)[:, :3] for frame in frames])
    # One place stays free, to mark the unchanged pixels.
    common = Image.fromarray(sample).quantize(255 - len(fixed)).getpalette()
    return np.unique(np.concatenate([fixed, np.reshape(common or [], (-1, 3))]).astype(np.uint8), axis=0)
