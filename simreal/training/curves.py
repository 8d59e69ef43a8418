"""`curves.png`: a run's metrics at a glance."""

import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from simreal.storage import write_atomically
from simreal.training.metrics import read_metrics

CURVES_FILE = "curves.png"
_PANELS = {
    "Episode return": ("episode/return",),
    "Success, while exploring": ("episode/success",),
    "Episode length": ("episode/length",),
    "Reward per step": ("reward/",),
    "Loss around each update": ("loss/before", "loss/after"),
    "KL per update": ("policy/kl",),
    "Entropy": ("policy/entropy",),
    "Explained variance": ("critic/explained_variance",),
    "Gradient norm, before clipping": ("grad_norm/",),
}
_MOST_POINTS = 80


def plot_curves(run: Path, title: str) -> None:
    rows = read_metrics(run)
    columns = list(dict.fromkeys(name for row in rows for name in row))
    figure = Figure(figsize=(13, 9), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, (heading, prefixes) in zip(figure.subplots(3, 3).flat, _PANELS.items(), strict=True):
        shown = [name for name in columns if name.startswith(prefixes)]
        for index, name in enumerate(shown):
            points = np.array([(row["steps"], row[name]) for row in rows if name in row])
            means = np.array([part.mean(0) for part in np.array_split(points, min(len(points), _MOST_POINTS))])
            style = "." if len(points) == 1 else "-" if index < 10 else "--"
            axes.plot(*means.T, style, linewidth=1.2, label=name.partition("/")[2].replace("$", r"\$"))
        if len(shown) > 1:
            axes.legend(fontsize=7, ncols=1 + len(shown) // 5)
        if not shown:
            axes.text(0.5, 0.5, "nothing recorded", ha="center", color="gray", transform=axes.transAxes)
        axes.set(title=heading, xlabel="steps")
        axes.xaxis.set_major_formatter(EngFormatter())
        axes.locator_params("x", nbins=5)
        axes.grid(alpha=0.3)
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=90)
    write_atomically(run / CURVES_FILE, image.getvalue())
