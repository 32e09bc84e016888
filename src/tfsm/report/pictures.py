"""The report's pictures, each as a data: address."""

import base64
import io
import math

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import MaxNLocator

TITLES = {"loss": "Loss", "gradient_norm": "Gradient norm (samples)", "learning_rate": "Rate"}
WIDE_RANGE = 100  # a curve that spans this factor gets a logarithmic axis
LARGEST = 1e100  # beyond this, the axis itself would overflow


def curves(history: dict[str, list[tuple[int, float]]], step: int) -> str:
    figure = Figure(figsize=(11, 2.4), dpi=130, layout="constrained")
    for column, (name, title) in enumerate(TITLES.items(), 1):
        axes = figure.add_subplot(1, len(TITLES), column)
        points = [(at, v) for at, v in history[name] if math.isfinite(v) and abs(v) < LARGEST]
        steps, values = [at for at, _ in points], [value for _, value in points]
        axes.plot(steps, values, marker="." if len(points) < 50 else "", linewidth=1)
        if values and 0 < min(values) < max(values) / WIDE_RANGE:
            axes.set_yscale("log")
        if not values:
            axes.text(0.5, 0.5, "not known", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
        axes.axvline(step, color="#cf222e", linestyle=":", linewidth=1)
        axes.set_title(title, fontsize=10)
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(file := io.BytesIO(), format="png", metadata={"Software": None})
    return _address(file)


def image(pixels: str, shape: list[int]) -> str:
    array = np.frombuffer(base64.b64decode(pixels), np.uint8).reshape(shape)
    imsave(file := io.BytesIO(), array, vmin=0, vmax=255, cmap="gray", format="png")
    return _address(file)


def _address(file: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()
