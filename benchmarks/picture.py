"""The README's picture, from the folder of `simreal demo`: python benchmarks/picture.py RUN. It needs chromium."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import imageio.v2 as imageio
import numpy as np

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "demo.png"
FRAMES, CURVES, WIDTH, HEIGHT = (0, 6, 12, 18, 21, 100), 3, 1080, 450


def main(run, scratch):
    with imageio.get_reader(run / "twin" / "twin.mp4") as video:
        imageio.imwrite(scratch / "frames.png", np.hstack([video.get_data(index)[:, 120:-120] for index in FRAMES]))
    curves = re.findall(r'src="(data:[^"]+)"', (run / "sweep" / "report.html").read_text(encoding="utf-8"))[:CURVES]
    row = "".join(f'<img src="{each}" width="{WIDTH // CURVES}">' for each in curves)
    page, shot = scratch / "page.html", scratch / "shot.png"
    page.write_text(
        f'<body style="margin:0;width:{WIDTH}px"><img src="frames.png" width="{WIDTH}" style="margin-bottom:8px">{row}'
    )
    flags = [
        "--headless",
        "--hide-scrollbars",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        *["--no-sandbox"] * (os.geteuid() == 0),
    ]
    size = f"--window-size={WIDTH},{2 * HEIGHT}"
    subprocess.run(["chromium", *flags, size, f"--screenshot={shot}", page.as_uri()], check=True, capture_output=True)
    imageio.imwrite(PICTURE, imageio.imread(shot)[:HEIGHT])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))
