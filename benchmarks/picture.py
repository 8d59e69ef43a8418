"""The README's picture, from videos of twins: python benchmarks/picture.py VIDEO [VIDEO ...]"""

import sys
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
from PIL import Image

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "robots.gif"
SIZE = (280, 210)
SECONDS, FRAME_MS = 3.2, 80


def frames_of(path):
    with imageio.get_reader(path) as video:
        rate, frames = video.get_meta_data()["fps"], list(video.iter_data())
    moments = (np.arange(0, SECONDS, FRAME_MS / 1000) * rate).astype(int).clip(max=len(frames) - 1)
    return [Image.fromarray(frames[each]).resize(SIZE, Image.Resampling.LANCZOS) for each in moments]


if __name__ == "__main__":
    first, *rest = (Image.fromarray(np.hstack(row)) for row in zip(*map(frames_of, sys.argv[1:]), strict=True))
    palette = first.quantize(128, Image.Quantize.MAXCOVERAGE, kmeans=3)
    rest = [each.quantize(palette=palette, dither=Image.Dither.NONE) for each in rest]
    palette.save(PICTURE, save_all=True, append_images=rest, duration=FRAME_MS, loop=0, optimize=True)
