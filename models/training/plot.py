"""The picture of a training run."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from streetgrid.models.evaluation.curves import mean


def plot_history(history: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(10, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    left.plot([entry["step"] for entry in history], [entry["loss"] for entry in history], marker=".")
    left.set(title="Training loss", xlabel="step")
    scored = {entry["step"]: mean(entry["ap50"].values()) for entry in history if "ap50" in entry}
    right.plot(list(scored), [100 * (map50 or 0) for map50 in scored.values()], marker="o")
    right.set(title="Validation mAP50" if scored else "Nothing was held out for validation", xlabel="step")
    figure.savefig(path, dpi=100)
